"""The rates from which the robot can still stop inside its limits."""

import numpy as np
from numba import njit

from robot_learning.arrays import Array
from robot_learning.robots.base import Robot

SPEED_SHARE = 0.95
CATCHING_UP = 0.15
"""On an unlearned model a joint may outrun its reference by this share of its limit, as when it has come unstuck."""
POSITION_MARGIN = 0.005
"""As a share of the range."""
APPROACH_RATE, CORRECTION_RATE = 10.0, 60.0
"""How fast the distance to a position limit, and to a rate's bound, may decay [1/s]."""


@njit(cache=True)
def _excess(
    joints: np.ndarray, lower: Array, upper: Array, braking: Array, share: float, x: Array, following: Array, aim: Array
) -> Array:
    excess, pose = np.zeros(len(braking)), len(x) - len(braking)
    for joint in joints:
        i = int(joint)
        below, above = max(following[i] - lower[i], 0.0), max(upper[i] - following[i], 0.0)
        least = max(lower[pose + i], -np.sqrt(braking[i] * below), -APPROACH_RATE * below)
        most = min(upper[pose + i], np.sqrt(braking[i] * above), APPROACH_RATE * above)
        if len(aim):
            fastest = abs(aim[pose + i]) + CATCHING_UP * upper[pose + i]
            least, most = max(least, -fastest), min(most, fastest)
        now, then = x[pose + i], following[pose + i]
        excess[i] = then - min(max(then, now + share * (least - now)), now + share * (most - now))
    return excess


@njit(cache=True)
def toward(start: Array, goal: Array, centre: Array, radius: Array) -> Array:
    """Go from `start` straight towards `goal`, as far as the box |u − centre| ≤ radius allows.

    Clipping each entry alone would turn the command, and through the mass matrix kick the light joints.
    """
    share, result = 1.0, goal.copy()
    for i in range(len(goal)):
        if abs(goal[i] - centre[i]) > radius[i] >= abs(start[i] - centre[i]):
            share = min(share, (centre[i] + np.sign(goal[i] - centre[i]) * radius[i] - start[i]) / (goal[i] - start[i]))
    for i in range(len(goal)):
        if share < 1:
            result[i] = start[i] + share * (goal[i] - start[i])
        if abs(result[i] - centre[i]) > radius[i]:
            result[i] = centre[i] + np.sign(result[i] - centre[i]) * radius[i]
    return result


@njit(cache=True)
def saturate(feedforward: Array, feedback: Array, limit: Array) -> Array:
    """Return each row's sum, with the feedback scaled down to what the effort limit leaves."""
    commands, zero = feedforward + feedback, np.zeros(len(limit))
    for k in range(len(commands)):
        commands[k] = toward(feedforward[k], commands[k], zero, limit)
    return commands


class Envelope:
    """The limits less a margin, approached with half the braking that the robot has."""

    def __init__(self, robot: Robot, dt: float) -> None:
        limits, pose = robot.limits, robot.pose_size
        span = limits.upper - limits.lower
        share = np.repeat([POSITION_MARGIN, (1 - SPEED_SHARE) / 2], [pose, robot.rate_size])
        margin = share * np.where(np.isfinite(span), span, 0)
        self.lower, self.upper = limits.lower + margin, limits.upper - margin
        joints = np.array(robot.direct, int)
        self._constants = joints, self.lower, self.upper, limits.acceleration, min(CORRECTION_RATE * dt, 0.5)
        self.excess(robot.home, robot.home)  # Compiles.

    def excess(self, state: Array, following: Array, desired: Array | None = None) -> Array:
        """Return the part of the next state's rates that is too much, for joints with a motor; zero if all is well.

        With `desired`, so is what is much faster than that.
        """
        return _excess(*self._constants, state, following, state[:0] if desired is None else desired)
