"""Bounded reads and atomic writes."""

import hashlib
import os
from functools import cache
from pathlib import Path

import platformdirs

from robot_learning import __version__
from robot_learning.errors import InputError

PARTIAL_SUFFIX = ".partial"


def cache_folder() -> Path:
    """Return the folder for what can be computed again: the user's cache, or `ROBOT_LEARNING_CACHE`."""
    folder = Path(os.environ.get("ROBOT_LEARNING_CACHE") or platformdirs.user_cache_path("robot_learning"))
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


@cache
def release() -> str:
    """Return the package's version with a hash of its source, which tells apart two checkouts of one version."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return f"{__version__}+{hashlib.sha256(b''.join(source.read_bytes() for source in sources)).hexdigest()[:12]}"


def read_input(path: Path, max_megabytes: int) -> bytes:
    """Return a user's file, or raise an error that names it."""
    try:
        with path.open("rb") as file:
            data = file.read(max_megabytes * 2**20 + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    if len(data) > max_megabytes * 2**20:
        raise InputError(f"{path}: larger than the limit of {max_megabytes} MB. Is it the right file?")
    return data


def write_atomically(path: Path, data: bytes) -> None:
    """Leave `path` as it was or wholly replaced, whenever the process or the power dies."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
