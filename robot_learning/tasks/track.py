"""Closed tracks, from a seed or from the usual centre-line file, and the line of least curvature on them."""

import re
from dataclasses import dataclass

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array, travelled
from robot_learning.config.table import read_columns, text_lines
from robot_learning.errors import InputError

SPACING, SMOOTHING = 0.05, 0.2
"""Of a line's points, and the length over which a file's are smoothed [m]."""
SHORTEST_ROUTE, LONGEST_TRACK, REFINEMENTS = 0.5, 5000.0, 3
WIDTH, TIGHTEST = 2.2, (1.52, 1.8)
"""Of a generated track, and the range of its least radius [m]."""
COLUMNS = {
    "x": "x",
    "y": "y",
    "right": r"(w[_ ]tr[_ ]|width[_ ])?right([_ ]width)?",
    "left": r"(w[_ ]tr[_ ]|width[_ ])?left([_ ]width)?",
}
METRES = r"([_ ]m\b| ?\(m\)| ?\[m\]|\b)"


@dataclass(frozen=True)
class Track:
    """A closed line, sampled evenly, with the room on each side of it. The last point is followed by the first."""

    points: Array  # (count, 2)
    widths: Array  # (count, 2): right, left
    length: float

    @classmethod
    def through(cls, points: Array, widths: Array) -> "Track":
        """Return the smooth, closed line through these points."""
        closed = np.vstack([np.hstack([points, widths])] * 2)[: len(points) + 1]
        for _ in range(2):  # The second pass has the arc's length, not the chords'.
            distances = travelled(closed[:, :2])
            even = np.linspace(0, distances[-1], round(distances[-1] / SPACING) + 1)
            sides = [np.interp(even, distances, side) for side in closed[:, 2:].T]
            closed = np.column_stack([CubicSpline(distances, closed[:, :2], bc_type="periodic")(even), *sides])
            closed[-1] = closed[0]
        return cls(closed[:-1, :2], closed[:-1, 2:], float(distances[-1]))

    def smoothed(self, length: float) -> "Track":
        """Return the line without ripples shorter than about `length`. Filtering twice leaves a bend its radius."""
        once = gaussian_filter1d(self.points, length / SPACING, axis=0, mode="wrap", truncate=6)
        points = 2 * once - gaussian_filter1d(once, length / SPACING, axis=0, mode="wrap", truncate=6)
        left = ((points - self.points) * self.normals).sum(axis=1)
        return Track.through(points, self.widths + np.outer(left, [1, -1]))

    @property
    def curve(self) -> CubicSpline:
        """The point at any distance along the line."""
        closed = np.vstack([self.points, self.points[:1]])
        return CubicSpline(np.linspace(0, self.length, len(closed)), closed, bc_type="periodic")

    @property
    def distances(self) -> Array:
        return np.linspace(0, self.length, len(self.points), endpoint=False)

    @property
    def normals(self) -> Array:
        """Unit vectors to the left."""
        tangents = np.roll(self.points, -1, axis=0) - np.roll(self.points, 1, axis=0)
        return tangents[:, ::-1] * [-1, 1] / np.linalg.norm(tangents, axis=1, keepdims=True)

    @property
    def curvatures(self) -> Array:
        bend = np.roll(self.points, -1, axis=0) - 2 * self.points + np.roll(self.points, 1, axis=0)
        return (bend * self.normals).sum(axis=1) * (len(self.points) / self.length) ** 2

    @property
    def edges(self) -> tuple[Array, Array]:
        """The right and the left."""
        return self.points - self.widths[:, :1] * self.normals, self.points + self.widths[:, 1:] * self.normals


