"""Parse the command line. Heavy imports wait until a command needs them, so `--help` is quick."""

import argparse
import keyword
import math
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from robot_learning import __version__
from robot_learning.errors import exit_status
from robot_learning.ros.table import DEFAULT_NAMESPACE, NODES

MAX_FILTERED = 0.01
"""A policy counts as acting alone if the guard changes at most this share of its commands."""


def _at_least(least: int, most: float = math.inf) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"needs a whole number {bounds}, not {text!r}")
        return int(text)

    return whole_number


def _real(allowed: Callable[[float], bool], bounds: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not allowed(float(text)):
            raise argparse.ArgumentTypeError(f"needs a number {bounds}, not {text!r}")
        return float(text)

    return number


def _case(text: str) -> tuple[int, int]:
    plant, _, seed = text.partition(":")
    return _at_least(0)(plant), _at_least(0)(seed or "0")


def _add_campaign(campaign: argparse.ArgumentParser) -> None:
    campaign.epilog = "Exit status: 0 pass, 1 fail, 2 bad input."
    campaign.add_argument("subject", metavar="CONFIG|RUN", help="a config learns anew in each case; a run is frozen")
    either = campaign.add_mutually_exclusive_group(required=True)
    either.add_argument("--out", type=Path, metavar="FOLDER", help="keeps the cases; new, or to resume or extend")
    either.add_argument("--replay", type=_case, metavar="PLANT:SEED", help="run this one case, and show its figures")
    campaign.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="try each of these values of a config key; may be repeated, for every combination",
    )
    campaign.add_argument("--run-version", type=_at_least(1), metavar="N", help="of a run (default: the one in force)")
    for flag, kind, default, text in (
        ("--plants", _at_least(1), 40, "drawn plants for each setting"),
        ("--seeds", _at_least(1), 1, "cases on each plant, with other noise and motions"),
        ("--first-plant", _at_least(0), 0, "the plants' numbers begin here"),
        ("--worst", _at_least(0), 5, "cases to list"),
        ("--timeout", _at_least(1, 10**7), 3600, "seconds after which a case has crashed"),
    ):
        campaign.add_argument(flag, type=kind, default=default, metavar="N", help=f"{text} (default: {default})")
    rule = campaign.add_argument_group("the pass rule", "No case may crash or break a limit, and:")
    rule.add_argument(
        "--min-success",
        type=_real(lambda share: 0 <= share < 1, "from 0 to below 1"),
        default=0.9,
        metavar="SHARE",
        help="each setting's 95%% interval for the share of plants that succeed lies above this (default: %(default)s)",
    )
    rule.add_argument(
        "--max-error",
        type=_real(lambda error: 0 < error < math.inf, "above 0"),
        metavar="RMS",
        help="a case fails above this, in rad or m (default: it need only keep to `control.tube`)",
    )
    rule.add_argument(
        "--max-filtered",
        type=_real(lambda share: 0 <= share <= 1, "from 0 to 1"),
        default=MAX_FILTERED,
        metavar="SHARE",
        help="a case fails if the guard changes more of the policy's commands (default: %(default)s)",
    )


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. Each command names the module whose function of that name runs it."""
    parser = argparse.ArgumentParser(
        prog="robot-learning",
        description="Learn a robot's model and policy from its own motion.",
        epilog="Exit status: 0 done, 1 failed, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary)
        own.set_defaults(module=module)
        return own

    init = command("init", "data", "Write a commented config for a URDF, or for another kind of robot.")
    check = command("check", "offline", "Check a config; with --live the running robot too, without moving it.")
    train = command("train", "offline", "Learn in simulation, without ROS. Resumes an existing run.")
    up = command("up", "online", "Start the ROS 2 nodes, as the launch files do.")
    start = command("start", "online", "Let the running nodes move the robot.")
    stop = command("stop", "online", "Brake and hold the robot until `start`.")
    status = command("status", "online", "Show what the running nodes are doing.")
    teleop = command("teleop", "online", "Take over with the keyboard, and see who is in control.")
    perform = command("perform", "online", "Let the taught policy drive the running robot.")
    evaluate = command("evaluate", "offline", "Compare the learned controllers with tuned baselines.")
    campaign = command(
        "campaign", "campaign", "Test a config or a run on many drawn plants and settings: pass or fail."
    )
    report = command("report", "offline", "Write RUN/report.html.")
    import_ = command("import", "data", "Add rosbag2 bags or CSV logs to a run as episodes, and refit its model.")
    inherit = command("inherit", "data", "Begin a run, for a new task or a sister robot, with an earlier run's data.")
    assess = command("assess", "judging", "Say from a run's logs how policies will do, and if they keep constraints.")
    improve = command("improve", "judging", "Learn a car's quickest policy under constraints, from a run's logs alone.")
    export = command(
        "export", "data", "Write a run's policy as ONNX, its parameters as a URDF, a reference, a GIF or a bag."
    )
    episodes = command(
        "episodes", "data", "List a run's episodes; mark some, exclude some from its fit, or take them back."
    )

    init.add_argument(
        "urdf", metavar="URDF", nargs="?", help="a URDF or xacro file, package://..., or /robot_description"
    )
    init.add_argument("xacro", metavar="NAME:=VALUE", nargs="*", help="the xacro file's arguments")
    init.add_argument("--kind", type=str.lower, choices=("arm", "car", "helicopter", "segway"), default="arm")
    init.add_argument(
        "--command",
        dest="mode",
        type=str.lower,
        choices=("effort", "velocity", "position", "rates"),
        help="what the driver takes",
    )
    init.add_argument("-o", "--output", type=Path, metavar="CONFIG", required=True)
    for own in (check, train, up, import_, inherit):
        own.add_argument("config", metavar="CONFIG", help="a YAML file, or a bundled config such as `arm`")
    for own in (train, up):
        own.add_argument("--run", type=Path, required=True, help="the run folder, new or to resume")
        own.add_argument(
            "--seed", type=_at_least(0), metavar="N", help="also draws the simulated robot (default: the run's, or 0)"
        )
        own.add_argument("--episodes", type=_at_least(1), metavar="N", help="the run's total (default: the config's)")
        own.add_argument("--gui", action="store_true", help="show the simulator in a window")
    up.add_argument("--sim", action="store_true", help="learn on the simulator, then exit")
    up.add_argument("--nodes", default="", help=f"start only these, comma-separated, of: {', '.join(NODES)}")
    check.add_argument("--live", action="store_true", help="listen to the robot's topics")
    check.add_argument("--sim", action="store_true", help="to those of `up --sim` instead")
    check.add_argument("--seconds", type=_at_least(1), default=2, metavar="N", help="for this long (default: 2)")
    for own in (up, check):
        own.add_argument("--use-sim-time", action="store_true", help="follow /clock")
    import_.add_argument("logs", metavar="LOG", type=Path, nargs="+", help="a bag's folder or file, or a CSV file")
    import_.add_argument("--run", type=Path, required=True, help="the run folder, new or to add to")
    export.add_argument(
        "-o", "--output", type=Path, required=True, help="NAME.onnx, .urdf, .csv or .gif, or a bag's folder"
    )
    export.add_argument("--episode", type=_at_least(1), metavar="N", help="for NAME.csv (default: the last)")
    import_.add_argument("--demonstration", action="store_true", help="they show what to do; commands are not needed")
    episodes.add_argument(
        "--prefer", type=_at_least(1), nargs=2, action="append", default=[], metavar=("BETTER", "WORSE")
    )
    for flag, text in (
        ("--exclude", "keep these, and no longer learn from them"),
        ("--include", "learn from these again"),
        ("--good", "the robot did these as it should"),
        ("--bad", "it did not"),
        ("--unmark", "forget what was said of these"),
    ):
        episodes.add_argument(flag, type=_at_least(1), nargs="+", action="extend", default=[], metavar="N", help=text)
    for own in (up, check, start, stop, status, teleop, perform):
        own.add_argument("--namespace", default=DEFAULT_NAMESPACE, help="of the nodes (default: %(default)s)")
    for own in (evaluate, report, export, episodes, assess, improve):
        own.add_argument("run", metavar="RUN", type=Path, help="a run folder")
    evaluate.add_argument("--controller", metavar="MODULE:FACTORY", help="also try a controller of your own")
    evaluate.add_argument("--reference", type=Path, metavar="CSV", help="a motion or track, in place of the run's")
    inherit.add_argument("earlier", metavar="EARLIER", type=Path, help="the run to start from, which is only read")
    inherit.add_argument("--run", type=Path, required=True, help="the new run folder")
    inherit.add_argument("--same-robot", action="store_true", help="this very robot, unchanged; else it is probed anew")
    inherit.add_argument("--seed", type=_at_least(0), metavar="N", help="draws a simulated sister")
    assess.add_argument(
        "--policy", metavar="MODULE:FUNCTION", action="append", default=[], help="also one of your own; may be repeated"
    )
    improve.add_argument("--program", action="store_true", help="improve a readable program instead, in the model")
    for own in (assess, improve):
        own.add_argument("--constraints", metavar="CONFIG", help="take this config's, in place of the run's")
    _add_campaign(campaign)
    for own, jobs in ((campaign, "the cases"), (train, "`robust_dpi`'s episodes")):
        own.add_argument("--ray", metavar="HOST:PORT", help=f"run {jobs} on this Ray cluster")
        own.add_argument(
            "--workers", type=_at_least(1, 10**5), metavar="N", help="so many at once (default: one a core)"
        )
    for own in (evaluate, status, check, import_, episodes, inherit, assess, improve, campaign):
        own.add_argument("--json", action="store_true", help="print the figures as JSON")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = build_parser().parse_args(argv)
    name = arguments.command + "_" * keyword.iskeyword(arguments.command)
    try:
        return exit_status(lambda: getattr(import_module(f"{__package__}.{arguments.module}"), name)(arguments))
    except KeyboardInterrupt:
        print("Interrupted. Everything stored is whole; the same command resumes.", file=sys.stderr)
        return 1
