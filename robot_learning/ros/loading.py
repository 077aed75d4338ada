"""The checks that `up`, the launch files and each node make before anything starts."""

from robot_learning.config.loading import load_setup
from robot_learning.control.fusion import check_sensors
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.control.teachers import build_teacher
from robot_learning.errors import InputError
from robot_learning.ros.description import fetch_description
from robot_learning.ros.driver import SWITCH, CommandMessages
from robot_learning.ros.states import interface
from robot_learning.ros.table import Options
from robot_learning.runs.run import Run
from robot_learning.runs.store import RobotStore
from robot_learning.runs.writer import check_resume
from robot_learning.tasks.build import build_task


def load_rig(options: Options) -> Rig:
    """Return the robot that the nodes will drive."""
    rig = Rig(load_setup(options.config, fetch_description), "simulated" if options.simulated else "real")
    rig.check_gravity()
    if rig.config.learning.method == "robust_dpi":
        raise rig.setup.error("learning.method", "`robust_dpi` needs many robots, so it runs only under `train`.")
    return rig


def checked_commands(options: Options, subset: str) -> dict[str, list[str]]:
    """Return the nodes' command lines, or raise one error now for what would make several fail.

    A real robot whose run is complete gets no learner, unless `subset` asks for one.
    """
    commands = options.commands(subset)
    if options.gui and not options.simulated:
        raise InputError("Only the simulator has a window. Add --sim, or leave out --gui.")
    if options.gui:
        from robot_learning.simulation.window import require_display

        require_display()
    rig = load_rig(options)
    build_task(rig)
    build_teacher(rig, first_version(rig))
    check_sensors(rig)
    CommandMessages(rig)
    if rig.config.ros.holding_controller and not options.simulated:
        interface(SWITCH, f"{rig.setup.path}: `ros.holding_controller`")
    if "learner" in commands:
        check_resume(options.run, rig, options.seed)
    if "expert" in commands:
        RobotStore(options.run, rig).offer()
    total = options.episodes or rig.config.episodes
    if not (subset or options.simulated) and Run.started(options.run) and Run(options.run).last_update().done >= total:
        del commands["learner"]
    return commands
