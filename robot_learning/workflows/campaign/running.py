"""Run those of a campaign's cases that its folder lacks."""

from collections.abc import Callable, Sequence
from typing import Any

from robot_learning.workflows.campaign.figures import Figures
from robot_learning.workflows.campaign.plan import Case, Plan
from robot_learning.workflows.campaign.store import Store
from robot_learning.workflows.pool.base import Pool
from robot_learning.workflows.pool.worker import Failure, serve

Outcome = Figures | Failure


def _jobs(plan: Plan, cases: Sequence[Case], aloud: bool = False) -> tuple[str, list[tuple[Any, ...]]]:
    """Return the name of the function that runs a case, and its arguments for each."""
    module, last = ("frozen", plan.version.to_bytes()) if plan.version else ("trained", aloud)
    return f"{__package__}.{module}:run_case", [(case.variant.packed, case.plant, case.seed, last) for case in cases]


def _outcome(result: str | Failure) -> Outcome:
    return result if isinstance(result, Failure) else Figures.model_validate_json(result)


def replay_case(plan: Plan, case: Case, timeout: int) -> Outcome:
    """Run a case as a worker does, but in this process, and tell of its episodes."""
    job, (arguments,) = _jobs(plan, [case], aloud=True)
    return _outcome(serve(job, arguments, timeout))


def run_cases(
    plan: Plan,
    cases: Sequence[Case],
    store: Store,
    pool: Pool,
    timeout: int,
    done: Callable[[Case, Outcome, int], None],
) -> list[Outcome]:
    """Return each case's outcome. `done` hears of each new one, and of how many there then are.

    A crash is not stored: it may be the computer's fault, so a resume tries that case again.
    """
    outcomes: dict[int, Outcome] = {i: figures for i, case in enumerate(cases) if (figures := store.get(case))}
    missing = [i for i in range(len(cases)) if i not in outcomes]
    for index, result in pool.run(*_jobs(plan, [cases[i] for i in missing]), timeout):
        outcome = outcomes[missing[index]] = _outcome(result)
        if isinstance(outcome, Figures):
            store.add(cases[missing[index]], outcome)
        done(cases[missing[index]], outcome, len(outcomes))
    return [outcomes[i] for i in range(len(cases))]
