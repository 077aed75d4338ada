"""What a taught policy sees of a laser scan or a camera's image: a few numbers, whatever the sensor's resolution."""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.records.messages import NOTHING

SECTORS, FIELD, FARTHEST = 24, math.radians(120), 8.0
"""A scan is cut into this many sectors within this angle of straight ahead, and nothing is further than this [m]."""
ROWS, COLUMNS = 8, 16
"""Of an image's thumbnail."""
SIZES = {"scan": SECTORS, "camera": ROWS * COLUMNS}
STALE = 0.3
"""Features count for this long [s]."""


def feature_size(rig: Rig) -> int:
    return sum(SIZES[name] for name in rig.config.teaching.sensors)


def scan_features(ranges: Array, first: float, increment: float, least: float, most: float) -> Array | None:
    """Return the logarithm of each sector's mean nearness, inverted; None if half of the sectors have no reading.

    As in REP 117, +inf is no return and −inf too near. NaN, and a finite range beyond the limits, is discarded.
    """
    angles = (first + increment * np.arange(len(ranges)) + math.pi) % math.tau - math.pi
    usable = (np.isinf(ranges) | ((ranges >= least) & (ranges <= most))) & (np.abs(angles) < FIELD)
    sectors = ((angles[usable] + FIELD) / (2 * FIELD) * SECTORS).astype(int)
    counts = np.bincount(sectors, minlength=SECTORS)
    if 2 * len(seen := np.flatnonzero(counts)) < SECTORS:
        return None
    nearness = np.bincount(sectors, 1 / ranges[usable].clip(max(least, 0.05), FARTHEST), SECTORS)
    return -np.log(np.interp(np.arange(SECTORS), seen, nearness[seen] / counts[seen]))


def image_features(pixels: np.ndarray) -> Array | None:
    """Return a grey thumbnail of (height, width, channels), with the brightness and the contrast taken out."""
    if pixels.shape[0] < ROWS or pixels.shape[1] < COLUMNS:
        return None
    pixels = pixels[:: max(len(pixels) // (6 * ROWS), 1), :: max(pixels.shape[1] // (6 * COLUMNS), 1), :3]
    grey = pixels.mean(axis=2)
    for axis, count in enumerate((ROWS, COLUMNS)):
        edges = np.linspace(0, grey.shape[axis], count + 1).astype(int)
        grey = np.add.reduceat(grey, edges[:-1], axis) / np.expand_dims(np.diff(edges), 1 - axis)
    return (grey - grey.mean()).ravel() / grey.std() if grey.std() > 1 else None  # A covered lens shows nothing.


def mirror_order(rig: Rig) -> np.ndarray:
    """Return the order in which the features would be if left and right were swapped."""
    shapes, first, parts = {"scan": (1, SECTORS), "camera": (ROWS, COLUMNS)}, 0, []
    for name in rig.config.teaching.sensors:
        parts.append(first + np.arange(SIZES[name]).reshape(shapes[name])[:, ::-1].ravel())
        first += SIZES[name]
    return np.concatenate(parts)


class Features:
    """The latest of each sensor that `teaching.sees` names. Stamps are the state's."""

    def __init__(self, rig: Rig) -> None:
        self._latest = dict.fromkeys(rig.config.teaching.sensors, (-math.inf, NOTHING))

    def hear(self, sensor: str, stamp: float, features: Array | None) -> None:
        if features is not None:
            self._latest[sensor] = stamp, features

    def lacking(self, stamp: float) -> list[str]:
        return [sensor for sensor, (heard, _) in self._latest.items() if not abs(stamp - heard) <= STALE]

    def at(self, stamp: float) -> Array:
        """Return all of them, or nothing while one is lacking."""
        if not self._latest or self.lacking(stamp):
            return NOTHING
        return np.concatenate([features for _, features in self._latest.values()])
