"""Every kernel that follows from a robot's equations of motion. Each compiles on first use.

A step of length dt drifts the pose for `centre`·dt, applies the acceleration found there, and
drifts for the rest. `centre` 0 is semi-implicit Euler. `centre` ½ is leapfrog, which control
uses: at 200 Hz and 1 rad/s, Euler's half-step lead alone would be 2.5 mrad of error.

Arguments of the kernels:
    disturbance: [force, added inertia], one of each for every equation.
    context: [disturbance, sliding]. Control takes `sliding`, the signs of the rates, from the
        reference, which keeps Coulomb friction out of the derivatives.
    timing: [dt, centre, free]. With `free` 1, friction follows the state's own rates instead.
    weights: The vector that `robot.parameters` lays out.
"""

from functools import cached_property

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.kernels import machine
from robot_learning.kernels.kernel import Kernel
from robot_learning.kernels.riccati import padded
from robot_learning.robots.base import RESIDUAL_SLOTS, Robot, Timing

NARROW = 2


def control_timing(dt: float) -> Array:
    """Return the `timing` of the estimator, the expert and the filter."""
    return np.array([dt, 0.5, 0.0])


def free_timing(dt: float) -> Array:
    """Return the `timing` of a model on its own, with no reference."""
    return np.array([dt, 0.0, 1.0])


def _solve(matrix: ca.SX, right: ca.SX, symmetric: bool = True) -> ca.SX:
    """Solve by elimination without pivoting. Of a symmetric matrix it reads only the lower triangle."""
    n = matrix.size1()
    entries = [[ca.densify(matrix[i, j]) for j in range(n)] for i in range(n)]
    rows, inverses = [ca.densify(right[i, :]) for i in range(n)], []
    for k in range(n):
        inverses.append(1 / entries[k][k])
        for j in range(k + 1, n) if symmetric else ():
            entries[k][j] = entries[j][k]
        for i in range(k + 1, n):
            factor = entries[i][k] * inverses[k]
            rows[i] -= factor * rows[k]
            for j in range(k + 1, i + 1 if symmetric else n):
                entries[i][j] -= factor * entries[k][j]
            entries[i][k] = factor
    for k in reversed(range(n)):
        rows[k] *= inverses[k]
        for i in range(k + 1, n):
            rows[k] -= (entries[i][k] if symmetric else entries[k][i] * inverses[k]) * rows[i]
    return ca.vertcat(*rows)


def _at(expressions: list[ca.SX], symbols: list[ca.SX], values: list[ca.SX]) -> list[ca.SX]:
    return list(ca.substitute(expressions, symbols, [ca.SX(value) for value in values]))


def tangent_jacobian(robot: Robot, expression: ca.SX, x: ca.SX) -> ca.SX:
    """Return the derivative of `expression` with respect to e in x ⊕ e, at e = 0."""
    e = ca.SX.sym("e", robot.error_size)
    (chart,) = _at([ca.jacobian(robot.retract(x, e), e)], [e], [ca.SX.zeros(e.shape)])
    # With fewer equations than states, reverse mode is the shorter tape.
    return ca.jacobian(expression, x, {"allow_forward": expression.numel() >= x.numel()}) @ chart


