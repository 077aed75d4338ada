"""A problem for Crocoddyl, from its compiled parts alone. Those express no helicopter and no car."""

from collections.abc import Callable, Iterator
from functools import partial

import crocoddyl
import numpy as np
import pinocchio
from problems import Problem

MOST_ITERATIONS = 500


def _shooting(problem: Problem) -> crocoddyl.ShootingProblem:
    """It has no passive last joint, so that gets a motor whose limit is zero."""
    state = crocoddyl.StateMultibody(pinocchio.buildModelFromXML(problem.urdf))
    passive = 0, state.nv - len(problem.R)
    R, limits = np.pad(problem.R, passive, "edge"), np.pad(problem.limits, passive).clip(max=1e9)

    def knot(weights: np.ndarray, dt: float) -> crocoddyl.IntegratedActionModelEuler:
        costs = crocoddyl.CostModelSum(state)
        squares = {"x": (weights, crocoddyl.ResidualModelState(state, problem.goal))}
        if dt:
            squares["u"] = R, crocoddyl.ResidualModelControl(state)
        for name, (weight, residual) in squares.items():
            activation = crocoddyl.ActivationModelWeightedQuad(weight)
            costs.addCost(name, crocoddyl.CostModelResidual(state, activation, residual), 1.0)
        dynamics = crocoddyl.DifferentialActionModelFreeFwdDynamics(state, crocoddyl.ActuationModelFull(state), costs)
        model = crocoddyl.IntegratedActionModelEuler(dynamics, dt)
        if (limits < 1e9).any():
            model.u_lb, model.u_ub = -limits, limits
        return model

    running = [knot(problem.Q, problem.dt)] * problem.horizon
    shooting = crocoddyl.ShootingProblem(problem.start, running, knot(problem.Qf, 0.0))
    shooting.nthreads = 1
    return shooting


def settings(problem: Problem) -> Iterator[Callable[[float], Callable[[], float]]]:
    """Yield, for each solver and first guess, a function from a threshold to a solve. One that fails costs NaN."""
    if not problem.urdf:
        return
    shooting, inputs, held = _shooting(problem), crocoddyl.StdVec_VectorXs(), crocoddyl.StdVec_VectorXs()
    first = shooting.runningModels[0]
    inputs.extend(list(np.pad(problem.guess, ((0, 0), (0, first.nu - len(problem.R))))))
    held.extend([problem.start] * (problem.horizon + 1))

    def at(kind: str, states: crocoddyl.StdVec_VectorXs, threshold: float) -> Callable[[], float]:
        solver = getattr(crocoddyl, f"Solver{'Box' * first.has_control_limits}{kind}")(shooting)
        solver.th_stop = threshold
        return lambda: (
            solver.cost if solver.solve(states, inputs, MOST_ITERATIONS, states is not held, 1e-9) else np.nan
        )

    for kind in ("DDP", "FDDP"):
        for states in (shooting.rollout(inputs), held):
            yield partial(at, kind, states)
