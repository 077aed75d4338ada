"""The work of one control step, and of one warm solve, on the bundled arm's learned model and its simulator."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from common import rig_of, trained
from table import Row, keep

from robot_learning.control.loop import Loop
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.evaluate import unseen_passes
from robot_learning.workflows.trials import run_trial

WARM_SOLVE, STEP = 250, 50
"""The targets [µs]."""


def clocked(owner: object, method: str) -> list[float]:
    """Return a list that gets the time [µs] of each call of a method from now on."""
    times: list[float] = []
    original: Callable[..., Any] = getattr(owner, method)

    def timed(*arguments: Any) -> Any:
        begin = time.perf_counter()
        result = original(*arguments)
        times.append(1e6 * (time.perf_counter() - begin))
        return result

    setattr(owner, method, timed)
    return times


def measure(run: Run) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the times of the warm solves, of the expert's whole laws, and of the steps less those.

    The measurements of unseen passes are played again to a second loop, so that no simulator runs in between.
    """
    rig, solves, laws, steps = run.rig, [], [], []
    for one in unseen_passes(build_task(rig), run.seed, run.model, run.model):
        live, again, heard = Loop(rig, run.version()), Loop(rig, run.version()), []

        def control(stamp: float, state: np.ndarray, loop: Loop = live, heard: list = heard) -> np.ndarray:
            heard.append((stamp, state))
            return loop.step(stamp, state).sent

        for loop in (live, again):
            loop.expert.follow(one.target, 1.0)
        with closing(build_plant(rig.setup, rig.robot, run.seed)) as plant:
            run_trial(rig, plant, control, one)
        warm = clocked(again.expert._optimiser.solver, "resolve")
        planning, whole = clocked(again.expert, "plan"), clocked(again, "step")
        for stamp, state in heard:
            again.step(stamp, state)
        assert again.guard.running
        solves, laws = solves + warm, laws + sorted(planning)[-len(warm) :]
        steps += list(np.subtract(whole, planning))
    return np.array(solves), np.array(laws), np.array(steps)


def row(work: str, times: np.ndarray, percentile: int, target: float) -> Row:
    figures = f"{np.median(times):.0f} µs; 99%: {np.percentile(times, 99):.0f} µs"
    aim = f"{'99%' if percentile == 99 else 'Median'} ≤ {target} µs"
    return Row(work, figures, "", "", aim, bool(np.percentile(times, percentile) <= target))


def main() -> None:
    """Write the table."""
    with trained(rig_of("arm"), 5000) as run:
        solves, laws, steps = measure(run)
    rows = [
        row("Warm iLQR solve: 40 knots, input and state limits", solves, 99, WARM_SOLVE),
        row("The expert's whole law: that, the feed-forward and LQR", laws, 99, WARM_SOLVE),
        row("Perception, policy and guard, with the guard's own estimator", steps, 50, STEP),
    ]
    keep("steps", rows, ["numba", "numpy"])


if __name__ == "__main__":
    main()
