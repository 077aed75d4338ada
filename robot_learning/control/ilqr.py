"""Iterative LQR: minimise a sum of squares over the inputs of x⁺ = model.step(x, u).

Gauss-Newton single shooting (Li and Todorov, 2004), with Levenberg-Marquardt regularisation and a
backtracking line search. Input limits are a box QP at each knot, and state constraints an
augmented Lagrangian. The sign convention is u = inputs[t] + gains[t] @ (x ⊖ states[t]).
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from robot_learning.arrays import Array, checked
from robot_learning.control.costs import Cost, StateLimits, Table
from robot_learning.control.descent import Problem, Status, backward_pass, descend, merit_of
from robot_learning.errors import InputError
from robot_learning.kernels.kernel import Kernel
from robot_learning.kernels.riccati import Sweep, padded
from robot_learning.robots.dynamics import NARROW, free_timing, tangent_jacobian
from robot_learning.robots.model import Model, checked_period

MAX_HORIZON = 100_000
BLOCK = 32
"""Knots linearised at a time: few enough to stay in the cache, and enough that the code does too."""
FIRST_PENALTY, PENALTY_GROWTH, LAST_PENALTY = 100.0, 10.0, 1e12

_MESSAGES = {
    Status.CONVERGED: "Converged.",
    Status.ITERATION_LIMIT: "The iteration limit was reached while the cost was still falling.",
    Status.DIVERGED: "The roll-out or its derivatives are not finite. Try a smaller dt or other initial inputs.",
    Status.NO_DESCENT: "No step lowers the cost, at any regularisation. The problem is not smooth here.",
    Status.INFEASIBLE: "The state constraints could not be met from this start within the input limits.",
}


@dataclass(frozen=True)
class Plan:
    """The result of a solve. Act on it only if it is `usable`."""

    states: Array  # (N + 1, state_size)
    inputs: Array  # (N, m)
    gains: Array  # (N, m, n)
    cost: float
    iterations: int
    status: Status
    violation: float
    """The most by which a state constraint is broken."""

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def usable(self) -> bool:
        """Whether the plan is finite and its gains are sound, even if it is not yet optimal."""
        return self.status in (Status.CONVERGED, Status.ITERATION_LIMIT)

    @property
    def message(self) -> str:
        """Why the solve ended."""
        return _MESSAGES[self.status]


@dataclass(frozen=True)
class LocalExpert:
    """Time-varying LQR about a trajectory: δu = offsets + gains·δx, with Quu as `curvatures`."""

    offsets: Array  # (N, m)
    gains: Array  # (N, m, n)
    curvatures: Array  # (N, m, m)
    cost: float
    """Of the trajectory itself."""


def _cost_kernels(model: Model, cost: Cost, constraints: Sequence[StateLimits], table: Table) -> tuple[int, int, int]:
    """Return the code that evaluates the cost, the code that expands it, and the number of constraints."""
    robot, lanes = model.robot, model.dynamics.lanes
    x, u = ca.SX.sym("x", robot.state_size), ca.SX.sym("u", robot.input_size)
    squares = cost.squares(robot, x, u, table)
    value = sum(ca.bilin(weight, residual, residual) for residual, weight in squares) / 2
    excess = ca.vertcat(ca.SX(0, 1), *(constraint.excess(robot, x, table) for constraint in constraints))
    penalty = ca.SX(0)
    if count := excess.numel():
        # (ρ/2)·max(0, c + λ/ρ)², with λ/ρ and ρ in the table's last columns.
        shifted, rho = excess + table.add(np.zeros(count)), table.add(np.zeros(1))
        squares.append((shifted, ca.diag(rho * (shifted > 0))))
        penalty = rho / 2 * ca.sumsqr(ca.fmax(shifted, 0))
    n, size = robot.error_size, robot.error_size + 1 + robot.input_size
    H = ca.SX(size, padded(size, lanes))
    for residual, weight in squares:
        slopes = ca.horzcat(tangent_jacobian(robot, residual, x), residual, ca.jacobian(residual, u))
        H[:, :size] += slopes.T @ (weight @ slopes)
    H[n, :] = 0
    rows = [x, u, ca.vertcat(*table.symbols)]
    terms = ca.vertcat(value, penalty, excess)
    return Kernel(rows, [], [terms], lanes).address, Kernel(rows, [], [H], lanes).address, count


def _feedback_kernel(model: Model, width: int) -> int:
    robot, lanes = model.robot, model.dynamics.lanes
    n, m = robot.error_size, robot.input_size
    x, size = ca.SX.sym("x", robot.state_size), ca.SX.sym("size")
    shapes = robot.state_size, m, m * padded(n + 1 + m, lanes), 2 * m
    state, command, gains, limits = shared = [ca.SX.sym("shared", shape) for shape in shapes]
    u = command + ca.reshape(gains, -1, m).T[:, : n + 1] @ ca.vertcat(robot.difference(x, state), size)
    return Kernel([x, size], shared, [ca.fmin(ca.fmax(u, limits[:m]), limits[m:])], width).address


class ILQR:
    """A solver for one model, cost and horizon. Building it compiles; solving allocates only the plan.

    Args:
        input_limits: |u| ≤ limits, which may be infinite. Default: the robot's.
        constraints: `StateLimits` and `ToolLimits`.
        max_iterations: Steps in all, over every round of the constraints.
        tolerance: Converged when less than this share of the cost is left to gain.
        constraint_tolerance: The violation allowed, in each constraint's own unit.
    """

    def __init__(
        self,
        model: Model,
        cost: Cost,
        horizon: int,
        dt: float,
        input_limits: ArrayLike | None = None,
        constraints: Sequence[StateLimits] = (),
        max_iterations: int = 500,
        tolerance: float = 2e-8,
        constraint_tolerance: float = 1e-5,
    ) -> None:
        if not isinstance(horizon, int | np.integer) or not 1 <= horizon <= MAX_HORIZON:
            raise InputError(f"horizon is {horizon!r}; it must be a whole number of steps from 1 to {MAX_HORIZON}.")
        robot, dynamics = model.robot, model.dynamics
        m, lanes = robot.input_size, dynamics.lanes
        limits = np.asarray(robot.limits.input if input_limits is None else input_limits, float)
        if limits.shape not in ((), (m,)) or not (limits >= 0).all():
            raise InputError(f"input_limits must be one number or {m}, none negative or NaN; got {input_limits!r}.")
        self.max_iterations, self.tolerance = int(max_iterations), float(tolerance)
        self.constraint_tolerance = constraint_tolerance
        table = Table(horizon, checked_period(dt))
        evaluate, quadratize, self._constraints = _cost_kernels(model, cost, constraints, table)
        self._sweep = Sweep.allocate(robot.error_size, m, horizon, BLOCK, lanes)
        self.problem = Problem(
            dynamics.step.address,
            _feedback_kernel(model, lanes),
            dynamics.narrow_step.address,
            _feedback_kernel(model, NARROW),
            dynamics.linearize.address,
            evaluate,
            quadratize,
            timing=free_timing(dt),
            weights=model.weights.copy(),
            context=np.zeros((horizon, dynamics.context_size)),
            table=np.ascontiguousarray(np.hstack(table.columns)),
            limits=np.outer([-1, 1], np.broadcast_to(limits, m)),
            states=np.zeros((horizon + 1, robot.state_size)),
            inputs=np.zeros((horizon + 1, m)),
            trial_states=np.zeros((horizon + 1, lanes, robot.state_size)),
            trial_inputs=np.zeros((horizon + 1, lanes, m)),
            step_sizes=np.zeros((lanes, 1)),
            terms=np.zeros((horizon + 1, 2 + self._constraints)),
        )
        self._n, self.warm = robot.error_size, False

    @property
    def value_hessian(self) -> Array:
        """The Hessian of the cost to go at the first knot of the last solve."""
        P = self._sweep.P[:, : self._n]
        return (P + P.T) / 2

    def solve(self, x0: ArrayLike, initial_inputs: ArrayLike | None = None) -> Plan:
        """Solve from a first guess of one input, or one per step; zero by default. Earlier solves have no effect."""
        p = self.problem
        shape = p.inputs[:-1].shape
        guess = 0.0 if initial_inputs is None else checked("initial_inputs", initial_inputs, shape, shape[1:])
        self._forget()
        p.inputs[:-1] = guess
        return self._optimise(x0, cold=True)

    def resolve(self, x0: ArrayLike, shift: int = 1, guide: tuple[Array, Array] | None = None) -> Plan:
        """Solve `shift` steps later, for a receding horizon.

        It starts from the last plan, its gains and its multipliers. With no usable one, it starts afresh.
        The new knots at the end repeat the last, or come from `guide`, a trajectory's states and inputs.
        """
        if not self.warm:
            return self.solve(x0)
        if shift < 0:
            raise InputError(f"shift is {shift}; the horizon only moves forward.")
        p, sweep = self.problem, self._sweep
        shifted = [p.states, p.inputs[:-1], sweep.G, sweep.sides]
        if self._constraints:
            self._set_penalty(FIRST_PENALTY)
            shifted.append(p.table[1:, -1 - self._constraints : -1])
        for array, tail in itertools.zip_longest(shifted, guide or ()):
            kept = max(len(array) - shift, 1)
            array[:kept] = array[-kept:]
            array[kept:] = array[kept - 1] if tail is None else tail[kept:]
        return self._optimise(x0, cold=False)

    def local_expert(self, states: Array, inputs: Array) -> LocalExpert | None:
        """Return one backward pass about a trajectory, or None if it fails.

        The pass also becomes the warm start of `resolve`, which then follows it under feedback.
        """
        p, n = self.problem, self._n
        horizon, m = p.inputs[:-1].shape
        if len(self._sweep.Q) < horizon:
            self._sweep = self._sweep._replace(Q=np.zeros((horizon, *self._sweep.Q.shape[1:])))
        self._forget()
        p.states[:], p.inputs[:-1], sweep = states, inputs, self._sweep
        self.warm = not backward_pass(p, sweep, 0.0, False)[0] and bool(np.isfinite(sweep.G).all())
        if not self.warm:
            return None
        curvatures = sweep.Q[:, n + 1 :, n + 1 : n + 1 + m].copy()
        return LocalExpert(
            sweep.G[:, :, n].copy(), sweep.G[:, :, :n].copy(), curvatures, merit_of(p, p.states, p.inputs)
        )

    def _forget(self) -> None:
        self.problem.states.fill(0)
        self._sweep.G.fill(0)
        self._sweep.sides.fill(0)
        if self._constraints:
            self.problem.table[1:, -1 - self._constraints :] = [0.0] * self._constraints + [FIRST_PENALTY]

    def _set_penalty(self, penalty: float) -> None:
        """Change ρ and keep the multipliers."""
        table = self.problem.table[1:]
        table[:, -1 - self._constraints : -1] *= table[0, -1] / penalty
        table[:, -1] = penalty

    def _optimise(self, x0: ArrayLike, cold: bool) -> Plan:
        p, self.warm = self.problem, False
        start = np.array(checked("x0", x0, p.states.shape[1:]))
        iterations, violation = 0, np.inf
        while True:
            budget = self.max_iterations - iterations
            code, steps, cost = descend(p, self._sweep, start, budget, self.tolerance, cold and not iterations)
            status, iterations = Status(code), iterations + steps
            if not self._constraints or status is Status.DIVERGED:
                violation = np.inf if self._constraints else 0.0
                break
            excess, multipliers = p.terms[1:, 2:], p.table[1:, -1 - self._constraints : -1]
            # The multipliers' change is zero only if the plan is feasible and held by no slack constraint.
            change = np.maximum(excess, -multipliers)
            previous, violation, penalty = violation, max(float(excess.max()), 0.0), p.table[1, -1]
            multipliers += change
            if status is Status.ITERATION_LIMIT or np.abs(change).max() <= self.constraint_tolerance:
                break
            if penalty >= LAST_PENALTY or status is Status.NO_DESCENT:
                status = Status.INFEASIBLE if violation > self.constraint_tolerance else status
                break
            if violation > 0.1 * previous or not steps:
                self._set_penalty(penalty * PENALTY_GROWTH)
        gains = self._sweep.G[:, :, : self._n].copy()
        plan = Plan(p.states.copy(), p.inputs[:-1].copy(), gains, cost, iterations, status, violation)
        self.warm = plan.usable
        return plan