class Dynamics:
    """The compiled equations of one robot.

    With `frozen`, the nominal weights, no context and `free_timing` are built in, and only dt is
    read from the arguments: about half the arithmetic, for a model that is never refitted.
    """

    def __init__(self, robot: Robot, frozen: bool = False, lanes: int | None = None) -> None:
        self.robot, self.lanes = robot, lanes or machine.host_lanes()
        nv = robot.rate_size
        self.context_size = 3 * nv
        self._x, self._y = ca.SX.sym("x", robot.state_size), ca.SX.sym("y", robot.state_size)
        self._u, self._a = ca.SX.sym("u", robot.input_size), ca.SX.sym("a", nv)
        self._context = ca.SX.sym("context", self.context_size)
        self._shared = [ca.SX.sym("timing", 3), ca.SX.sym("weights", robot.parameters.size)]
        self._dt, centre, free = ca.vertsplit(self._shared[0])
        weights, context = self._shared[1], self._context
        if frozen:
            weights, context, centre, free = ca.SX(robot.parameters.nominal), ca.SX.zeros(3 * nv), 0, 1
        self._lead = self._dt * centre
        self._p = robot.parameters.split(weights)
        force, self._added, sliding = ca.vertsplit(context, nv)
        sliding += free * robot.sliding(self._x, self._p, self._dt)
        timing, n = Timing(self._dt, self._lead), len(robot.coordinates)
        imbalance = robot.imbalance(self._x, self._a, self._u, sliding, self._p, timing)
        imbalance += self._added[:n] * self._a[:n] - force[:n] - (0 if frozen else self._residual())
        if robot.lags:  # By the trapezoidal rule, which is stable at any lag.
            lagging = (self._p["lag"] + self._dt / 2) * self._a[n:] + self._x[robot.measured_size :] - self._u
            imbalance = ca.vertcat(imbalance, lagging)
        self._imbalance, self._formula = imbalance, robot.mass_matrix(self._x, self._p, timing)
        self._middle = robot.drift(self._x, self._lead)

    def _residual(self) -> ca.SX:
        """Return the learned force: for each equation, a bias and waves in the residual inputs."""
        z = self.robot.residual_inputs(self._x, self._p)
        phase = ca.reshape(self._p["residual_frequency"], z.numel(), -1).T @ z
        amplitude = self._p["residual_amplitude"]
        waves = amplitude[::2] * ca.sin(phase) + amplitude[1::2] * ca.cos(phase)
        return self._p["residual_bias"] + ca.sum1(ca.reshape(waves, RESIDUAL_SLOTS, -1)).T

    @cached_property
    def _mass(self) -> ca.SX:
        return ca.jacobian(self._imbalance, self._a) if self._formula is None else self._formula + ca.diag(self._added)

    def _over_mass(self, force: ca.SX) -> ca.SX:
        return _solve(self._mass, force, symmetric=self._formula is not None)

    @cached_property
    def _acceleration(self) -> ca.SX:
        """The acceleration as a function of the state at the centre of the step."""
        (force,) = _at([-self._imbalance], [self._a], [ca.SX.zeros(self._a.shape)])
        return self._over_mass(force)

    @cached_property
    def _finish(self) -> ca.SX:
        """The next state as a function of the state at the centre and the acceleration."""
        kicked = self.robot.retract(self._x, ca.vertcat(ca.SX.zeros(len(self.robot.coordinates)), self._dt * self._a))
        return self.robot.drift(kicked, self._dt - self._lead)

    def _between(self, x: ca.SX, y: ca.SX, dt: ca.SX) -> tuple[ca.SX, ca.SX]:
        """Return the mean acceleration and the mean sign of the rates from x to y."""
        robot, pose = self.robot, self.robot.pose_size
        middle, before, after = robot.drift(x, dt / 2), x[pose:], y[pose:]
        change = robot.difference(ca.vertcat(middle[:pose], after), middle)[len(robot.coordinates) :]
        still = 0.02 if robot.objective else 1e-4  # A governor's reference is never quite at rest.
        return change / dt, (before + after) / (ca.fabs(before) + ca.fabs(after) + still)

    def _chart(self, state: ca.SX) -> ca.SX:
        """Return the derivative of y ⊖ `state` with respect to y, at y = `state`."""
        slope = ca.jacobian(self.robot.difference(self._y, self._x), self._y)
        return _at([slope], [self._y, self._x], [state, state])[0]

    def _step(self, lanes: int) -> Kernel:
        following = _at(_at([self._finish], [self._a], [self._acceleration]), [self._x], [self._middle])
        return Kernel([self._x, self._u, self._context], self._shared, following, lanes)

    @cached_property
    def step(self) -> Kernel:
        """(x, u, context; timing, weights) → the next state."""
        return self._step(self.lanes)

    @cached_property
    def narrow_step(self) -> Kernel:
        """`step` for one row at a time, which it does a sixth sooner."""
        return self._step(NARROW)

    @cached_property
    def linearize(self) -> Kernel:
        """(x, u, context; timing, weights) → [A 0 B; 0 1 0], padded as the Riccati step takes it.

        The acceleration's derivatives are −M⁻¹·∂imbalance, less than half the work of
        differentiating the solve.
        """
        robot, x, n, m = self.robot, self._x, self.robot.error_size, self.robot.input_size
        slopes = ca.horzcat(tangent_jacobian(robot, self._imbalance, x), ca.jacobian(self._imbalance, self._u))
        chart = self._chart(self._finish)
        direct = ca.horzcat(chart @ tangent_jacobian(robot, self._finish, x), ca.SX(n, m))
        centred = direct - chart @ ca.jacobian(self._finish, self._a) @ self._over_mass(slopes)
        (centred,) = _at(_at([centred], [self._a], [self._acceleration]), [x], [self._middle])
        F = ca.SX(n + 1, padded(n + 1 + m, self.lanes))
        F[:n, :n] = centred[:, :n] @ (self._chart(self._middle) @ tangent_jacobian(robot, self._middle, x))
        F[:n, n + 1 : n + 1 + m] = centred[:, n:]
        F[n, n] = 1
        return Kernel([x, self._u, self._context], self._shared, [F], self.lanes)

    @cached_property
    def difference(self) -> Kernel:
        """(x, y) → x ⊖ y."""
        return Kernel([self._x, self._y], [], [self.robot.difference(self._x, self._y)], self.lanes)

    @cached_property
    def drift(self) -> Kernel:
        """(x, duration) → x with its pose moved at its rates."""
        duration = ca.SX.sym("duration")
        return Kernel([self._x, duration], [], [self.robot.drift(self._x, duration)], self.lanes)

    @cached_property
    def correct(self) -> Kernel:
        """(predicted, measured, disturbance; lag, gains, timing, weights) → the estimate, and the change of the force.

        The measured pose is first taken back by `lag`, to the time of the rates. `gains` is
        (3, 2, rate_size): onto the pose, the rate and the acceleration, from the innovations of
        the pose and the rate.
        """
        robot, n, nv = self.robot, len(self.robot.coordinates), self.robot.rate_size
        lag, gains = ca.SX.sym("lag"), ca.SX.sym("gains", 6 * nv)
        innovation, g = robot.difference(robot.drift(self._y, -lag), self._x), ca.vertsplit(gains, nv)
        of_pose, of_rates = ca.vertcat(innovation[:n], ca.SX.zeros(nv - n)), innovation[n:]
        pose, rates, acceleration = (g[2 * i] * of_pose + g[2 * i + 1] * of_rates for i in range(3))
        (force,) = _at([self._mass @ acceleration], [self._u], [ca.SX.zeros(self._u.shape)])
        outputs = [robot.retract(self._x, ca.vertcat(pose[:n], rates)), force]
        outputs = _at(outputs, [self._context[2 * nv :]], [ca.SX.zeros(nv)])
        return Kernel([self._x, self._y, self._context[: 2 * nv]], [lag, gains, *self._shared], outputs, self.lanes)

    @cached_property
    def retract(self) -> Kernel:
        """(x, e) → x ⊕ e."""
        e = ca.SX.sym("e", self.robot.error_size)
        return Kernel([self._x, e], [], [self.robot.retract(self._x, e)], self.lanes)

    @cached_property
    def feedforward(self) -> Kernel:
        """(x, reference, next reference, disturbance; timing, weights) → what tracking needs.

        That is: the input that follows the reference, the context, x ⊖ reference, the reference's
        features, the input per unit of acceleration, and the acceleration per unit of input.
        """
        robot, x, y = self.robot, self._x, self._y
        state, disturbance = ca.SX.sym("state", robot.state_size), ca.SX.sym("d", 2 * robot.rate_size)
        acceleration, sliding = self._between(x, y, self._dt)
        context = ca.vertcat(disturbance, sliding)
        supply = -ca.jacobian(self._imbalance, self._u)
        demands = _solve(supply.T @ supply, supply.T @ ca.horzcat(self._imbalance, self._mass))
        demands, response = _at(
            [demands, self._over_mass(supply)],
            [x, self._a, self._u, self._context],
            [self._middle, acceleration, ca.SX.zeros(self._u.shape), context],
        )
        outputs = [demands[:, 0], context, robot.difference(state, x), robot.features(x), demands[:, 1:], response]
        return Kernel([state, x, y, disturbance], self._shared, outputs, self.lanes, matrices=(4, 5))

    def _measured(self, expressions: list[ca.SX], dt: ca.SX, sliding: ca.SX | None = None) -> list[ca.SX]:
        """Return the expressions on the leapfrog step of `dt` from x to y, with no disturbance."""
        acceleration, own = self._between(self._x, self._y, dt)
        context = ca.vertcat(ca.SX.zeros(2 * self.robot.rate_size), own if sliding is None else sliding)
        values = [self.robot.drift(self._x, dt / 2), acceleration, context, ca.vertcat(dt, 0.5, 0)]
        return _at(expressions, [self._x, self._a, self._context, self._shared[0]], values)

    @cached_property
    def balance(self) -> Kernel:
        """(x, next state, [u, sliding], dt; weights) → the imbalance and the acceleration of that step."""
        dt, sliding = ca.SX.sym("dt"), ca.SX.sym("sliding", self.robot.rate_size)
        outputs = self._measured([self._imbalance, self._a], dt, sliding)
        return Kernel([self._x, self._y, ca.vertcat(self._u, sliding), dt], self._shared[1:], outputs, self.lanes)

    @cached_property
    def regression(self) -> tuple[Kernel, tuple[list[int], list[int]]]:
        """(x, next state, u, dt; weights) → the equations' error, nonzero slopes, doubt and inputs.

        Also returns the equation and the weight of each slope.
        """
        robot, dt = self.robot, ca.SX.sym("dt")
        error = robot.fit_scale(self._p) * self._imbalance[: len(robot.coordinates)]
        fitted = self._shared[1][: robot.parameters.slices["residual_frequency"].start]
        slopes = ca.sparsify(ca.jacobian(error, fitted))
        inputs = robot.residual_inputs(self._x, self._p)
        outputs = self._measured([error, ca.vertcat(*slopes.nonzeros()), robot.doubt(self._x), inputs], dt)
        kernel = Kernel([self._x, self._y, self._u, dt], self._shared[1:], outputs, self.lanes)
        return kernel, slopes.sparsity().get_triplet()
