"""The array type of the whole package, and the check of arrays that users pass."""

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
