"""The cost that takeovers teach, and the bend in a pass that avoids it.

The cost is a sum of Gaussians of the place of the tool or the vehicle. The expert bends each pass before
it follows it, so the tube and the policy are about the bent pass, and neither works against what was taught.
We know of no obstacles, so a pass bends only towards where a person has led the robot, and little further.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.spatial.distance import cdist

from robot_learning.arrays import Array, smooth_step
from robot_learning.control.rig import Rig

GOOD, AIM = 0.15, 0.04
"""A place that costs less than the first is acceptable, and a bend aims for the second. One that was left costs 1."""
REACH, THRIFT = 1.2, 0.01
"""A bend is at most this many times the person's detour; and the cost of one that large."""
SPACING, SWERVE, SMOOTHEST = 0.05, 3.0, (0.35, 0.8)
"""Of the points that are moved [s]; the acceleration that a bend aims at [m/s²]; and bounds on its time scale [s]."""


class Aversion(NamedTuple):
    """People led the robot to `led` in place of `left`. Where two disagree, `votes` decide."""

    centres: Array
    widths: Array
    heights: Array
    left: Array
    led: Array
    votes: Array

    def features(self, places: Array) -> Array:
        return np.exp(-cdist(places, self.centres, "sqeuclidean") / (2 * self.widths**2))


def _detours(aversion: Aversion, places: Array) -> tuple[np.ndarray, Array, Array]:
    """Return each time that a pass goes by a place that was left, and is not acceptable: its row, step and vote."""
    distances = np.pad(cdist(places, aversion.left), ((1, 1), (0, 0)))
    own = distances[1:-1]
    passing = (own < distances[:-2]) & (own <= distances[2:]) & (own <= 1.5 * own.min(axis=0) + aversion.widths.min())
    rows, led = np.nonzero(passing & (aversion.features(places) @ aversion.heights > GOOD)[:, None])
    return rows, aversion.led[led] - places[rows], aversion.votes[led]


def bend(rig: Rig, aversion: Aversion, states: Array) -> Array | None:
    """Return how far to move the place of each state [m]; None if the pass is acceptable, or no way round was shown."""
    kept = np.unique(np.r_[: len(states) : max(round(SPACING / rig.dt), 1), len(states) - 1])
    places, step = rig.places(states[kept])[0], rig.dt * kept[1]
    rows, steps, votes = _detours(aversion, places)
    if not len(rows):
        return None
    sizes, pulls, limits = np.linalg.norm(steps, axis=1), np.zeros_like(places), np.zeros(len(places))
    scale = float(sizes.max())
    width = np.clip(np.sqrt(scale / SWERVE), *SMOOTHEST) / step

    def smooth(values: Array, share: float = 1.0) -> Array:
        return gaussian_filter1d(values, share * width, axis=0, mode="constant", truncate=5)

    np.add.at(pulls, rows, steps * (votes * sizes)[:, None])
    pulls = smooth(pulls, 1.5)
    directions = pulls / (np.linalg.norm(pulls, axis=1, keepdims=True) + 1e-300)
    np.maximum.at(limits, rows, (steps * directions[rows]).sum(axis=1) / scale)
    limits = maximum_filter1d(limits, 2 * round(1.5 * width) + 1)
    ends = np.minimum(kept, kept[-1] - kept) / kept[1] / (2 * width)
    directions *= scale * smooth_step(ends)[:, None]
    free, near = np.flatnonzero(limits), np.flatnonzero(smooth(limits))

    def offsets(shares: Array) -> Array:
        whole = np.zeros(len(places))
        whole[free] = shares
        return smooth(whole)[:, None] * directions

    def cost(shares: Array) -> tuple[float, Array]:
        points, slope = (places + offsets(shares))[near], np.zeros(len(places))
        terms = aversion.features(points) * aversion.heights
        excess, pull = np.maximum(terms.sum(axis=1) - AIM, 0), terms / aversion.widths**2
        slope[near] = excess * ((pull @ aversion.centres - pull.sum(axis=1)[:, None] * points) * directions[near]).sum(
            axis=1
        )
        return (excess @ excess + THRIFT * shares @ shares) / 2, smooth(slope)[free] + THRIFT * shares

    if not len(free):
        return None
    bounds = scipy.optimize.Bounds(0, REACH * limits[free])
    best = scipy.optimize.minimize(cost, limits[free], jac=True, bounds=bounds, options={"maxiter": 40})
    return CubicSpline(kept, offsets(best.x), bc_type="clamped")(np.arange(len(states)))
