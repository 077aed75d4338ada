"""Records as flat vectors of doubles, so that the nodes need only standard messages.

A number is itself. An array is its number of axes, its shape, and then its entries.
"""

import math
from functools import cache
from typing import Any, TypeVar, get_type_hints

import numpy as np

from robot_learning.arrays import Array

Record = TypeVar("Record", bound=tuple[Any, ...])


@cache
def _kinds(record: type) -> list[Any]:
    return list(get_type_hints(record).values())


def flatten(record: tuple[Any, ...]) -> Array:
    """Return a named tuple of numbers and arrays as one vector."""
    parts: list[Any] = []
    for value in record:
        parts += [(value.ndim, *value.shape), value.ravel()] if isinstance(value, np.ndarray) else [(value,)]
    return np.concatenate(parts, dtype=np.float64)


def unflatten(record: type[Record], vector: Array) -> Record:
    """Return the named tuple that was flattened; its arrays are views of `vector`."""
    values, at = [], 0
    for kind in _kinds(record):
        if at == len(vector):  # A run folder's spool may be from before the last fields.
            break
        number, at = vector.item(at), at + 1
        if kind in (int, float):
            values.append(kind(number))
            continue
        shape = [int(length) for length in vector[at : at + int(number)].tolist()]
        begin = at + len(shape)
        at = begin + math.prod(shape)
        values.append(vector[begin:at].reshape(shape))
    return record(*values)
