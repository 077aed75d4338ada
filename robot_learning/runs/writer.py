"""Create or resume a run folder, as its only writer."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from robot_learning import __version__
from robot_learning.config.loading import Setup
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.files import PARTIAL_SUFFIX, write_atomically
from robot_learning.records.episode import Episode
from robot_learning.records.opinions import Opinions
from robot_learning.records.update import Update
from robot_learning.records.version import Version
from robot_learning.runs.run import FORMAT, ROBOT_FOLDER, Manifest, Run

LOCK = ".lock"
FREE_TO_CHANGE = (
    *("learning.episodes", "teaching.rounds", "teaching.scan_topic", "teaching.camera_topic", "teleop.", "ros.", "log"),
    *("robot.urdf", "robot.xacro_arguments", "task.reference"),
    *("constraints.error", "constraints.acceleration", "constraints.effort"),
)
"""Keys that may differ on a resume. Of files, the contents count and not the paths."""


def _facts(setup: Setup) -> dict[str, Any]:
    sections = setup.config.model_dump(mode="json", exclude={"log"})
    keys = {f"`{section}.{key}`": value for section, values in sections.items() for key, value in values.items()}
    facts = {key: value for key, value in keys.items() if not key[1:].startswith(FREE_TO_CHANGE)}
    if setup.config.teaching.method == "none":  # What takeovers teach may be turned off and on.
        facts["`teaching.method`"] = "eil"
    return {**facts, "URDF": setup.urdf, "reference": setup.reference}


def changed_keys(stored: Setup, setup: Setup) -> list[str]:
    """Return what differs, of all that a run depends on."""
    facts = _facts(stored)
    return [key for key, value in _facts(setup).items() if facts[key] != value]


def check_resume(folder: Path, rig: Rig, seed: int | None) -> int:
    """Return the run's seed, or raise if `folder` cannot take this robot. It changes nothing."""
    if not (folder / "run.json").exists():
        if folder.is_file() or any(
            p.name not in (LOCK, ROBOT_FOLDER) and p.suffix != PARTIAL_SUFFIX for p in folder.glob("*")
        ):
            raise InputError(f"{folder}: exists and is not a run. Choose a new or empty folder.")
        return seed or 0
    run, remedy = Run(folder), "Use a new run folder"
    if run.origin != rig.origin:
        raise InputError(f"{folder}: is a run of a {run.origin} robot, and this one is {rig.origin}. {remedy}.")
    if seed not in (None, run.seed):
        raise InputError(f"{folder}: was started with seed {run.seed}. {remedy}, or leave the seed out.")
    if Run.started(folder) and (changed := changed_keys(run.rig.setup, rig.setup)):
        problem = f"was started with another {', '.join(changed)}"
        raise InputError(f"{folder}: {problem}. {remedy}, or resume with {folder / 'config.yaml'}.")
    return run.seed


def lock_folder(folder: Path, what: str) -> FileLock:
    """Make the folder if need be, and return its lock, held."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another process is writing this {what}. Stop it, or use another folder.") from None
    return lock


class RunWriter(Run):
    """Holds the folder's lock until `close`, or until the process dies. Every file appears whole or not at all."""

    def __init__(self, folder: str | Path, rig: Rig, seed: int | None = None) -> None:
        folder = Path(folder).expanduser()
        check_resume(folder, rig, seed)
        nominal = first_version(rig)
        self._lock = lock_folder(folder, "run")
        try:
            self._open(folder, rig, check_resume(folder, rig, seed), nominal)
        except BaseException:
            self.close()
            raise

    def _open(self, folder: Path, rig: Rig, seed: int, nominal: Version) -> None:
        if not (folder / "run.json").exists():
            manifest = Manifest(format=FORMAT, release=__version__, origin=rig.origin, seed=seed)
            write_atomically(folder / "run.json", manifest.model_dump_json(indent=1).encode())
        super().__init__(folder)
        self.rig = rig
        for leftover in folder.rglob(f".*{PARTIAL_SUFFIX}"):
            if leftover.parent.name != ROBOT_FOLDER:  # The expert may be writing there.
                leftover.unlink()
        if not Run.started(folder):
            self.store_setup()
            self.add_version(nominal)

    def _write(self, name: str, data: bytes) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        write_atomically(self.folder / name, data)

    def store_setup(self) -> None:
        """Write the config with every default filled in, so that later defaults cannot change the run."""
        config = (setup := self.rig.setup).config.applicable()
        if setup.urdf:
            config["robot"] |= {"urdf": "robot.urdf", "xacro_arguments": {}}
            self._write("robot.urdf", setup.urdf.encode())
        if setup.reference is not None:
            config["task"]["reference"] = "reference.csv"
            self._write("reference.csv", setup.reference)
        self._write("config.yaml", yaml.safe_dump(config, sort_keys=False, default_flow_style=None).encode())

    def add_episode(self, episode: Episode) -> None:
        if episode.origin != self.origin:
            raise InputError(f"{self.folder}: holds {self.origin} episodes, and this one is {episode.origin}.")
        self._write(f"episodes/{episode.number:06}.npz", episode.to_bytes())

    def add_version(self, version: Version) -> None:
        self._write(f"versions/{version.number:06}.npz", version.to_bytes())

    def add_update(self, update: Update) -> None:
        """Store a decision. This is what puts a version in force."""
        self._write(f"updates/{update.episode:06}.json", json.dumps(asdict(update), indent=1).encode())

    def exclude(self, numbers: set[int]) -> None:
        """Set which episodes are not fitted."""
        self._write("excluded.json", json.dumps(sorted(numbers)).encode())

    def set_opinions(self, opinions: Opinions) -> None:
        self._write("opinions.json", opinions.model_dump_json().encode())

    def close(self) -> None:
        self._lock.release()
