"""Notice that our commands are not what moves the robot: the driver ignores them, or a multiplexer overrides."""

import math
from collections import deque

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig

STILL, STILL_TIME = 0.1, 0.25
"""The robot is still if it has kept within this share of the tube for this long [s]."""
MEMORY = 0.5
"""A disturbance estimate of this age [s], or up to twice it, is from before a stall."""
FULL_SPEED = 99.0
"""Below this speed scaling [%] the robot no longer answers as its model does."""
MULTIPLEXER_TIME = 0.2
"""Our own command comes back within this time [s], and another's stays in force for as long."""


class StallMonitor:
    """A protective stop, a brake or an inactive controller shows as a robot that stays still against the feedback."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._difference, self._tube = rig, rig.dynamics.difference.bind(), rig.config.control.tube
        self._anchor, self._since, self._noted = rig.robot.home, -math.inf, -math.inf
        self._settled: Array | None = None
        self._earlier = deque([rig.calm] * 2, maxlen=2)

    @property
    def earlier(self) -> Array:
        """The disturbance of a little while ago."""
        return self._earlier[0]

    def _distance(self, state: Array, other: Array) -> float:
        return self._rig.worst(self._difference(state, other)[0])

    def moved(self, stamp: float, state: Array) -> bool:
        """Return whether the robot has left the place where it was last seen to be."""
        if self._distance(state, self._anchor) <= STILL * self._tube and stamp >= self._since:
            return False
        self._anchor, self._since, self._settled = state, stamp, None
        return True

    def stalled(self, stamp: float, state: Array, desired: Array, disturbance: Array) -> Array | None:
        """Return the disturbance to go back to, if the robot is still while far off or while the observer winds up."""
        if not 0 <= stamp - self._noted < MEMORY:
            self._noted = stamp
            self._earlier.append(disturbance)
        if stamp - self._since < STILL_TIME:
            return None
        if self._distance(state, desired) > self._tube:
            return self.earlier
        self._settled = disturbance if self._settled is None else self._settled
        wound = np.abs(disturbance - self._settled)[: len(self._rig.robot.coordinates)] > self._rig.robot.largest_load
        return self._settled if wound.any() else None

    def rebase(self) -> None:
        """Forget the disturbances, which were those of another model."""
        self._settled = None
        self._earlier.extend([self._rig.calm] * 2)


class Multiplexer:
    """Tells another's commands from ours, in what a multiplexer downstream passes on."""

    def __init__(self, rig: Rig) -> None:
        self._ours: deque[Array] = deque(maxlen=math.ceil(MULTIPLEXER_TIME / rig.dt))
        self._theirs: Array | None = None
        self._until = -math.inf

    def record(self, command: Array) -> None:
        """Note what we sent."""
        self._ours.append(command)

    def hear(self, stamp: float, applied: Array) -> None:
        """Take what was passed on. Some messages carry only single precision."""
        ours = not self._ours or np.isclose(np.array(self._ours), applied, 1e-5, 1e-6).all(axis=1).any()
        self._theirs, self._until = None if ours else applied, stamp + MULTIPLEXER_TIME

    def override(self, stamp: float) -> Array | None:
        """Return the command that is in force, if it is not ours."""
        return self._theirs if self._until - 2 * MULTIPLEXER_TIME < stamp <= self._until else None
