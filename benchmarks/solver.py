"""iLQR to convergence through `rl.ILQR`, beside Crocoddyl, fatrop and IPOPT, interleaved in one run.

Each solver stops by its own test. A peer gets the quickest of its settings, and the loosest threshold at which it
still ends within a millionth of the cost that it reaches at a tight one.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import peer_casadi
import peer_crocoddyl
from problems import Problem, problems
from table import Row, keep

import robot_learning as rl
from robot_learning.kernels.machine import host_lanes
from robot_learning.robots.dynamics import Dynamics

Solve = Callable[[], float]
PEERS = {
    "Crocoddyl": peer_crocoddyl.settings,
    "fatrop": partial(peer_casadi.settings, "fatrop"),
    "IPOPT": partial(peer_casadi.settings, "ipopt"),
}
CLOSE, TIGHT, SAME_OPTIMUM = 1e-6, 1e-8, 1e-4
LANE_TARGETS = {4: 6, 2: 4}
TURN = 0.02
"""Each solver repeats itself for this long [s] before the next has its turn."""


def timed(solve: Solve) -> tuple[float, float]:
    """Return the time [ms] and the cost."""
    begin = time.perf_counter()
    cost = solve()
    return 1e3 * (time.perf_counter() - begin), cost


def medians(solves: dict[str, Solve], turns: int) -> dict[str, float]:
    """Return each one's median time [ms]."""
    times: dict[str, list[float]] = {name: [] for name in solves}
    for _ in range(turns):
        for name, solve in solves.items():
            end = time.perf_counter() + TURN
            while time.perf_counter() < end:
                times[name].append(timed(solve)[0])
    return {name: float(np.median(own)) for name, own in times.items()}


def best(settings: Iterable[Callable[[float], Solve]], ours: float) -> Solve | None:
    """Return a peer's quickest solve, among those that reach as good an optimum as ours if any does."""
    candidates = []
    for at in settings:
        optimum = at(TIGHT)()
        for threshold in np.geomspace(1e-2, TIGHT, 7) if np.isfinite(optimum) else ():
            if abs((solve := at(threshold))() - optimum) <= CLOSE * optimum:
                candidates.append((optimum > ours * (1 + SAME_OPTIMUM), min(timed(solve)[0] for _ in range(2)), solve))
                break
    return min(candidates, key=lambda candidate: candidate[:2])[2] if candidates else None


def our_solve(problem: Problem, lanes: int) -> Solve:
    """Return our solve with its default settings, having checked that it ends at its optimum."""
    model = replace(problem.model, dynamics=Dynamics(problem.model.robot, frozen=True, lanes=lanes))
    given = model, rl.QuadraticCost(problem.Q, problem.R, problem.Qf, problem.goal), problem.horizon, problem.dt
    solver, guess = rl.ILQR(*given, problem.limits), problem.guess
    optimum = rl.ILQR(*given, problem.limits, tolerance=1e-13).solve(problem.start, guess).cost
    plan = solver.solve(problem.start, guess)
    if not plan.converged or plan.cost > optimum * (1 + CLOSE):
        raise SystemExit(f"{problem.name}, {problem.horizon}: {plan.message} The cost is {plan.cost}, not {optimum}.")
    return lambda: solver.solve(problem.start, guess).cost


def measure(problem: Problem, peers: Iterable[str], turns: int) -> dict[str, float]:
    """Return the times [ms], ours by lanes. A peer that does not converge has none."""
    solves = {str(lanes): our_solve(problem, lanes) for lanes in (8, 4, 2) if lanes <= host_lanes()}
    cost = solves["2"]()
    solves |= {name: solve for name in peers if (solve := best(PEERS[name](problem), cost))}
    times, costs = medians(solves, turns), {name: solve() for name, solve in solves.items()}
    shown = (f"{name}: {times[name]:.3g} ms, {costs[name]:.6g}" for name in solves)
    print(problem.name, problem.horizon, "limited" * problem.limited, *shown, sep=" | ", file=sys.stderr, flush=True)
    return times | {"worse": float(min(costs.values()) < cost * (1 - SAME_OPTIMUM))}


def listed(values: Iterable[float], unit: str) -> str:
    return ", ".join("–" if np.isnan(value) else f"{float(f'{value:.3g}'):g}" for value in values) + unit


def rows(group: list[Problem], times: list[dict[str, float]]) -> tuple[Row, dict[int, np.ndarray]]:
    """Return the row of one robot's horizons, and the ratios to Crocoddyl by lanes."""
    problem, column = group[0], lambda name: np.array([own.get(name, np.nan) for own in times])
    ours = column(str(host_lanes()))
    ratios = {name: column(name) / ours for name in PEERS if np.isfinite(column(name)).any()}
    targets = {"Crocoddyl": 30 if problem.limited and "design" in problem.name else 10, "fatrop": 8}
    targets = {name: least for name, least in targets.items() if name in ratios}
    row = Row(
        problem.name + ", limits" * problem.limited,
        listed(ours, " ms") + "†" * bool(column("worse").any()),
        "<br>".join(f"{name} {listed(column(name), '')}" for name in ratios),
        "<br>".join(listed(own, "×") for own in ratios.values()),
        "; ".join(f"{least}×" for least in targets.values()),
        not any((ratios[name] < least).any() for name, least in targets.items()),
    )
    return row, {lanes: column("Crocoddyl") / column(str(lanes)) for lanes in LANE_TARGETS}


def main() -> None:
    """Write the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=5000, help="draws the goals")
    parser.add_argument("--turns", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        groups = list(problems(Path(folder), arguments.seed))
    table = [rows(group, [measure(problem, PEERS, arguments.turns) for problem in group]) for group in groups]
    keep("solver", [row for row, _ in table], ["casadi", "crocoddyl", "llvmlite", "numba"])
    narrow = []
    for lanes, least in LANE_TARGETS.items():
        ratios = np.concatenate([own[lanes] for _, own in table])
        if (ratios := ratios[np.isfinite(ratios)]).size:
            span = f"{ratios.min():.1f}–{ratios.max():.0f}×, median {np.median(ratios):.1f}×"
            met = f"{(ratios >= least).sum()} of {len(ratios)} problems meet it"
            narrow.append(Row(f"{lanes} lanes", met, "Crocoddyl", span, f"{least}×", bool(ratios.min() >= least)))
    keep("lanes", narrow, ["crocoddyl"])


if __name__ == "__main__":
    main()
