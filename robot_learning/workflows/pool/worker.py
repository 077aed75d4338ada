"""What a worker does with a job. A job's arguments are plain data, so that no disk need be shared."""

import pkgutil
import signal
import traceback
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from threadpoolctl import threadpool_limits

from robot_learning.config.loading import Setup
from robot_learning.config.schema import Config
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.archive import pack, unpack


class Failure(NamedTuple):
    """What a job gives in place of a result."""

    reason: str


class UnfitWorkerError(InputError):
    """A worker is set up so that no job of ours can run on it."""


class _Overdue(BaseException):
    """Not an `Exception`, so that no job takes it for a fault of its own."""


def pack_rig(rig: Rig) -> bytes:
    """Return the config, the URDF and the reference."""
    setup, config = rig.setup, rig.config.model_dump(mode="json", exclude_unset=True)
    header = {"path": str(setup.path.absolute()), "config": config, "urdf": setup.urdf, "digest": rig.digest}
    files = {} if setup.reference is None else {"reference": np.frombuffer(setup.reference, np.uint8)}
    return pack(header, {"files": files})


@lru_cache(maxsize=2)
def unpack_rig(data: bytes) -> Rig:
    """Return the robot that was packed, as a simulated one."""
    own = unpack(data)
    reference = own["files"]["reference"].tobytes() if "files" in own else None
    remedy = "Install the same module on every node."
    try:
        rig = Rig(Setup(Path(own["path"]), Config.model_validate(own["config"]), own["urdf"], reference))
    except InputError as error:
        raise UnfitWorkerError(f"A worker cannot build the robot: {error} {remedy}") from error
    if rig.digest != own["digest"]:
        raise UnfitWorkerError(f"A worker has other equations for `{rig.config.robot.kind}`. {remedy}")
    return rig


def _overdue(*_: Any) -> NoReturn:
    raise _Overdue


def serve(job: str, arguments: tuple[Any, ...], timeout: int) -> Any:
    """Return what `module:name` returns, or a `Failure`. It has one thread, and `timeout` seconds if not 0."""
    function, earlier = pkgutil.resolve_name(job), signal.signal(signal.SIGALRM, _overdue)
    try:
        with threadpool_limits(1):
            signal.alarm(timeout)
            return function(*arguments)
    except UnfitWorkerError:
        raise
    except _Overdue:
        return Failure(f"it was not done after {timeout} s")
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return Failure(f"{type(error).__name__}: {error}")
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)
