"""Hand out jobs, and hand out again those whose worker is lost."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from robot_learning.workflows.pool.worker import Failure

ATTEMPTS = 3
"""A job that has lost so many workers is taken to be what kills them."""


class WorkerLostError(Exception):
    """A job's process or node died under it."""


class Pool(ABC):
    """Workers for jobs that depend on their arguments alone. `say` tells the user of what befalls them."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    @abstractmethod
    def _capacity(self) -> int:
        """Return how many jobs may be out at once."""

    @abstractmethod
    def _submit(self, job: str, arguments: tuple[Any, ...], timeout: int) -> Future[Any]:
        """Have a worker `serve` a job."""

    @abstractmethod
    def _collect(self, future: Future[Any]) -> Any:
        """Return a finished job's result, or raise `WorkerLostError`."""

    @abstractmethod
    def close(self) -> None:
        """End every job that is still out."""

    def run(self, job: str, calls: Iterable[tuple[Any, ...]], timeout: int = 0) -> Iterator[tuple[int, Any]]:
        """Call `module:name` with each of `calls`. As one ends, yield its index and result or `Failure`."""
        waiting = deque((index, arguments, 1) for index, arguments in enumerate(calls))
        out: dict[Future[Any], tuple[int, tuple[Any, ...], int]] = {}
        while waiting or out:
            for _ in range(min(self._capacity() - len(out), len(waiting))):
                call = waiting.popleft()
                out[self._submit(job, call[1], timeout)] = call
            for future in wait(out, timeout=5, return_when=FIRST_COMPLETED).done:
                index, arguments, attempt = out.pop(future)
                try:
                    result = self._collect(future)
                except WorkerLostError:
                    if attempt < ATTEMPTS:
                        self._say("A worker was lost. Its job will run again.")
                        waiting.appendleft((index, arguments, attempt + 1))
                        continue
                    result = Failure(f"its worker died {ATTEMPTS} times, perhaps for want of memory")
                yield index, result
