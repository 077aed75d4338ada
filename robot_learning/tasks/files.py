"""Read a user's motion: a CSV file with `time` and a column for each coordinate, or a message's waypoints."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.config.table import read_columns, text_lines
from robot_learning.errors import InputError
from robot_learning.records.reference import Waypoints

LONGEST_REFERENCE = 600.0
"""[s]"""
SPARSE = 0.1
"""Rows further apart than this [s] are waypoints, of a move that starts and ends at rest."""


def read_motion(setup: Setup, columns: Sequence[str], wraps: np.ndarray) -> CubicSpline:
    """Return the curve through `task.reference`, from time zero. `wraps` marks the angles that may jump by a turn."""
    name = setup.reference_name
    values, lines = read_columns(name, text_lines(name, setup.reference or b""), ["time", *columns])
    if len(values) < 2:
        raise InputError(f"{name}: has {len(values)} rows of numbers. Give at least two.")
    times, poses = values[:, 0] - values[0, 0], values[:, 1:]
    for row in np.flatnonzero(np.diff(times) <= 0)[:1]:
        raise InputError(f"{name}, line {lines[row + 1]}: `time` does not rise. Sort the rows and drop repeats.")
    if not 2 * setup.dt <= times[-1] <= LONGEST_REFERENCE:
        problem = f"lasts {times[-1]:g} s; it must last from {2 * setup.dt:g} to {LONGEST_REFERENCE:g} s."
        raise InputError(f"{name}: {problem} Is `time` in seconds?")
    return curve_through(times, poses, wraps)


def curve_through(times: Array, poses: Array, wraps: np.ndarray) -> CubicSpline:
    """Return the curve through rows of a trajectory, or through waypoints."""
    if np.median(np.diff(times)) > SPARSE:
        return CubicSpline(times, poses, bc_type="clamped")
    return CubicSpline(times, np.where(wraps, np.unwrap(poses, axis=0), poses))


def check_waypoints(given: Waypoints, timed: bool = True) -> None:
    """Raise unless a message's numbers are finite and, if they matter, its times rise and are few enough."""
    if not all(np.isfinite(part).all() for part in given[1:] if part is not None):
        raise InputError("it holds NaN or infinity, or a point lacks an entry")
    if len(set(given.names)) < len(given.names):
        raise InputError("it names a joint twice")
    if timed and not (
        given.times[0] >= 0 and (np.diff(given.times) > 0).all() and given.times[-1] <= LONGEST_REFERENCE
    ):
        raise InputError(f"its times must rise from point to point, and end within {LONGEST_REFERENCE:g} s")
