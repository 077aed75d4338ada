"""What a car's improved policy sees of its course: where it is beside it, and how it bends further on."""

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.measures import from_zone
from robot_learning.control.rig import Rig

AHEAD = np.array([0.0, 0.5, 1.0, 2.0, 3.0, 4.5])
"""[m]"""
OFFSET, HEADING, BENDS, NEARNESS = 0, 1, slice(2, 2 + len(AHEAD)), 2 + 2 * len(AHEAD)
"""Of a view. The bends' squares follow, then the nearness of each of those places to the zone."""
ZONE_REACH = 1.0
"""[m]"""


def looks(rig: Rig, nearest: Array) -> np.ndarray:
    """Return the rows from each of the course's states to those `AHEAD` of it."""
    speeds = np.maximum(np.hypot(nearest[:, 3], nearest[:, 4]), 0.3)
    return np.round(AHEAD / (speeds[:, None] * rig.dt)).astype(int)


def road(rig: Rig, states: Array, ahead: Array) -> Array:
    """Return the views, given the course's states (count, looks, size). Left is positive; a bend is in 1/m."""
    (errors,), squared = rig.dynamics.difference(states, ahead[:, 0]), (ahead[..., 3:5] ** 2).sum(axis=2)
    bends = ahead[..., 5] * np.sqrt(squared) / (squared + 1e-3)
    outside = from_zone(rig, ahead.reshape(-1, ahead.shape[-1])).reshape(bends.shape)
    nearness = np.exp(-((np.maximum(outside, 0) / ZONE_REACH) ** 2))
    heading = errors[:, 2] - bends[:, 0] * errors[:, 0]  # From the line's own, between two of its rows.
    return np.c_[rig.robot.deviation(errors, ahead[:, 0]), heading, bends, bends**2, nearness]
