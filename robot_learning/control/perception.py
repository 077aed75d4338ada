"""Measurements to an estimate past the delay, with a disturbance observer.

    d ← d + γ·M·(v − v_predicted)/dt

The state is then rolled forward through the commands that are on their way to the motors.
"""

import math

import numpy as np
from numba import njit

from robot_learning.arrays import Array
from robot_learning.config.schema import MAX_DELAY
from robot_learning.control.rig import Rig
from robot_learning.kernels.machine import run
from robot_learning.records.messages import Estimate
from robot_learning.records.version import Version
from robot_learning.robots.delay import mean_command

LONGEST_GAP = 3.5
"""Control periods between measurements beyond which nothing is learned from their difference."""


@njit(cache=True)
def _predict(
    step: int, weights: Array, stamps: Array, sent: Array, x: Array, d: Array, begin: float, end: float, steps: int
) -> Array:
    """Return `x` moved on by the commands sent from `begin` to `end`. Rows of `sent` are [u, sliding]."""
    nv, dt = len(d), (end - begin) / max(steps, 1)
    x, following, mean, context = x.copy(), x.copy(), np.empty(sent.shape[1]), np.empty(2 * nv)
    timing = np.array([dt, 0.5, 0.0])
    for k in range(steps):
        mean_command(stamps, sent, begin + k * dt, begin + (k + 1) * dt, mean)
        for i in range(nv):
            context[i], context[nv + i] = d[i], mean[len(mean) - nv + i]
        run(step, 1, (x, mean, context, timing, weights, following))
        x, following = following, x
    return x


class Perception:
    """Call `update` with each measurement and `record` with each command sent."""

    def __init__(self, rig: Rig, version: Version) -> None:
        robot = rig.robot
        self._rig, self._model = rig, rig.model(version)
        self._memory = math.ceil(MAX_DELAY / rig.dt + LONGEST_GAP) + 4
        self._stamps = np.zeros(8 * self._memory)
        self._sent = np.zeros((8 * self._memory, robot.input_size + robot.rate_size))
        self._count = 0
        self._stamp, self._state = -np.inf, robot.home
        self._disturbance = np.zeros(robot.rate_size)
        self.adopt(version)
        _predict(rig.dynamics.step.address, self._model.weights, self._stamps, self._sent, robot.home, self._disturbance, 0.0, 0.0, 0)

    def adopt(self, version: Version) -> None:
        """Switch models. What the new one explains leaves the disturbance, so it is not counted twice."""
        rig, old = self._rig, self._model
        self._model, self._version = rig.model(version), version
        self._balance = rig.dynamics.balance.bind(rig.timing, self._model.weights)
        if self._count:
            command, sliding = np.split(self._sent[self._count - 1], [rig.robot.input_size])
            now = self._state, np.zeros_like(sliding), command, np.concatenate([self._disturbance, sliding])
            before = rig.dynamics.balance(*now, rig.timing, old.weights)[0]
            self._disturbance = self._disturbance + self._balance(*now)[0] - before

    def record(self, stamp: float, command: Array, sliding: Array) -> None:
        """Note the command that was sent in answer to the measurement of `stamp`."""
        if self._count and stamp <= self._stamps[self._count - 1]:
            self._count = 0
        if self._count == len(self._stamps):
            self._count = self._memory
            self._stamps[: self._count], self._sent[: self._count] = self._stamps[-self._count :], self._sent[-self._count :]
        self._stamps[self._count] = stamp
        self._sent[self._count, : len(command)], self._sent[self._count, len(command) :] = command, sliding
        self._count += 1

    def update(self, stamp: float, state: Array) -> Estimate:
        """Return the estimate for a measured state."""
        rig, delay, predicted = self._rig, self._model.delay, state
        if self._count:
            history = rig.dynamics.step.address, self._model.weights, self._stamps[: self._count], self._sent[: self._count]
            gap, pose = stamp - self._stamp, rig.robot.pose_size
            # Until the first command acts, brakes or another controller hold the robot.
            if 0.1 < gap / rig.dt <= LONGEST_GAP and self._stamp - delay >= self._stamps[0]:
                expected = _predict(*history, self._state, self._disturbance, self._stamp - delay, stamp - delay, 1)
                _, force = self._balance(state, (state[pose:] - expected[pose:]) / max(gap, rig.dt))
                self._disturbance = self._disturbance + self._version.observer_gain * force
            steps = math.ceil(delay / rig.dt - 0.1) or int(delay > 1e-5)
            predicted = _predict(*history, state, self._disturbance, stamp - delay, stamp, steps)
        self._stamp, self._state = stamp, state
        return Estimate(stamp, self._version.number, predicted, self._disturbance)
