"""One recorded pass of a reference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from robot_learning.arrays import Array
from robot_learning.records.archive import pack, unpack
from robot_learning.records.messages import Controller, Fault, Step

Origin = Literal["simulated", "real"]


@dataclass(frozen=True)
class Episode:
    """Named streams with a row per control step: one for each field of `Step`."""

    number: int
    origin: Origin
    dt: float
    """The nominal period; `streams["stamp"]` has the real times."""
    streams: dict[str, Array]
    source: str = ""
    """The log that it was imported from, if it was, and after ` #` a hash of its rows."""
    liveliness: float = 0.0
    """How much a log's episode moves, so that those worth fitting are found without reading all."""
    demonstration: bool = False
    """Whether a log shows what to do. The robot may have been guided by hand, so no model is fitted to it."""
    kin: Literal["", "same", "sister"] = ""
    """Of an episode from an earlier run, which has a `source` too: whose it was."""

    @classmethod
    def from_steps(cls, number: int, origin: Origin, dt: float, steps: Sequence[Step]) -> "Episode":
        columns = zip(Step._fields, zip(*steps, strict=True), strict=True)
        return cls(number, origin, dt, {name: np.array(column) for name, column in columns})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Episode":
        return cls(**unpack(data))

    def to_bytes(self) -> bytes:
        header = {name: value for name, value in vars(self).items() if name != "streams"}
        return pack(header, {"streams": self.streams})

    def part(self, rows: slice | np.ndarray) -> "Episode":
        """Return some of its steps, without a hold on the others."""
        return replace(self, streams={name: stream[rows].copy() for name, stream in self.streams.items()})

    @property
    def seconds(self) -> float:
        """The robot time that it took."""
        return float(np.maximum(np.diff(self.streams["stamp"]), 0).sum() + self.dt)

    @property
    def fault(self) -> Fault:
        """What cut it short, if anything did."""
        return Fault(int(self.streams["fault"][-1]))

    @property
    def lesson(self) -> bool:
        """Whether it shows or practises what is taught."""
        return self.demonstration or bool(np.size(self.streams.get("label", ())))

    @property
    def own(self) -> np.ndarray:
        """For each step, whether the robot was at its task by itself; all of them if it never was."""
        own = ~np.isin(self.streams["controller"], (Controller.PERSON, Controller.PAUSED, Controller.RETURNING))
        return own if own.any() else ~own

    @property
    def takeovers(self) -> list[slice]:
        """The stretches in which a person had the robot, through our pad or downstream of us."""
        edges = np.flatnonzero(np.diff(self.streams["controller"] == Controller.PERSON, prepend=False, append=False))
        return [] if self.source else [slice(*pair) for pair in edges.reshape(-1, 2).tolist()]

    @property
    def operator_seconds(self) -> float:
        return self.dt * sum(one.stop - one.start for one in self.takeovers)

    @property
    def changed(self) -> np.ndarray:
        """For each step, whether the guard changed the command, by the filter or by a limit."""
        return (self.streams["asked"] != self.streams["sent"]).any(axis=1)
