"""What all robots share that move freely, and whose state an `Odometry` message gives."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from robot_learning.arrays import Array
from robot_learning.robots.base import Robot


class Motion(NamedTuple):
    """A body's pose in the world and its twist in its own frame, in REP-103's axes."""

    position: Array
    quaternion: Array  # x, y, z, w
    linear: Array
    angular: Array


def heading(quaternion: Iterable[float]) -> float:
    """Return the yaw of the body's x axis [rad]."""
    x, y, z, w = quaternion
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


class Vehicle(Robot):
    """The state holds the velocity in the world's frame. Errors are in the frame of the state that is subtracted."""

    @abstractmethod
    def from_motion(self, motion: Motion) -> Array:
        """Return the measured part of the state."""

    @abstractmethod
    def to_motion(self, state: Array) -> Motion:
        """Return what a state says of the body."""
