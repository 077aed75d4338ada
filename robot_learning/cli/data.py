"""The commands that bring things into a run or a config, and take them out."""

import json
from argparse import Namespace

import numpy as np

from robot_learning.cli.offline import load_rig, new_console, validate
from robot_learning.config.loading import load_setup
from robot_learning.errors import InputError
from robot_learning.files import write_atomically
from robot_learning.records.update import Update
from robot_learning.ros.description import fetch_description
from robot_learning.runs.run import Run
from robot_learning.workflows.summary import happened, learned, lesson_name


def init(arguments: Namespace) -> None:
    from robot_learning.workflows.initial import arm_config, kind_config

    a, output = arguments, arguments.output.expanduser()
    if output.exists():
        raise InputError(f"{output}: exists. Remove it, or choose another name.")
    if (a.kind == "arm") != bool(a.urdf):
        raise InputError("Give a URDF for an arm, or --kind alone for another robot.")
    if wrong := [word for word in a.xacro if ":=" not in word]:
        raise InputError(f"`{wrong[0]}` is not a xacro argument. Write it as name:=value.")
    mappings = dict(word.split(":=", 1) for word in a.xacro)
    text = arm_config(a.urdf, output, a.mode, mappings, fetch_description) if a.urdf else kind_config(a.kind, a.mode)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output, text.encode())
    try:
        summary = validate(load_rig(output))
    except InputError as error:
        raise InputError(f"Wrote {output}, which you must complete. {error}") from error
    print(
        f"Wrote {output}: {summary}.\nRehearse it with `robot-learning train`; then settle the lines marked HARDWARE."
    )


def _print_fit(run: Run, update: Update, as_json: bool) -> None:
    rig, version, figures = run.rig, run.version(update.version), update.figures
    described = rig.robot.describe(version.model)
    if as_json:
        fit = {"decision": update.decision, "reason": update.reason, "version": version.number, "delay": version.delay}
        print(json.dumps({"episodes": update.episode, **fit, **figures, "parameters": described}, indent=1))
        return
    print(f"{update.outcome}\nLearned: {learned(rig, version)}.")
    for name, values in described.items() if version.number else ():
        if isinstance(values, list):
            print(f"  {name}:", *(f"{value:.3g}" for value in values))
    if np.isfinite(figures.get("prediction_after", np.nan)):
        before, after = (f"{1e3 * figures[f'prediction_{when}']:.3g}" for when in ("before", "after"))
        print(f"Held-out error of a 0.1 s prediction: {after} {rig.robot.error_unit}; it was {before}.")


def import_(arguments: Namespace) -> None:
    from robot_learning.workflows.logs.importing import import_logs

    setup, folder = load_setup(arguments.config, fetch_description), arguments.run.expanduser()
    paths, say = [path.expanduser() for path in arguments.logs], new_console(stderr=True).print
    update = import_logs(setup, paths, folder, say, arguments.demonstration)
    _print_fit(Run(folder), update, arguments.json)


def inherit(arguments: Namespace) -> None:
    from robot_learning.workflows.inherit import inherit as begin

    a, folder = arguments, arguments.run.expanduser()
    update = begin(load_setup(a.config, fetch_description), Run(a.earlier), folder, a.same_robot, a.seed)
    _print_fit(Run(folder), update, a.json)


def export(arguments: Namespace) -> None:
    from robot_learning.workflows.logs.exporting import export as write

    write(Run(arguments.run), arguments.output.expanduser(), arguments.episode, new_console(stderr=True).print)
    print(arguments.output)


def episodes(arguments: Namespace) -> None:
    run, rows = Run(arguments.run), []
    said = {name: getattr(arguments, name) for name in ("exclude", "include", "good", "bad", "prefer", "unmark")}
    if any(said.values()):
        from robot_learning.workflows.logs.importing import select_episodes

        new_console(stderr=True).print(select_episodes(run.folder, **said).outcome)
    excluded, opinions = run.excluded, run.opinions
    for own in map(run.episode, run.episode_numbers):
        rows.append(
            {
                "episode": own.number,
                "seconds": round(own.seconds, 3),
                "rms_error": None if own.source else run.rig.rms_error(own),
                "version": int(own.streams["version"][-1]),
                "fault": str(own.fault),
                "source": own.source.rpartition(" #")[0],
                "excluded": own.number in excluded,
                "lesson": lesson_name(own),
                "takeovers": len(own.takeovers),
                "operator_seconds": round(own.operator_seconds, 3),
                "opinion": opinions.of(own.number),
            }
        )
        if not arguments.json:
            ran = own.source.rpartition(" #")[0] or (
                f"version {rows[-1]['version']}, error {1e3 * run.rig.rms_error(own):.3g} {run.rig.robot.error_unit}"
            )
            marks = [lesson_name(own), *happened(own), opinions.of(own.number), "EXCLUDED" * (own.number in excluded)]
            print(f"{own.number:4} {own.seconds:6.1f} s  {', '.join([ran, *filter(None, marks)])}")
    if arguments.json or not rows:
        print(json.dumps(rows, indent=1) if arguments.json else "No episodes yet.")
