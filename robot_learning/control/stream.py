"""Set points for a servo, within the limits of position, speed, acceleration and jerk.

A position that is a tenth of a milliradian off at 500 Hz is a jerk of over 10 000 rad/s³, so no command
that has seen a sensor or a stamp can be sent as it is. The stream is a chain of integrators that is
steered by its jerk. The reference's own speed and acceleration are fed forward, so only the rest is delayed.
"""

import math

import numpy as np
from numba import njit

from robot_learning.arrays import Array
from robot_learning.control.envelope import Envelope
from robot_learning.robots.base import Robot

BANDWIDTH = 150.0
"""Of each of the filter's poles [rad/s]; at most 0.7 a step."""


@njit(cache=True)
def _closing(distance: float, gain: float, acceleration: float, jerk: float) -> float:
    """Return a speed at which a distance can be closed without overshoot."""
    size = abs(distance)
    return math.copysign(
        min(gain * size, 0.8 * math.sqrt(acceleration * size), 0.6 * np.cbrt(jerk * size**2)), distance
    )


@njit(cache=True)
def _easing(shortfall: float, gain: float, jerk: float) -> float:
    """Return an acceleration at which a speed can be reached without overshoot."""
    return math.copysign(min(gain * abs(shortfall), math.sqrt(jerk * abs(shortfall))), shortfall)


@njit(cache=True)
def _advance(motion: Array, target: Array, gains: Array, bounds: Array, dt: float) -> Array:
    """Move rows of [position, speed, acceleration] a step towards the target's; return what the limits held back."""
    withheld = np.zeros(motion.shape[1])
    for i in range(len(withheld)):
        (p, v, a), (lower, upper, speed, most, jerk) = motion[:, i], bounds[:, i]
        coasting = v + a * dt
        place = p + coasting * dt
        wanted = target[1, i] + _closing(target[0, i] - place, gains[0], most, jerk)
        wish = target[2, i] + _easing(wanted - coasting, gains[1], jerk)
        # A joint that is still speeding up goes on for a while before it can brake.
        place += 2 * abs(a) / jerk * (coasting + a * abs(a) / (2 * jerk)) * (a * coasting > 0)
        slowest = min(max(-speed, _closing(lower - place, gains[3], most, jerk)), 0.0)
        fastest = max(min(speed, _closing(upper - place, gains[3], most, jerk)), 0.0)
        allowed = min(
            max(wish, _easing(slowest - coasting, gains[1], jerk)), _easing(fastest - coasting, gains[1], jerk)
        )
        allowed = min(max(allowed, -most), most)
        withheld[i] = (wish - allowed) * gains[2] * dt**2
        a += dt * min(max(gains[2] * (allowed - a), -jerk), jerk)
        motion[0, i], motion[1, i], motion[2, i] = p + (v + a * dt) * dt, v + a * dt, a
    return withheld


class Stream:
    """`motion` has the set point's position, speed and acceleration, as backward differences."""

    def __init__(self, robot: Robot, dt: float) -> None:
        n, envelope, limits = robot.pose_size, Envelope(robot, dt), robot.limits
        ends = envelope.lower[:n].clip(-1e9), envelope.upper[:n].clip(max=1e9), envelope.upper[n:].clip(max=1e9)
        self._bounds, self._dt = np.array(np.broadcast_arrays(*ends, limits.acceleration, limits.jerk)), dt
        kept = math.exp(-min(BANDWIDTH * dt, 0.7))
        lost = 1 - kept
        # Three poles at `kept` for a position, and two for a speed; last, the gain at which a limit is approached.
        self._to_position = np.array([lost / (3 * kept), lost / kept, 3 * kept**2 * lost, 10 * dt]) / dt
        self._to_speed = np.array([0, lost / (2 * kept), 2 * kept * lost, 10 * dt]) / dt
        self.motion = np.zeros((3, n))
        self.follow(self.motion.copy(), True, 1)  # Compiles.

    def follow(self, target: Array, by_position: bool, steps: int) -> Array:
        """Take `steps` steps, the last towards `target`; return the speed that the limits held back in it."""
        gains, withheld = self._to_position if by_position else self._to_speed, np.zeros(0)
        for before in range(steps - 1, -1, -1):
            earlier = target
            if before:
                t = -before * self._dt
                earlier = np.array([[1, t, t * (t + self._dt) / 2], [0, 1, t], [0, 0, 1]]) @ target
            withheld = _advance(self.motion, earlier, gains, self._bounds, self._dt)
        return withheld
