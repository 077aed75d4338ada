"""Measurements to an estimate: the disturbance, and the state once the commands on their way have acted.

The model predicts each measurement, and constant gains correct the pose, the rates and a
disturbance force by the difference.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from robot_learning.arrays import Array
from robot_learning.config.schema import MAX_DELAY
from robot_learning.control.features import Features
from robot_learning.control.inertia import new_memory, update_inertia
from robot_learning.control.quick import largest
from robot_learning.control.rig import Rig
from robot_learning.kernels.kernel import BoundKernel
from robot_learning.kernels.machine import run
from robot_learning.records.messages import Estimate
from robot_learning.records.version import Version
from robot_learning.robots.delay import mean_command

LONGEST_GAP = 3.5
"""Control periods between measurements beyond which nothing is learned from their difference."""
SWING = 0.7
"""On the way to a goal, the disturbance is learned only below about this speed [rad/s, or m/s]."""
Span = tuple[float, float]


@njit(cache=True)
def _predict(
    step: int, weights: Array, stamps: Array, sent: Array, x: Array, d: Array, end: float, span: float, steps: int
) -> Array:
    """Return `x` moved on by the commands sent in the `span` seconds before `end`. Rows of `sent` are [u, sliding]."""
    dt, nv = span / max(steps, 1), len(d) // 2
    x, following, mean, context = x.copy(), x.copy(), np.empty(sent.shape[1]), np.empty(3 * nv)
    timing = np.array([dt, 0.5, 0.0])
    for k in range(steps):
        mean_command(stamps, sent, end - span + k * dt, end - span + (k + 1) * dt, mean)
        for i in range(3 * nv):
            context[i] = d[i] if i < 2 * nv else mean[i - 3 * nv]
        run(step, 1, (x, mean, context, timing, weights, following))
        x, following = following, x
    return x


class _Filter(NamedTuple):
    """The code and the constants of one version's estimator."""

    step: int
    difference: int
    correct: int
    balance: int
    weights: Array
    rate_lag: Array
    gains: Array
    timing: Array
    scales: Array
    tracked: np.ndarray
    tube: float
    delay: float
    swings: bool


@njit(cache=True)
def _correct(
    f: _Filter, stamps: Array, sent: Array, before: Array, measured: Array, d: Array, memory: Array, span: Span
) -> tuple[Array, Array, Array, bool]:
    """Return the state expected after `span`, the estimate there, the disturbance, and whether the pose has leapt."""
    nv, gap, dt = len(d) // 2, span[1] - span[0], f.timing[0]
    expected, surprise = (
        _predict(f.step, f.weights, stamps, sent, before, d, span[1] - f.delay, gap, 1),
        np.zeros(2 * nv),
    )
    run(f.difference, 1, (measured, expected, surprise))
    if largest(surprise, f.tracked) > f.tube:
        return expected, measured, d, True
    state, force, d = np.zeros(len(measured)), np.zeros(nv), d.copy()
    run(f.correct, 1, (expected, measured, d, f.rate_lag, f.gains, f.timing, f.weights, state, force))
    pace = 0.0  # In a swing, what the model misses now says little of what it will miss next.
    for i in range(nv * f.swings):
        pace += (state[i - nv] / SWING) ** 2
    for i in range(nv):
        d[i] += force[i] * (min(dt / gap, 1.0) / (1 + pace**2))
    applied, r, a = np.empty(sent.shape[1]), np.zeros(nv), np.zeros(nv)
    mean_command(stamps, sent, span[0] - f.delay, span[1] - f.delay, applied)
    run(f.balance, 1, (before, state, applied, np.array([gap]), f.weights, r, a))
    update_inertia(d[nv:], memory, r, a, gap, f.scales)
    return expected, state, d, False


