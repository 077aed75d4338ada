"""A campaign's folder: what it is of, and a file for each case that has figures."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from robot_learning.errors import InputError
from robot_learning.files import PARTIAL_SUFFIX, release, write_atomically
from robot_learning.runs.writer import LOCK, lock_folder
from robot_learning.workflows.campaign.figures import Figures
from robot_learning.workflows.campaign.plan import Case, Plan

MANIFEST = "campaign.json"


def _check(folder: Path, identity: dict[str, str | None]) -> None:
    if not (folder / MANIFEST).exists():
        if folder.is_file() or any(p.name != LOCK and p.suffix != PARTIAL_SUFFIX for p in folder.glob("*")):
            raise InputError(f"{folder}: exists and is not a campaign. Choose a new or empty folder.")
        return
    try:
        stored = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / MANIFEST}: damaged. Use a new folder.") from error
    if other := [name for name, own in identity.items() if stored.get(name) != own]:
        names = " and ".join(other).replace("_", " ")
        raise InputError(f"{folder}: is of a campaign with another {names}. Use a new folder.")


class Store:
    """Holds the folder's lock until `close`. Every file appears whole or not at all."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        version = hashlib.sha256(plan.version.to_bytes()).hexdigest()[:16] if plan.version else None
        identity = {"config": plan.digest, "learned_version": version, "release": release()}
        self._folder = folder = folder.expanduser()
        _check(folder, identity)
        self._lock = lock_folder(folder, "campaign")
        try:
            _check(folder, identity)
            for leftover in folder.rglob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            write_atomically(folder / MANIFEST, json.dumps(identity, indent=1).encode())
        except BaseException:
            self.close()
            raise

    def _path(self, case: Case) -> Path:
        return self._folder / f"cases/{case.variant.digest}/{case.plant}-{case.seed}.json"

    def get(self, case: Case) -> Figures | None:
        """Return a case's figures, unless they are absent or damaged."""
        with suppress(FileNotFoundError, ValueError):
            return Figures.model_validate_json(self._path(case).read_bytes())
        return None

    def add(self, case: Case, figures: Figures) -> None:
        self._path(case).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path(case), figures.model_dump_json().encode())

    def close(self) -> None:
        self._lock.release()
