"""Read a run folder. docs/run-folder.md describes the format."""

import json
import math
import zipfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from robot_learning.config.loading import load_setup
from robot_learning.control.policy import Policy
from robot_learning.control.published import build_policy
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.archive import read_header
from robot_learning.records.episode import Episode, Origin
from robot_learning.records.opinions import Opinions
from robot_learning.records.update import Update
from robot_learning.records.version import Offer, Version
from robot_learning.robots.model import Model

FORMAT = 1
ROBOT_FOLDER = "robot"
DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)
T = TypeVar("T")


class Manifest(BaseModel):
    """`run.json`."""

    format: int
    release: str
    origin: Origin
    seed: int = Field(ge=0)


class Run:
    """A run's episodes and versions. Reading is safe while a learner writes."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / "run.json").is_file():
            raise InputError(f"{folder}: not a run folder, as it has no run.json. `robot-learning train` makes one.")
        stored = self._read("run.json", lambda data: int(json.loads(data)["format"]))
        if stored > FORMAT:
            raise InputError(
                f"{folder}: has format {stored}, and this release reads up to {FORMAT}. Upgrade robot_learning."
            )
        manifest = self._read("run.json", Manifest.model_validate_json)
        self.origin, self.seed = manifest.origin, manifest.seed

    @staticmethod
    def started(folder: Path) -> bool:
        """Return whether a folder holds a run with its config and its first version."""
        return (folder / "versions/000000.npz").exists()

    def _read(self, name: str, parse: Callable[[bytes], T]) -> T:
        return self._load(name, lambda path: parse(path.read_bytes()))

    def _load(self, name: str, parse: Callable[[Path], T]) -> T:
        try:
            return parse(self.folder / name)
        except FileNotFoundError:
            raise InputError(f"{self.folder}: has no {name}.") from None
        except DAMAGE as error:
            raise InputError(
                f"{self.folder / name}: damaged ({type(error).__name__}). Restore it from a copy."
            ) from error

    def _numbers(self, kind: str) -> list[int]:
        return sorted(int(path.stem) for path in (self.folder / kind).glob("[0-9]" * 6 + ".*") if path.stem.isdigit())

    @cached_property
    def rig(self) -> Rig:
        """The robot, from the config and URDF as they were used."""
        return Rig(load_setup(self.folder / "config.yaml"), self.origin)

    def has_episode(self, number: int) -> bool:
        return (self.folder / f"episodes/{number:06}.npz").exists()

    def episode(self, number: int) -> Episode:
        """Return an episode; they count from 1."""
        return self._read(f"episodes/{number:06}.npz", Episode.from_bytes)

    def header(self, number: int) -> dict[str, Any]:
        """Return what an episode says of itself, without its streams."""
        return self._load(f"episodes/{number:06}.npz", read_header)

    def driven(self, last: float = math.inf) -> list[Episode]:
        """Return the episodes up to number `last` that are not from logs."""
        return [self.episode(n) for n in self.episode_numbers if n <= last and not self.header(n).get("source")]

    @property
    def episode_numbers(self) -> list[int]:
        return self._numbers("episodes")

    @property
    def episodes(self) -> list[Episode]:
        return [self.episode(number) for number in self.episode_numbers]

    @property
    def excluded(self) -> set[int]:
        """The episodes that are kept, and not fitted."""
        exists = (self.folder / "excluded.json").exists()
        return self._read("excluded.json", lambda data: set(map(int, json.loads(data)))) if exists else set()

    @property
    def opinions(self) -> Opinions:
        exists = (self.folder / "opinions.json").exists()
        return self._read("opinions.json", Opinions.model_validate_json) if exists else Opinions()

    def version(self, number: int | None = None) -> Version:
        """Return a promoted version; by default the one in force."""
        number = self.last_update().version if number is None else number
        return self._read(f"versions/{number:06}.npz", Version.from_bytes)

    def update(self, number: int) -> Update:
        """Return the learner's decision after an episode."""
        return self._read(f"updates/{number:06}.json", lambda data: Update(**json.loads(data)))

    @property
    def updates(self) -> list[Update]:
        return [self.update(number) for number in self._numbers("updates")]

    def last_update(self, before: float = math.inf) -> Update:
        numbers = [number for number in self._numbers("updates") if number < before]
        return self.update(numbers[-1]) if numbers else Update()

    def offer(self) -> Offer:
        """Return what the robot is to run."""
        last = self.last_update()
        return Offer(self.version(last.version), last.episode, last.trust)

    @property
    def model(self) -> Model:
        """The learned model."""
        return self.rig.model(self.version())

    @property
    def policy(self) -> Policy:
        """The learned policy."""
        return build_policy(self.rig, self.version())
