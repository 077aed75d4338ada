"""The commands that judge and improve policies from a run's logs."""

import json
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.table import Table

from robot_learning.cli.offline import import_function, new_console, progress
from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.ros.description import fetch_description
from robot_learning.runs.run import Run
from robot_learning.workflows import improve as workflow

SOURCES = {"logs": "From the logs", "model": "From the model"}


def _rig(run: Run, config: str | Path | None) -> Rig:
    return run.rig.constrained(load_setup(config, fetch_description).config.constraints) if config else run.rig


def _show(name: str, figures: Mapping[str, Any]) -> None:
    table, console = Table(name, *SOURCES.values(), "Limit", box=None, pad_edge=False), new_console(stderr=False)
    console.width = 120
    for measure, own in figures["measures"].items():
        cells = ["{value:.3g} ({low:.3g}–{high:.3g})".format(**own[key]) if key in own else "" for key in SOURCES]
        limit = f"{own['limit']:g}: {own['verdict']}" if "limit" in own else ""
        table.add_row(f"  {measure}" + f" [{own['unit']}]" * bool(own["unit"]), *cells, limit)
    console.print(table if figures["measures"] else name)
    for source, reason in figures["no_number"].items():
        console.print(f"  No number {SOURCES[source].lower()}: {reason}.")
    if figures["program"]:
        console.print(f"\n{figures['program']}\n")


def assess(arguments: Namespace) -> None:
    run, functions = Run(arguments.run), {name: import_function(name) for name in arguments.policy}
    with progress() as (show, _):
        show("Assessing")
        figures = workflow.assess(run, _rig(run, arguments.constraints), functions)
    if arguments.json:
        print(json.dumps(figures, indent=1))
    for name, own in () if arguments.json else figures.items():
        _show(name, own)


def improve(arguments: Namespace) -> None:
    run = Run(arguments.run)
    with progress() as (show, _):
        show("Improving a program" if arguments.program else "Learning from the logs")
        figures = workflow.improve(run, _rig(run, arguments.constraints), arguments.program)
    if arguments.json:
        print(json.dumps(figures, indent=1))
        return
    _show("taught", figures)
    print("It is in force. `robot-learning perform` lets it drive.")
