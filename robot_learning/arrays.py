"""The array type of the whole package, the check of arrays that users pass, and two common curves."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robot_learning.errors import InputError

Array = NDArray[np.float64]


def checked(name: str, value: ArrayLike, *shapes: tuple[int, ...]) -> Array:
    """Return `value` as finite floats in one of `shapes`, where -1 is any length."""
    array = np.asarray(value, dtype=np.float64)
    if array.shape not in shapes and not any(
        len(shape) == array.ndim and all(n in (-1, m) for n, m in zip(shape, array.shape, strict=True))
        for shape in shapes
    ):
        expected = " or ".join(str(shape).replace("-1", "any") for shape in shapes)
        raise InputError(f"{name} has shape {array.shape}; expected {expected}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity; every entry must be finite.")
    return array


def travelled(points: Array) -> Array:
    """Return the distance along a polyline to each of its points."""
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]


def smooth_step(shares: Array) -> Array:
    """Return a rise from 0 to 1 over shares of 0 to 1, with no slope or curvature at its ends."""
    shares = np.clip(shares, 0, 1)
    return shares**3 * (10 - 15 * shares + 6 * shares**2)
