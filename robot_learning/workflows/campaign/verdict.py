"""Judge a campaign's cases, and give the figures that `campaign --json` prints.

Cases on one plant are not independent, so the plant is the sample: it succeeds if all its cases do.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, median
from typing import Any

from robot_learning.workflows.campaign.figures import Figures
from robot_learning.workflows.campaign.intervals import CONFIDENCE, least_count, median_interval, share_interval
from robot_learning.workflows.campaign.plan import Case
from robot_learning.workflows.campaign.running import Outcome
from robot_learning.workflows.pool.worker import Failure

Row = dict[str, Any]


@dataclass(frozen=True)
class Rule:
    """What a setting must show, and what a case must keep to."""

    min_success: float
    max_error: float | None
    max_filtered: float

    def faults(self, outcome: Outcome) -> list[str]:
        """Return why a case failed, the gravest first; nothing if it succeeded."""
        if isinstance(outcome, Failure):
            return [f"crashed: {outcome.reason}"]
        own, most = outcome, self.max_error or math.inf
        found = {
            f"broke a limit in {own.training_violations} steps of training": own.training_violations,
            f"broke a limit in {own.passes_beyond_limits} of {own.passes} passes": own.passes_beyond_limits,
            f"the guard stopped {own.stopped_passes} of {own.passes} passes": own.stopped_passes,
            f"left the tube or missed the goal in {own.failed_passes} of {own.passes} passes": (
                own.failed_passes > max(own.stopped_passes, own.passes_beyond_limits)
            ),
            f"the guard changed {own.filtered_share:.1%} of the commands": own.filtered_share > self.max_filtered,
            f"its error is above {most:g}": not own.rms_error <= most,
        }
        return [fault for fault, present in found.items() if present]


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None


def case_row(rule: Rule, case: Case, outcome: Outcome, replay: str) -> Row:
    """Return a case with its judgement and its figures."""
    faults, measured = rule.faults(outcome), isinstance(outcome, Figures)
    return {
        "setting": case.variant.setting,
        "plant": case.plant,
        "seed": case.seed,
        "success": not faults,
        "faults": faults,
        "crashed": not measured,
        "broke_limits": isinstance(outcome, Figures) and outcome.broke_limits,
        "figures": {name: _finite(own) for name, own in outcome} if isinstance(outcome, Figures) else None,
        "replay": replay,
    }


def _error(row: Row) -> float:
    """A case that has no error to give is worse than any that has."""
    error = (row["figures"] or {}).get("rms_error")
    return math.inf if error is None else float(error)


def _objections(rule: Rule, summary: Row) -> list[str]:
    found = [
        f"{summary[key]} of {summary['cases']} cases {what}"
        for key, what in (("crashed", "crashed"), ("broke_limits", "broke a limit"))
        if summary[key]
    ]
    if (low := summary["success_rate"]["low"]) < rule.min_success:
        needed = least_count(rule.min_success)
        few = f", which takes at least {needed} plants" * (summary["plants"] < needed)
        found.append(f"the success rate may be as low as {low:.1%}, and {100 * rule.min_success:g}% is asked for{few}")
    return found


def _summarise(rule: Rule, rows: Sequence[Row]) -> Row:
    plants = defaultdict(list)
    for row in rows:
        plants[row["plant"]].append(row)
    successes = sum(all(row["success"] for row in own) for own in plants.values())
    errors = [fmean(map(_error, own)) for own in plants.values()]
    rates = successes / len(plants), *share_interval(successes, len(plants))
    spread = median(errors), *median_interval(errors), max(map(_error, rows))
    summary = {
        "setting": rows[0]["setting"],
        "plants": len(plants),
        "successful_plants": successes,
        "cases": len(rows),
        "successful_cases": sum(row["success"] for row in rows),
        **{key: sum(row[key] for row in rows) for key in ("crashed", "broke_limits")},
        "training_aborts": sum(row["figures"]["training_aborts"] for row in rows if row["figures"]),
        "success_rate": dict(zip(("value", "low", "high"), rates, strict=True)),
        "rms_error": dict(zip(("median", "low", "high", "worst"), map(_finite, spread), strict=True)),
    }
    objections = _objections(rule, summary)
    return summary | {"passed": not objections, "objections": objections}


def judge(rule: Rule, cases: Sequence[Case], outcomes: Sequence[Outcome], replay: Callable[[Case], str]) -> Row:
    """Return the verdict, each setting's summary, and every case, the worst first."""
    rows, by_setting = list[Row](), defaultdict(list)
    for case, outcome in zip(cases, outcomes, strict=True):
        rows.append(case_row(rule, case, outcome, replay(case)))
        by_setting[case.variant.digest].append(rows[-1])
    settings = [_summarise(rule, own) for own in by_setting.values()]
    return {
        "passed": all(own["passed"] for own in settings),
        "rule": asdict(rule) | {"confidence": CONFIDENCE},
        "settings": settings,
        "cases": sorted(
            rows, key=lambda row: (not row["crashed"], not row["broke_limits"], row["success"], -_error(row))
        ),
    }
