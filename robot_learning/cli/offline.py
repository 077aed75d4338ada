"""The commands that need no ROS."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from robot_learning.cli.online import check_live
from robot_learning.config.description import absent_meshes
from robot_learning.config.loading import load_setup
from robot_learning.control.fusion import check_sensors
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.control.teachers import build_teacher
from robot_learning.errors import InputError
from robot_learning.files import read_input
from robot_learning.robots.custom import import_name
from robot_learning.ros.description import fetch_description
from robot_learning.runs.run import Run
from robot_learning.runs.writer import check_resume
from robot_learning.tasks.build import build_task
from robot_learning.workflows import evaluate as evaluation
from robot_learning.workflows.summary import certified, episode_line, learned, meaning, taught, verdict


def new_console(stderr: bool) -> Console:
    """Names and paths are users' text, never markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def progress() -> Iterator[tuple[Callable[[str], None], Console]]:
    """Yield a function that shows the present activity: by a spinner on a terminal, and else by a line."""
    console = new_console(stderr=True)
    with console.status("Starting") as status:
        yield status.update if console.is_terminal else console.print, console


def load_rig(config: str | Path) -> Rig:
    return Rig(load_setup(config, fetch_description))


def validate(rig: Rig, warn: bool = True) -> str:
    """Return what a config asks for, or raise if that cannot be done."""
    task = build_task(rig)
    build_teacher(rig, first_version(rig))
    check_sensors(rig)
    if absent := warn and rig.setup.urdf and absent_meshes(rig.setup.urdf):
        found = f"{absent[0]}{f' and {len(absent) - 1} more meshes are' if absent[1:] else ' is'} absent"
        print(f"warning: {found}. Only RViz needs meshes.", file=sys.stderr)
    return f"{task.summary} at {1 / rig.dt:g} Hz, with commands for {', '.join(rig.robot.inputs)}"


def check(arguments: Namespace) -> int:
    summary = validate(load_rig(arguments.config))
    print(f"The config is valid: {summary}.", file=sys.stderr if arguments.json else sys.stdout)
    return check_live(arguments) if arguments.live else 0


def train(arguments: Namespace) -> None:
    validate(rig := load_rig(arguments.config))
    check_resume(arguments.run, rig, arguments.seed)
    total = arguments.episodes or rig.config.episodes
    robust, spread = (
        rig.config.learning.method == "robust_dpi",
        arguments.ray is not None or (arguments.workers or 0) > 1,
    )
    if spread and (arguments.gui or not robust):
        raise InputError("--ray and --workers are for `learning.method: robust_dpi`, without --gui. Leave them out.")
    with progress() as (show, console), ExitStack() as stack:
        show("Preparing (the first use of a robot compiles its model)")
        from robot_learning.workflows.pool.build import build_pool

        pool = None
        if spread or (robust and not (arguments.workers or arguments.gui)):
            pool = stack.enter_context(closing(build_pool(arguments.ray, arguments.workers, console.print)))
        from robot_learning.workflows.train import train as learn

        for episode, update in learn(rig, arguments.run, arguments.seed, total, arguments.gui, pool=pool):
            console.print(episode_line(rig, episode, update))
            if console.is_terminal:
                show(f"Learning: {update.done} of {total} episodes done")
    run = Run(arguments.run)
    print(f"{run.folder}: {run.last_update().episode} episodes. Learned: {learned(rig, run.version())}.")


def import_function(name: str) -> Callable[..., Any]:
    if not callable(function := import_name(name, [Path()])):
        raise InputError(f"`{name}` is not a function. See docs/python.md.")
    return function


def _evaluate(run: Run, controller: str | None = None, reference: Path | None = None) -> evaluation.Evaluation:
    outside, task = {controller: import_function(controller)} if controller else {}, None
    if reference:
        task = build_task(run.rig.following(reference, read_input(reference, max_megabytes=200)))
    with progress() as (show, _):
        return evaluation.evaluate(run, show, outside=outside, task=task, parallel=True)


def evaluate(arguments: Namespace) -> None:
    run = Run(arguments.run)
    figures = _evaluate(run, arguments.controller, arguments.reference).figures
    if arguments.json:
        print(json.dumps(figures, indent=1))
        return
    table = Table("Controller", "", box=None, pad_edge=False)
    for heading in (f"RMS [{run.rig.robot.error_unit}]", "Worst", "Cost", "Success"):
        table.add_column(heading, justify="right")
    for name, own in figures["controllers"].items():
        numbers = (
            f"{1e3 * own['rms_error']:.3f}",
            f"{1e3 * own['max_error']:.2f}",
            f"{own['cost']:.3g}",
            f"{own['success_rate']:.0%}",
        )
        table.add_row(name, meaning(run.rig, name), *numbers, style="bold" if name == "policy" else None)
    if figures["controllers"]:
        new_console(stderr=False).print(table)
    print(f"{verdict(run.rig, figures)}\nLearned: {learned(run.rig, run.version(figures['version']))}.")
    print(certified(run.rig, figures["certificate"]), *taught(run.rig, figures["teaching"]), sep="\n")


def report(arguments: Namespace) -> None:
    from robot_learning.workflows.report import write_report

    run = Run(arguments.run)
    print(write_report(run, _evaluate(run)))
