"""Decode many CDR messages at once. Those whose strings and lengths agree have every number at the same place."""

from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from robot_learning.control.formats import COMMAND_TYPES

HEAD = 4
"""The bytes that name the encoding; alignment counts from after them."""
_OTHERS = {
    "ackermann_msgs/msg/AckermannDrive": "float32 steering_angle, float32 steering_angle_velocity, float32 speed",
    COMMAND_TYPES["ackermann"]: "std_msgs/Header header, ackermann_msgs/AckermannDrive drive",
    COMMAND_TYPES["mavros"]: "std_msgs/Header header, uint8 type_mask, geometry_msgs/Quaternion orientation, "
    "geometry_msgs/Vector3 body_rate, float32 thrust",
}
"""The fields of types that are not standard, up to the last that is read."""


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, fields in _OTHERS.items():
        store.register(get_types_from_msg(fields.replace(", ", "\n"), name))
    return store


class _Walk:
    """Follows the first row's layout, and notes the bytes that define it."""

    def __init__(self, rows: np.ndarray) -> None:
        self._rows, self._at, self.structure = rows, HEAD, [1]

    def _numbers(self, kind: str, count: int) -> np.ndarray:
        dtype = np.dtype({"byte": "uint8", "char": "uint8"}.get(kind, kind))
        start = self._at + -(self._at - HEAD) % dtype.itemsize * bool(count)
        self._at = start + count * dtype.itemsize
        if self._at > self._rows.shape[1]:
            raise ValueError("a message is shorter than its type")
        return np.ascontiguousarray(self._rows[:, start : self._at]).view(dtype).T

    def _length(self) -> int:
        length = int(self._numbers("uint32", 1)[0, 0])
        self.structure += range(self._at - 4, self._at)
        return length

    def value(self, node: Nodetype, details: Any) -> Any:
        if node == Nodetype.NAME:
            return SimpleNamespace(**{name: self.value(*field) for name, field in typestore().fielddefs[details][1]})
        if node == Nodetype.BASE and details[0] == "string":
            letters = self._numbers("uint8", self._length())[:, 0]
            self.structure += range(self._at - len(letters), self._at)
            return letters[:-1].tobytes().decode(errors="replace")
        if node == Nodetype.BASE:
            return self._numbers(details[0], 1)[0]
        (inner, own), count = details[0], details[1] if node == Nodetype.ARRAY else self._length()
        if inner == Nodetype.BASE and own[0] != "string":
            return self._numbers(own[0], count)
        return [self.value(inner, own) for _ in range(count)]


def decode(kind: str, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield (row numbers, message) for each layout, where the message has a column of values for each number.

    Raises:
        ValueError: If a row is no little-endian message of this type.
    """
    left = np.arange(len(rows))
    while len(left):
        if rows[left[0], 1] != 1:
            raise ValueError("its messages are not little-endian CDR")
        first = _Walk(rows[left[:1]])
        first.value(Nodetype.NAME, kind)
        layouts = rows[:, first.structure][left]
        alike = (layouts == layouts[0]).all(axis=1)
        yield left[alike], _Walk(rows[left[alike]]).value(Nodetype.NAME, kind)
        left = left[~alike]
