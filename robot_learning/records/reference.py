"""A motion to follow."""

from typing import NamedTuple

import numpy as np
from numba import njit

from robot_learning.arrays import Array


@njit(cache=True)
def _interpolate(states: Array, position: float, count: int) -> Array:
    rows, last = np.empty((count, states.shape[1])), len(states) - 1
    for k in range(count):
        place = min(max(position + k, 0.0), last)
        i = int(place)
        for j in range(states.shape[1]):
            rows[k, j] = states[i, j] + (place - i) * (states[min(i + 1, last), j] - states[i, j])
    return rows


class Reference(NamedTuple):
    """States every `dt` from the time `start`, without wrapping. Its ends hold before and after it."""

    states: Array
    dt: float
    start: float = 0.0

    @property
    def duration(self) -> float:
        return (len(self.states) - 1) * self.dt

    def sample(self, time: float, count: int) -> Array:
        """Return `count` states, `dt` apart, from `time` on."""
        return _interpolate(self.states, (time - self.start) / self.dt, count)


class Waypoints(NamedTuple):
    """A motion as a user sends it: rows of named joints, or with no names a vehicle's x, y, z and yaw."""

    names: list[str]
    times: Array
    """From now [s]."""
    poses: Array
    velocities: Array | None = None
