"""The commands that need no ROS."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table

from robot_learning.config.loading import load_setup
from robot_learning.control.design import nominal_version
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.runs.run import Run
from robot_learning.runs.writer import check_resume
from robot_learning.workflows import evaluate as evaluation
from robot_learning.workflows.summary import MEANINGS, episode_line, learned, verdict


def _console(stderr: bool) -> Console:
    """Names and paths are users' text, never markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def _progress() -> Iterator[tuple[Callable[[str], None], Console]]:
    """Yield a function that shows the present activity: by a spinner on a terminal, and else by a line."""
    console = _console(stderr=True)
    with console.status("Starting") as status:
        yield status.update if console.is_terminal else console.print, console


def check(arguments: Namespace) -> None:
    rig = Rig(load_setup(arguments.config))
    task = Task(rig)
    nominal_version(rig)
    motion = f"a reference of {task.file.duration:.2f} s" if task.file else "random moves"
    print(f"The config is valid: {motion} at {1 / rig.dt:g} Hz, with commands for {', '.join(rig.robot.inputs)}.")


def train(arguments: Namespace) -> None:
    rig = Rig(load_setup(arguments.config))
    Task(rig)
    check_resume(arguments.run, rig, arguments.seed)
    total = arguments.episodes or rig.config.learning.episodes
    with _progress() as (show, console):
        show("Preparing (the first use of a robot compiles its model)")
        from robot_learning.workflows.train import train as learn

        for episode, update in learn(rig, arguments.run, arguments.seed, total, arguments.gui):
            console.print(episode_line(rig, episode, update))
            if console.is_terminal:
                show(f"Learning: {episode.number} of {total} episodes done")
    run = Run(arguments.run)
    print(f"{run.folder}: {run.last_update().episode} episodes. Learned: {learned(rig, run.version())}.")


def _evaluate(run: Run) -> evaluation.Evaluation:
    with _progress() as (show, _):
        return evaluation.evaluate(run, show)


def evaluate(arguments: Namespace) -> None:
    run = Run(arguments.run)
    figures = _evaluate(run).figures
    if arguments.json:
        print(json.dumps(figures, indent=1))
        return
    table = Table("Controller", "", box=None, pad_edge=False)
    for heading in ("RMS [mrad]", "Worst", "In tube"):
        table.add_column(heading, justify="right")
    for name, own in figures["controllers"].items():
        numbers = f"{1e3 * own['rms_error']:.3f}", f"{1e3 * own['max_error']:.2f}", f"{own['success_rate']:.0%}"
        table.add_row(name, MEANINGS[name], *numbers, style="bold" if name == "policy" else None)
    _console(stderr=False).print(table)
    print(f"{verdict(figures)}\nLearned: {learned(run.rig, run.version(figures['version']))}.")


def report(arguments: Namespace) -> None:
    from robot_learning.workflows.report import write_report

    run = Run(arguments.run)
    print(write_report(run, _evaluate(run)))