@dataclass(frozen=True)
class Route:
    """An open line, with what a car needs of a `Track`."""

    points: Array
    distances: Array
    curve: CubicSpline
    curvatures: Array
    length: float

    @classmethod
    def ahead_of(cls, points: Array, place: Array) -> "Route":
        """Return the smoothed line through these points, from where it first comes nearest to `place`."""
        points = points[np.r_[True, np.linalg.norm(np.diff(points, axis=0), axis=1) > 1e-6]]
        chords = travelled(points)
        if not SHORTEST_ROUTE <= chords[-1] <= LONGEST_TRACK:
            raise InputError(f"the path is {chords[-1]:.3g} m long; it must be {SHORTEST_ROUTE:g} to {LONGEST_TRACK:g}")
        even = CubicSpline(chords, points)(np.linspace(0, chords[-1], round(chords[-1] / SPACING) + 1))
        pad = round(4 * SMOOTHING / SPACING)
        padded = np.pad(even, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
        even = gaussian_filter1d(padded, SMOOTHING / SPACING, axis=0)[pad:-pad]
        away = np.linalg.norm(even - place, axis=1)
        first = int(np.argmax((away <= away.min() + 2 * SMOOTHING) & (np.r_[np.diff(away), 0] >= 0)))
        if len(even := even[first:]) * SPACING < SHORTEST_ROUTE:
            raise InputError("the car is already at the path's end")
        return cls.through(even)

    @classmethod
    def through(cls, even: Array) -> "Route":
        """Return the line through points that are already smooth, and about evenly spaced."""
        distances = travelled(even)
        curve = CubicSpline(distances, even)
        (dx, dy), (ddx, ddy) = curve(distances, 1).T, curve(distances, 2).T
        return cls(even, distances, curve, dx * ddy - dy * ddx, float(distances[-1]))


Line = Track | Route


def generate_track(rng: np.random.Generator) -> Track:
    """Return a loop of about 45 m with bends both ways, which is driven clockwise or not by chance."""
    angles, harmonics = np.linspace(0, 2 * np.pi, 240, endpoint=False), np.arange(2, 6)
    waves = rng.uniform(0.3, 1, 4) / harmonics @ np.cos(np.outer(harmonics, angles) + rng.uniform(0, 7, (4, 1)))
    tightest, directions = rng.uniform(*TIGHTEST), np.c_[np.cos(angles), rng.choice([-1, 1]) * np.sin(angles)]

    def track(depth: float) -> Track:
        points = (6.5 + depth * waves)[:, None] * directions
        return Track.through(points - points[0], np.full((len(angles), 2), WIDTH / 2))

    def excess(depth: float) -> float:
        return float(np.abs(track(depth).curvatures).max() * tightest - 1)

    deepest = 5.5 / np.abs(waves).max()
    return track(scipy.optimize.brentq(excess, 0, deepest, xtol=1e-3) if excess(deepest) > 0 else deepest)


def read_track(name: str, data: bytes) -> Track:
    """Return the track of a CSV file with x, y, and the widths to the right and the left; a header is optional."""
    lines = text_lines(name, data)
    first = next((i for i, line in enumerate(lines) if re.match(r'\s*"?[-+]?\.?\d[^A-DF-Za-df-z]*$', line)), len(lines))
    for column, pattern in COLUMNS.items():
        lines[:first] = [re.sub(rf"\b{pattern}{METRES}", column, line, flags=re.IGNORECASE) for line in lines[:first]]
    headless = first < len(lines) and not any(re.search(r"\bx\b.*\by\b|\by\b.*\bx\b", line) for line in lines[:first])
    if headless:
        separator = next((mark for mark in ";\t|," if mark in lines[first]), " ")
        lines.insert(first, separator.join(COLUMNS))
    values, numbers = read_columns(name, lines, list(COLUMNS), first=int(not headless))
    for row in np.flatnonzero((values[:, 2:] <= 0).any(axis=1))[:1]:
        raise InputError(f"{name}, line {numbers[row]}: a width is not positive. Give each side's distance in metres.")
    steps = np.linalg.norm(np.roll(values[:, :2], -1, axis=0) - values[:, :2], axis=1)
    values, steps = values[steps > 1e-6], steps[steps > 1e-6]
    if len(values) < 4 or not 3 <= steps.sum() <= LONGEST_TRACK:
        found = f"has {len(values)} different points over {steps.sum():.4g} m"
        raise InputError(f"{name}: {found}. A track needs four or more, and 3 to {LONGEST_TRACK:g} m; is it in metres?")
    if steps[-1] > 3 * steps[:-1].max():
        raise InputError(f"{name}: ends {steps[-1]:.3g} m from where it begins. A track must be a closed loop.")
    return Track.through(values[:, :2], values[:, 2:]).smoothed(SMOOTHING)


def _offsets(line: Track, margin: float, widening: float) -> Array:
    """Return the sideways moves of every fifth point that leave the least squared curvature, to first order.

    That is a quadratic programme, solved by Newton's method on a log barrier.
    """
    curvatures, gaps = line.curvatures[::5], np.diff(np.r_[line.distances[::5], line.length])
    # On the inside of a bend, the normals cross at its centre.
    inside = 0.5 / np.maximum(np.outer(curvatures, [-1, 1]), 1e-9)
    room, count = np.maximum(np.minimum(line.widths[::5] - margin, inside), 1e-3), len(gaps)
    ahead = scipy.sparse.eye(count, k=1) + scipy.sparse.eye(count, k=1 - count) - scipy.sparse.eye(count)
    second = -scipy.sparse.diags(2 / (gaps + np.roll(gaps, 1))) @ ahead.T @ scipy.sparse.diags(1 / gaps) @ ahead
    slopes = second + scipy.sparse.diags(widening * curvatures**2)
    hessian, gradient, offsets = slopes.T @ slopes, slopes.T @ curvatures, np.zeros(count)
    for barrier in np.repeat(10.0 ** -np.arange(2, 8), 6):
        right, left = room[:, 0] + offsets, room[:, 1] - offsets
        curved = scipy.sparse.csc_array(hessian + scipy.sparse.diags(barrier * (right**-2 + left**-2)))
        step = -scipy.sparse.linalg.spsolve(curved, hessian @ offsets + gradient + barrier * (1 / left - 1 / right))
        offsets = offsets + step * min(1, 0.9 / max((step / left).max(), (-step / right).max(), 1e-9))
    return offsets


def racing_line(track: Track, margin: float, widening: float) -> Track:
    """Return a line of little curvature that stays `margin` inside the edges.

    `widening` is how much it values going round the outside of a bend: 1 for curvature alone, −1 to be short too.
    """
    line, tree = track, scipy.spatial.KDTree(track.points)
    for _ in range(REFINEMENTS):
        points = line.points[::5] + _offsets(line, margin, widening)[:, None] * line.normals[::5]
        nearest = tree.query(points)[1]
        left = ((points - track.points[nearest]) * track.normals[nearest]).sum(axis=1)
        line = Track.through(points, track.widths[nearest] + np.outer(left, [1, -1])).smoothed(3 * SMOOTHING)
    return line
