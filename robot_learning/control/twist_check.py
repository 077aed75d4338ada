"""Tell from a vehicle's motion which frame the twist of its odometry is in."""

import numpy as np
from scipy.spatial.transform import Rotation

from robot_learning.robots.vehicle import Motion

SPAN = 0.2
"""Poses this far apart [s] are compared."""
EVIDENCE = 0.1
"""The two readings of the twist must differ by this much [m] before either is believed."""


class TwistCheck:
    """The frames agree while the vehicle is still or faces along x, so it must be moved some other way."""

    def __init__(self) -> None:
        self._earlier: tuple[float, Motion] | None = None
        self._squares = {"body": 0.0, "world": 0.0}

    def note(self, stamp: float, motion: Motion) -> None:
        """Take a message's fields as they are."""
        if not np.isfinite(np.concatenate(motion)).all():
            return
        if self._earlier and 0 <= (span := stamp - self._earlier[0]) < 2 * SPAN:
            if span < SPAN:
                return
            ends = self._earlier[1], motion
            ways = {"world": [end.linear for end in ends]}
            ways["body"] = [Rotation.from_quat(end.quaternion).apply(end.linear) for end in ends]
            for frame, velocities in ways.items():
                miss = motion.position - ends[0].position - span * np.mean(velocities, axis=0)
                self._squares[frame] += float(miss @ miss)
        self._earlier = stamp, motion

    @property
    def frame(self) -> str | None:
        """The frame that explains the motion, if only one does."""
        better, worse = sorted(self._squares, key=self._squares.__getitem__)
        return better if self._squares[worse] > max(EVIDENCE**2, 4 * self._squares[better]) else None