class Perception:
    """Call `update` with each measurement and `record` with each command sent."""

    def __init__(self, rig: Rig, version: Version) -> None:
        robot, self._rig = rig.robot, rig
        self._needed = math.ceil(2 * MAX_DELAY / rig.dt + LONGEST_GAP) + 4
        self._stamps = np.zeros(8 * self._needed)
        self._sent = np.zeros((8 * self._needed, robot.input_size + robot.rate_size))
        self.features = Features(rig)
        self._forget()
        self.adopt(version)
        # A rehearsal, so that nothing compiles once the robot is moving.
        self.record(-1.0, np.zeros(robot.input_size), np.zeros(robot.rate_size))
        for stamp in (0.0, rig.dt):
            self.update(stamp, robot.home.copy())
        self._forget()

    def _forget(self) -> None:
        self._count, self._stamp, self._state = 0, -np.inf, self._rig.robot.home
        self.reset()

    def reset(self, disturbance: Array | None = None) -> None:
        """Drop what the observer has found, for this disturbance or none."""
        self._disturbance = self._rig.calm if disturbance is None else disturbance
        self._memory = new_memory(self._rig.robot.rate_size)

    def adopt(self, version: Version) -> None:
        """Switch models. What the new one explains leaves the disturbance, so it is not counted twice."""
        rig, nv = self._rig, self._rig.robot.rate_size
        balance = rig.dynamics.balance.bind((model := rig.model(version)).weights)
        if self._count:
            now = self._state, self._state, self._sent[self._count - 1], rig.dt
            force = self._disturbance[:nv] + balance(*now)[0] - self._balance(*now)[0]
            self._disturbance, self._memory = np.concatenate([force, np.zeros(nv)]), new_memory(nv)
        self.weights, self.version = model.weights, version
        dynamics, robot = rig.dynamics, rig.robot
        self._filter = _Filter(
            step=dynamics.narrow_step.address,
            difference=dynamics.difference.address,
            correct=dynamics.correct.address,
            balance=dynamics.balance.address,
            weights=model.weights,
            rate_lag=np.array([version.rate_lag], float),
            gains=version.control["estimator_gains"].astype(float).ravel(),
            timing=rig.timing,
            scales=np.array(np.broadcast_arrays(robot.limits.acceleration, robot.hidden_inertia), float),
            tracked=np.array(robot.tracked, np.int64),
            tube=float(rig.config.control.tube),
            # The state is at the time of the measured rates, so the commands are that much further ahead.
            delay=float(version.delay + version.rate_lag),
            swings=rig.goal is not None,
        )
        self._balance: BoundKernel = balance

    def _start(self, state: Array) -> Array:
        """Return the lagging inputs before any command: a recorded state's own, or else those of rest."""
        robot = self._rig.robot
        return (state if len(state) == robot.state_size else robot.home)[robot.measured_size :]

    @property
    def state(self) -> Array:
        """The estimate at the time of the last measurement."""
        return self._state

    def record(self, stamp: float, command: Array, sliding: Array) -> None:
        """Note the command that was sent in answer to the measurement of `stamp`."""
        if self._count and stamp <= self._stamps[self._count - 1]:
            self._count = 0
        if self._count == len(self._stamps):
            self._count = kept = self._needed
            self._stamps[:kept], self._sent[:kept] = self._stamps[-kept:], self._sent[-kept:]
        self._stamps[self._count] = stamp
        self._sent[self._count, : len(command)], self._sent[self._count, len(command) :] = command, sliding
        self._count += 1

    def acting(self, begin: float, end: float) -> Array | None:
        """Return the mean [u, sliding] that acted between two stamps; None if ours had not begun to."""
        delay, mean = self._filter.delay, np.empty(self._sent.shape[1])
        if not self._count or begin - delay < self._stamps[0]:
            return None
        mean_command(self._stamps[: self._count], self._sent[: self._count], begin - delay, end - delay, mean)
        return mean

    def update(self, stamp: float, state: Array) -> Estimate:
        """Return the estimate for a measured state."""
        rig, gap = self._rig, (stamp := float(stamp)) - self._stamp
        self.jumped = False
        """Whether the pose has leapt by more than the tube, as when a localiser corrects itself."""
        lagged = self._sent[self._count - 1, : rig.robot.input_size] if self._count else self._start(state)
        self.expected = state = np.ascontiguousarray(rig.completed(state, lagged), float)
        """What the model had predicted of the measurement, where it could."""
        own, predicted = self._filter, state
        if self._count:
            history = self._stamps[: self._count], self._sent[: self._count]
            # Until the first command acts, brakes or another controller hold the robot.
            if 0.25 < gap / rig.dt <= LONGEST_GAP and self._stamp - own.delay >= self._stamps[0]:
                self.expected, state, self._disturbance, self.jumped = _correct(
                    own, *history, self._state, state, self._disturbance, self._memory, (self._stamp, stamp)
                )
            steps = math.ceil(own.delay / rig.dt - 0.25) or int(own.delay > 1e-5)
            predicted = _predict(own.step, own.weights, *history, state, self._disturbance, stamp, own.delay, steps)
        self._stamp, self._state = stamp, state
        return Estimate(stamp, self.version.number, predicted, self._disturbance, self.features.at(stamp))
