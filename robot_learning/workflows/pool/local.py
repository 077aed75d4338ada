"""Workers on this computer."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any

from robot_learning.workflows.pool.base import Pool, WorkerLostError
from robot_learning.workflows.pool.worker import serve


def _begin(lifeline: Connection, scratch: str) -> None:
    """Leave Ctrl-C and standard output to the parent, and end when it lets go of the lifeline, or is killed."""

    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    tempfile.tempdir = scratch
    threading.Thread(target=watch, daemon=True).start()


class LocalPool(Pool):
    """Each process has an executor of its own, since one death breaks all of an executor's jobs.

    They are forks of a server that has imported the first job's module, so that all start as quickly as one.
    """

    def __init__(self, workers: int | None, say: Callable[[str], None]) -> None:
        super().__init__(say)
        self._workers, self._context = (
            workers or len(os.sched_getaffinity(0)),
            multiprocessing.get_context("forkserver"),
        )
        self._lifeline, self._held = self._context.Pipe(duplex=False)
        self._scratch = tempfile.TemporaryDirectory()
        """For the jobs' temporary files, which a worker that dies cannot remove."""
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[Future[Any], ProcessPoolExecutor] = {}

    def _capacity(self) -> int:
        return self._workers

    def _submit(self, job: str, arguments: tuple[Any, ...], timeout: int) -> Future[Any]:
        self._context.set_forkserver_preload([job.partition(":")[0]])
        given = self._lifeline, self._scratch.name
        executor = self._idle.pop() if self._idle else ProcessPoolExecutor(1, self._context, _begin, given)
        try:
            future = executor.submit(serve, job, arguments, timeout)
        except BrokenProcessPool:  # It died while idle.
            executor.shutdown()
            return self._submit(job, arguments, timeout)
        self._busy[future] = executor
        return future

    def _collect(self, future: Future[Any]) -> Any:
        executor = self._busy.pop(future)
        if isinstance(future.exception(), BrokenProcessPool):
            executor.shutdown()
            raise WorkerLostError
        self._idle.append(executor)
        return future.result()

    def close(self) -> None:
        for executor in self._idle:
            executor.shutdown()
        self._held.close()
        for executor in self._busy.values():
            executor.shutdown()
        self._lifeline.close()
        self._scratch.cleanup()
