"""What a campaign is to run: its subject under each setting, checked, and its cases."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from robot_learning.config.description import Fetch
from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.version import Version
from robot_learning.runs.run import Run
from robot_learning.workflows.campaign.settings import as_typed, read_settings
from robot_learning.workflows.episodes import check_trainable
from robot_learning.workflows.pool.worker import pack_rig

MOST_CASES = 100_000


class Variant(NamedTuple):
    """The config under one setting."""

    setting: dict[str, Any]
    digest: str
    packed: bytes


class Case(NamedTuple):
    variant: Variant
    plant: int
    seed: int
    """Which of that plant's repeats it is, from 0."""


@dataclass(frozen=True)
class Plan:
    """A config, or a run's frozen `version`, with its variants."""

    digest: str
    """Of the config before any setting."""
    variants: list[Variant]
    error_unit: str
    version: Version | None = None
    own_plant: int | None = None
    """The plant that the version was learned on, if it is a simulated one."""

    def cases(self, plants: int, seeds: int, first: int = 0) -> list[Case]:
        """Return the cases on so many plants from number `first`. Every setting has the same ones."""
        if (count := len(self.variants) * plants * seeds) > MOST_CASES:
            raise InputError(f"That is {count} cases, and the limit is {MOST_CASES}. Split the campaign.")
        drawn = [plant for plant in range(first, first + plants + 1) if plant != self.own_plant][:plants]
        return [Case(*own) for own in itertools.product(self.variants, drawn, range(seeds))]


def _digest(rig: Rig) -> str:
    """Of files, the contents count and not the paths."""
    paths = {"robot": {"urdf", "xacro_arguments"}, "task": {"reference"}}
    keys = rig.config.model_dump_json(exclude={**paths, "ros": True, "log": True})
    return hashlib.sha256((keys + rig.digest).encode() + (rig.setup.reference or b"")).hexdigest()[:16]


def _frozen(run: Run, number: int | None) -> Version:
    version = run.version(number)
    if not version.number:
        raise InputError(f"{run.folder}: nothing is learned yet. Train it first, or give its config.yaml.")
    return version


def make_plan(
    subject: str, texts: Sequence[str], number: int | None, validate: Callable[[Rig], Any], fetch: Fetch | None = None
) -> Plan:
    """Return the plan for a config, or for a run folder's version of this `number`, under the `--set` texts.

    Raises:
        InputError: If any setting is one that cannot be run.
    """
    folder = Path(subject).expanduser()
    run = Run(folder) if (folder / "run.json").exists() or (folder.is_dir() and "/" in subject) else None
    if number is not None and not run:
        raise InputError(f"--run-version is for a run folder, and {subject} is none. Leave it out.")
    source, version = (run.folder / "config.yaml", _frozen(run, number)) if run else (subject, None)
    base, variants = Rig(load_setup(source, fetch)), dict[str, Variant]()
    for setting in read_settings(texts, frozen=bool(run)):
        try:
            validate(rig := Rig(load_setup(source, fetch, setting)) if setting else base)
            if version:
                rig.model(replace(version, origin="simulated"))
            else:
                check_trainable(rig)
            if (digest := _digest(rig)) in variants:
                raise InputError(f"it is the same as {' '.join(as_typed(variants[digest].setting))}. Leave one out.")
        except InputError as error:
            raise InputError(f"With {' '.join(as_typed(setting))}: " * bool(setting) + str(error)) from error
        variants[digest] = Variant(setting, digest, pack_rig(rig))
    own_plant = run.seed if run and run.origin == "simulated" else None
    return Plan(_digest(base), list(variants.values()), base.robot.error_unit, version, own_plant)
