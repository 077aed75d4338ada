"""Workers on a Ray cluster. Ray is an optional extra, and is imported only here."""

import logging
import re
import socket
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, redirect_stdout
from typing import Any

from robot_learning.errors import InputError
from robot_learning.files import release
from robot_learning.workflows.pool.base import Pool, WorkerLostError
from robot_learning.workflows.pool.worker import UnfitWorkerError

PATIENCE = 3.0
"""For the head to answer [s]."""
HTTP2_PREFACE, HTTP2_SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"


def _check_address(address: str) -> None:
    """Raise unless something there speaks gRPC's HTTP/2. Ray itself would go on trying for minutes."""
    remedy = "Give the HOST:PORT that `ray start --head` printed, such as 10.0.0.5:6379."
    if not (parts := re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)) or int(parts[2]) >= 2**16:
        raise InputError(f"--ray {address}: not an address. {remedy}")
    try:
        with socket.create_connection((parts[1], int(parts[2])), PATIENCE) as connection:
            connection.sendall(HTTP2_PREFACE)
            frame = connection.recv(4, socket.MSG_WAITALL)
    except (OSError, UnicodeError) as error:
        raise InputError(f"--ray {address}: no cluster answers there ({error}). {remedy}") from error
    if frame[3:] != HTTP2_SETTINGS:
        raise InputError(f"--ray {address}: what answers there is not Ray's head. {remedy}")


def _task(ours: str) -> Callable[..., tuple[str, Any]]:
    """Return a closure, which Ray sends as code, so that it runs on a node with any release of this package or none."""

    def task(job: str, arguments: tuple[Any, ...], timeout: int) -> tuple[str, Any]:
        node = f"The Ray node {socket.gethostname()}"
        try:
            from robot_learning.files import release

            if release() != ours:
                return f"{node} has robot_learning {release()}", None
            from robot_learning.workflows.pool.worker import serve

            return "", serve(job, arguments, timeout)
        except ImportError as error:
            return f"{node} has another robot_learning or none ({error})", None

    return task


class RayPool(Pool):
    """A job takes one of the cluster's CPUs. At most `workers` run at once."""

    def __init__(self, address: str, workers: int | None, say: Callable[[str], None]) -> None:
        super().__init__(say)
        _check_address(address)
        try:
            import ray
        except ImportError as error:
            raise InputError('--ray needs Ray. In this package\'s folder: pip install ".[ray]"') from error
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            remedy = "Run this on one of its nodes, with the same Python and Ray."
            raise InputError(f"--ray {address}: cannot join the cluster: {error} {remedy}") from error
        self._ray, self._workers, self._cpus = ray, workers, -1
        self._stack = ExitStack()
        self._stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints the news of a lost node.
        self._stack.callback(ray.shutdown)
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_task(release()))

    def _capacity(self) -> int:
        """Twice the CPUs: none waits for its next job, and an autoscaler sees that more are wanted."""
        if (cpus := int(self._ray.cluster_resources().get("CPU", 0))) != self._cpus:
            self._say(f"The cluster has {cpus} CPU{'s' * (cpus != 1)}." + " Waiting for a node to join." * (not cpus))
            self._cpus = cpus
        return self._workers or 2 * max(cpus, 1)

    def _submit(self, job: str, arguments: tuple[Any, ...], timeout: int) -> Future[Any]:
        return self._remote.remote(job, arguments, timeout).future()

    def _collect(self, future: Future[Any]) -> Any:
        error = future.exception()
        if isinstance(error, self._ray.exceptions.RayTaskError):
            raise error.cause
        if isinstance(error, self._ray.exceptions.RayError):
            raise WorkerLostError from error
        mismatch, result = future.result()
        if mismatch:
            raise UnfitWorkerError(f"{mismatch}, and this one has {release()}. Install the same on every node.")
        return result

    def close(self) -> None:
        self._stack.close()
