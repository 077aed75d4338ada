"""Reductions for the control step. On arrays this short, NumPy's own take several times as long to call as to run."""

import numpy as np
from numba import njit

from robot_learning.arrays import Array


@njit("boolean(float64[:])", cache=True)
def finite(values: Array) -> bool:
    return bool(np.isfinite(values).all())


@njit("float64(float64[:], int64[:])", cache=True)
def largest(values: Array, places: np.ndarray) -> float:
    """Return the largest magnitude at these places, or NaN if one is."""
    most = 0.0
    for place in places:
        if abs(values[place]) > most or np.isnan(values[place]):
            most = float(abs(values[place]))
    return most
