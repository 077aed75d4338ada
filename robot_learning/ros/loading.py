"""The checks that `up`, the launch files and each node make before anything starts."""

from robot_learning.config.loading import load_setup
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.ros.table import Options
from robot_learning.runs.writer import check_resume
from robot_learning.tasks.build import build_task


def load_rig(options: Options) -> Rig:
    """Return the robot that the nodes will drive."""
    rig = Rig(load_setup(options.config), "simulated" if options.simulated else "real")
    if not options.simulated and rig.setup.urdf and rig.config.robot.driver_adds_gravity is None:
        problem = "has no default on hardware, where a wrong guess drops or lifts the arm. Set it to true or false."
        raise rig.setup.error("robot.driver_adds_gravity", problem)
    if rig.config.learning.method == "robust_dpi":
        raise rig.setup.error("learning.method", "`robust_dpi` needs many robots, so it runs only under `train`.")
    return rig


def check_options(options: Options, learner: bool) -> None:
    """Raise one error now for what would make several nodes fail."""
    if options.gui and not options.simulated:
        raise InputError("Only the simulator has a window. Add --sim, or leave out --gui.")
    if options.gui:
        from robot_learning.simulation.window import require_display

        require_display()
    rig = load_rig(options)
    build_task(rig)
    first_version(rig)
    if learner:
        check_resume(options.run, rig, options.seed)
