"""Assemble states from joint messages, which may come in any order, in parts, or without velocities."""

import math
from collections.abc import Sequence

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.robots.jointed import Jointed


class JointStates:
    """Gives a state each time that every joint has been heard anew, so one silent joint makes all stale."""

    def __init__(self, rig: Rig) -> None:
        assert isinstance(rig.robot, Jointed)
        self._names = rig.robot.coordinates
        self._index = {name: i for i, name in enumerate(self._names)}
        self._wraps = rig.robot.wraps.tolist()
        self._state, self._stamps = [0.0] * 2 * len(self._names), [math.nan] * len(self._names)
        self._awaited = set(self._names)

    @property
    def unheard(self) -> list[str]:
        """The joints of which no position has ever come."""
        return [name for name, stamp in zip(self._names, self._stamps, strict=True) if math.isnan(stamp)]

    def merge(
        self, stamp: float, names: Sequence[str], positions: Sequence[float], velocities: Sequence[float]
    ) -> Array | None:
        """Take one message. ros2_control fills a missing interface with NaN; other drivers leave it empty."""
        n = len(self._names)
        for k, (name, position) in enumerate(zip(names, positions, strict=False)):
            i = self._index.get(name)
            if i is None or not math.isfinite(position) or stamp == self._stamps[i]:
                continue
            velocity = velocities[k] if k < len(velocities) else math.nan
            if not math.isfinite(velocity):
                moved, elapsed = position - self._state[i], stamp - self._stamps[i]
                moved = math.remainder(moved, math.tau) if self._wraps[i] else moved
                velocity = moved / elapsed if elapsed > 0 else 0.0
            self._state[i], self._state[n + i], self._stamps[i] = position, velocity, stamp
            self._awaited.discard(name)
        if self._awaited:
            return None
        self._awaited = set(self._names)
        return np.array(self._state)
