"""What the learner gives the robot: numbers and a config hash, never code."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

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
    taught: dict[str, Array] = field(default_factory=dict)
    """What a person or a teacher has added: a cost of places, a style, or a policy that commands motion."""

    @property
    def fitted_after(self) -> int:
        """The episode after which its model was fitted."""
        return int(self.taught.get("fitted_after", self.number))

    def part(self, name: str) -> dict[str, Array]:
        """Return the arrays that were taught under one name."""
        return {key.removeprefix(f"{name}/"): own for key, own in self.taught.items() if key.startswith(f"{name}/")}

    def with_skill(self, weights: Mapping[str, Array]) -> "Version":
        """Return it with this policy that commands motion, in place of any other."""
        kept = {key: own for key, own in self.taught.items() if not key.startswith("skill/")}
        return replace(self, taught=kept | {f"skill/{name}": own for name, own in weights.items()})

    @property
    def probes(self) -> bool:
        """Whether its model has yet to be fitted to any motion of ours."""
        return not self.number or "probes" in self.control

    @cached_property
    def fingerprint(self) -> bytes:
        """What tells it from another of the same number, as from another run."""
        arrays = [own[name] for own in (self.model, self.policy, self.taught) for name in sorted(own)]
        return hashlib.sha256(b"".join(np.asarray(a, float).tobytes() for a in (self.number, *arrays))).digest()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Version":
        return cls(**unpack(data))

    def to_bytes(self) -> bytes:
        values = {own.name: getattr(self, own.name) for own in fields(self)}
        groups = {name: value for name, value in values.items() if isinstance(value, dict)}
        return pack({name: value for name, value in values.items() if name not in groups}, groups)


@dataclass(frozen=True)
class Offer:
    """The learner's word to the robot: the version in force after an episode, and its policy's share."""

    version: Version
    episode: int
    trust: float

    @classmethod
    def from_bytes(cls, data: bytes) -> "Offer":
        own = unpack(data)
        return cls(Version.from_bytes(own["version"]["bytes"].tobytes()), own["episode"], own["trust"])

    def to_bytes(self) -> bytes:
        version = {"bytes": np.frombuffer(self.version.to_bytes(), np.uint8)}
        return pack({"episode": self.episode, "trust": self.trust}, {"version": version})
