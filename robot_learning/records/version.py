"""What the learner gives the robot: numbers and a config hash, never code."""

from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.records.archive import pack, unpack
from robot_learning.records.episode import Origin


@dataclass(frozen=True)
class Version:
    """A model, the cost and gains designed on it, and the policy trained in it."""

    number: int
    """The episode after which it was made; 0 is the nominal one."""
    digest: str
    origin: Origin
    """Where its data came from."""
    delay: float
    rate_lag: float
    gain_error: float
    """The relative uncertainty of what a change of command does."""
    model: dict[str, Array]
    """The blocks of `robot.parameters`."""
    control: dict[str, Array]
    """`error_weights`, `acceleration_weights` and `input_weights` of the cost; `terminal_value`;
    `hold_gains`, from error to acceleration; `estimator_gains`; `step_error`, the estimate's RMS surprise
    in one step; and what docs/run-folder.md lists for some robots and methods."""
    policy: dict[str, Array]

    @classmethod
    def from_bytes(cls, data: bytes) -> "Version":
        return cls(**unpack(data))

    def to_bytes(self) -> bytes:
        groups = {name: value for name, value in vars(self).items() if isinstance(value, dict)}
        return pack({name: value for name, value in vars(self).items() if name not in groups}, groups)


@dataclass(frozen=True)
class Offer:
    """The learner's word to the robot: the version in force after an episode, and its policy's share."""

    version: Version
    episode: int
    trust: float

    @classmethod
    def from_bytes(cls, data: bytes) -> "Offer":
        fields = unpack(data)
        return cls(Version.from_bytes(fields["version"]["bytes"].tobytes()), fields["episode"], fields["trust"])

    def to_bytes(self) -> bytes:
        version = {"bytes": np.frombuffer(self.version.to_bytes(), np.uint8)}
        return pack({"episode": self.episode, "trust": self.trust}, {"version": version})
