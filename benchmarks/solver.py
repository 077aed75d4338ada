"""iLQR to convergence through `rl.ILQR`, beside Crocoddyl, interleaved in one run.

Each solver stops by its own test. Crocoddyl gets its fastest solver, and the loosest threshold at
which it still ends within 1e-6 of the optimum.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import crocoddyl
import numpy as np
import pinocchio
import pybullet_data

import robot_learning as rl

DT = 0.01
Q, R, QF = np.repeat([100.0, 1.0], 7), np.full(7, 0.01), np.repeat([1000.0, 10.0], 7)
LIMITS = np.array([25.0, 60, 15, 25, 3, 3, 1])
START = np.r_[0, 0.3, 0, -0.8, 0, 0.5, 0, np.zeros(7)]
GOAL = np.r_[0.8, 0.8, -0.5, -1.4, 0.6, 1, -0.4, np.zeros(7)]
Solve = Callable[[], float]


def peer_problem(
    arm: pinocchio.Model, goal: np.ndarray, horizon: int, limited: bool, threads: int
) -> crocoddyl.ShootingProblem:
    """The same problem, from Crocoddyl's compiled parts alone."""
    state = crocoddyl.StateMultibody(arm)

    def knot(weights: np.ndarray, dt: float) -> crocoddyl.IntegratedActionModelEuler:
        costs = crocoddyl.CostModelSum(state)
        squares = {"x": (weights, crocoddyl.ResidualModelState(state, goal))}
        if dt:
            squares["u"] = R, crocoddyl.ResidualModelControl(state)
        for name, (weight, residual) in squares.items():
            activation = crocoddyl.ActivationModelWeightedQuad(weight)
            costs.addCost(name, crocoddyl.CostModelResidual(state, activation, residual), 1.0)
        dynamics = crocoddyl.DifferentialActionModelFreeFwdDynamics(state, crocoddyl.ActuationModelFull(state), costs)
        model = crocoddyl.IntegratedActionModelEuler(dynamics, dt)
        if limited:
            model.u_lb, model.u_ub = -LIMITS, LIMITS
        return model

    problem = crocoddyl.ShootingProblem(START, [knot(Q, DT)] * horizon, knot(QF, 0.0))
    problem.nthreads = threads
    return problem


def medians(solves: list[Solve], turns: int, repeats: int) -> np.ndarray:
    """Return each one's median time [ms]. They take turns, each solving several times in a turn."""
    times = np.zeros((turns, len(solves), repeats))
    for turn, i, repeat in np.ndindex(times.shape):
        begin = time.perf_counter()
        solves[i]()
        times[turn, i, repeat] = time.perf_counter() - begin
    return 1e3 * np.median(times, axis=(0, 2))


def peer_solves(
    problem: crocoddyl.ShootingProblem, guess: np.ndarray, limited: bool, optimum: float
) -> dict[str, Solve]:
    """Return each Crocoddyl solver and first guess that reaches the optimum, at its loosest threshold."""
    inputs = crocoddyl.StdVec_VectorXs()
    inputs.extend(list(guess))
    held = crocoddyl.StdVec_VectorXs()
    held.extend([START] * (len(guess) + 1))
    solves = {}
    for kind in ("BoxDDP", "BoxFDDP") if limited else ("DDP", "FDDP"):
        for start, states, feasible in (("rolled out", problem.rollout(inputs), True), ("held", held, False)):
            solver = getattr(crocoddyl, f"Solver{kind}")(problem)

            def solve(
                solver: crocoddyl.SolverDDP = solver, states: object = states, feasible: bool = feasible
            ) -> float:
                solver.solve(states, inputs, 500, feasible, 1e-9)
                return solver.cost

            for threshold in 10.0 ** -np.arange(2, 14):
                solver.th_stop = threshold
                if abs(solve() - optimum) < 1e-6 and solver.iter < 499:
                    solves[f"{kind}, {start}"] = solve
                    break
    return solves


def compare(config: Path, name: str, goal: np.ndarray, horizon: int, limited: bool, threads: int) -> str:
    """Return one row of the table."""
    arm = pinocchio.buildModelFromUrdf(str(config.with_suffix(".urdf")))
    guess = np.tile(pinocchio.computeGeneralizedGravity(arm, arm.createData(), START[:7]), (horizon, 1))
    problem = rl.load_model(config), rl.QuadraticCost(Q, R, QF, goal), horizon, DT, LIMITS if limited else np.inf
    optimum = rl.ILQR(*problem, tolerance=1e-13).solve(START, guess).cost
    solver = rl.ILQR(*problem)
    plan = solver.solve(START, guess)
    if not plan.converged or abs(plan.cost - optimum) > 1e-6:
        raise SystemExit(f"{name}: {plan.message} The cost is {plan.cost}, against {optimum}.")
    row = f"| {name} | {horizon} | {'yes' if limited else 'no'} | {optimum:.8f} "
    peers = peer_solves(peer_problem(arm, goal, horizon, limited, threads), guess, limited, optimum)
    ours, *theirs = medians([lambda: solver.solve(START, guess).cost, *peers.values()], turns=20, repeats=5)
    if not peers:
        return row + f"| {ours:.3f} | did not reach the optimum | |"
    best = int(np.argmin(theirs))
    return row + f"| {ours:.3f} | {theirs[best]:.2f} ({list(peers)[best]}) | {theirs[best] / ours:.1f}× |"


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="for Crocoddyl; ours always uses one")
    threads = parser.parse_args().threads
    print("| Goal | Horizon | Limits | Optimum | Ours [ms] | Crocoddyl [ms] | Ratio |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "iiwa.yaml"
        urdf = (Path(pybullet_data.getDataPath()) / "kuka_iiwa/model.urdf").read_text()
        config.with_suffix(".urdf").write_text(re.sub(r"<dynamics[^>]*>", "", urdf))
        config.write_text("robot: {kind: arm, urdf: iiwa.urdf}")
        drawn = START + np.r_[np.random.default_rng(1).uniform(-0.7, 0.7, 7), np.zeros(7)]
        for name, goal, horizon in (("reach", GOAL, 50), ("drawn", drawn, 20), ("drawn", drawn, 200)):
            for limited in (False, True):
                print(compare(config, name, goal, horizon, limited, threads), flush=True)


if __name__ == "__main__":
    main()
