"""The command that tests a config, or a trained run, on many drawn plants."""

import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from functools import partial

from rich.table import Table

from robot_learning.cli.main import MAX_FILTERED
from robot_learning.cli.offline import new_console, progress, validate
from robot_learning.errors import InputError
from robot_learning.ros.description import fetch_description
from robot_learning.workflows.campaign.intervals import CONFIDENCE, least_count
from robot_learning.workflows.campaign.plan import Case, Plan, make_plan
from robot_learning.workflows.campaign.running import Outcome, replay_case, run_cases
from robot_learning.workflows.campaign.settings import as_typed
from robot_learning.workflows.campaign.store import Store
from robot_learning.workflows.campaign.verdict import Row, Rule, case_row, judge
from robot_learning.workflows.pool.build import build_pool


def _replay_command(subject: str, plan: Plan, rule: Rule, case: Case) -> str:
    words = ["robot-learning", "campaign", subject, "--replay", f"{case.plant}:{case.seed}"]
    words += [word for text in as_typed(case.variant.setting) for word in ("--set", text)]
    words += ["--run-version", str(plan.version.number)] if plan.version else []
    words += ["--max-error", str(rule.max_error)] if rule.max_error else []
    words += ["--max-filtered", str(rule.max_filtered)] if rule.max_filtered != MAX_FILTERED else []
    return shlex.join(words)


def _milli(error: float | None) -> str:
    return "∞" if error is None else f"{float(f'{1e3 * error:.3g}'):g}"


def _case_line(row: Row, unit: str) -> str:
    name = ", ".join([f"Plant {row['plant']}", f"seed {row['seed']}", *as_typed(row["setting"])])
    error = [f"error {_milli(row['figures']['rms_error'])} {unit}"] if row["figures"] else []
    return f"{name}: {'success' if row['success'] else 'FAILED'}; {'; '.join([*error, *row['faults']])}"


def _show(report: Row, unit: str, worst: int) -> None:
    table, console = Table("Setting", box=None, pad_edge=False), new_console(stderr=False)
    console.width, level = 1000, f"{CONFIDENCE:.0%} interval"
    for heading in ("Plants", "Success", level, f"Median RMS [{unit}]", level, "Worst", "Aborts", ""):
        table.add_column(heading, justify="right")
    names = [" ".join(as_typed(own["setting"])) or "as given" for own in report["settings"]]
    for name, own in zip(names, report["settings"], strict=True):
        rate, (middle, low, high, most) = own["success_rate"], map(_milli, own["rms_error"].values())
        rates = (
            f"{own['successful_plants']}/{own['plants']}",
            f"{rate['value']:.1%}",
            "{low:.1%}–{high:.1%}".format(**rate),
        )
        verdict = "pass" if own["passed"] else "FAIL"
        table.add_row(name, *rates, middle, f"{low}–{high}", most, str(own["training_aborts"]), verdict)
    console.print(table)
    cases, failed = report["cases"], sum(not row["success"] for row in report["cases"])
    print(f"\n{failed} of {len(cases)} cases failed." + " The worst:" * bool(worst))
    for row in cases[:worst]:
        print(f"  {_case_line(row, unit)}\n    {row['replay']}")
    if failed > worst:
        print(f"  {failed - worst} more failed. --worst {failed} or --json lists them.")
    print()
    for name, own in zip(names, report["settings"], strict=True):
        if own["objections"]:
            print(f"FAIL, {name}: {'; '.join(own['objections'])}.")
    if report["passed"]:
        least = f"{100 * report['rule']['min_success']:g}%"
        print(f"PASS: no case crashed or broke a limit, and every interval of success is at or above {least}.")


def _replay(arguments: Namespace, plan: Plan, rule: Rule, command: Callable[[Case], str]) -> int:
    """Run one case in this process, which shows its episodes and any traceback."""
    if len(plan.variants) > 1 or arguments.ray is not None:
        raise InputError("--replay runs one case, on this computer. Give one value for each --set, and no --ray.")
    case = Case(plan.variants[0], *arguments.replay)
    with redirect_stdout(sys.stderr):
        row = case_row(rule, case, replay_case(plan, case, arguments.timeout), command(case))
    print(json.dumps(row, indent=1) if arguments.json else _case_line(row, plan.error_unit))
    for name, value in () if arguments.json else (row["figures"] or {}).items():
        print(f"  {name}: {value}")
    return int(not row["success"])


def campaign(arguments: Namespace) -> int:
    rule = Rule(arguments.min_success, arguments.max_error, arguments.max_filtered)
    check = partial(validate, warn=False)
    with progress() as (show, _):
        show("Checking the settings (the first use of a robot compiles its model)")
        plan = make_plan(arguments.subject, arguments.set, arguments.run_version, check, fetch_description)
    command = partial(_replay_command, arguments.subject, plan, rule)
    if arguments.replay:
        return _replay(arguments, plan, rule, command)
    cases = plan.cases(arguments.plants, arguments.seeds, arguments.first_plant)
    with (
        progress() as (show, console),
        closing(build_pool(arguments.ray, arguments.workers, console.print)) as pool,
        closing(Store(arguments.out, plan)) as store,
    ):

        def done(case: Case, outcome: Outcome, count: int) -> None:
            console.print(f"[{count}/{len(cases)}] {_case_line(case_row(rule, case, outcome, ''), plan.error_unit)}")

        if arguments.plants < (needed := least_count(rule.min_success)):
            console.print(f"warning: this cannot pass. --min-success {rule.min_success:g} takes --plants {needed}.")
        show(f"Running what {arguments.out} lacks of {len(cases)} cases")
        report = judge(rule, cases, run_cases(plan, cases, store, pool, arguments.timeout, done), command)
    if arguments.json:
        print(json.dumps(report, indent=1))
    else:
        _show(report, plan.error_unit, arguments.worst)
    return int(not report["passed"])
