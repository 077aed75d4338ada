"""What the robot's side keeps on its own disk: the learner's last offer, and the episode that the learner may lack.

A thread does the writing, so a slow disk never delays a law.
"""

import os
import queue
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.files import write_atomically
from robot_learning.records.messages import Step
from robot_learning.records.version import Offer
from robot_learning.records.wire import flatten, unflatten
from robot_learning.runs.run import DAMAGE, ROBOT_FOLDER, Run

SYNC_PERIOD = 0.4
"""Steps reach the disk this often [s]."""


class RobotStore:
    """The spool is doubles: the episode's number, the stamp at which it ends, a step's length, and then the steps."""

    def __init__(self, folder: Path, rig: Rig) -> None:
        self._run, self._rig, self._folder = folder, rig, folder / ROBOT_FOLDER
        self._offer, self._spool = self._folder / "offer.npz", self._folder / "episode.spool"
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._episode = self._written = 0
        self.failure = ""
        """Why the last write failed, if it did."""

    def offer(self) -> Offer:
        """Return the later of the run's version and the one kept here; at first, version 0."""
        offers = [Run(self._run).offer()] if Run.started(self._run) else []
        if self._offer.exists():
            try:
                offers.append(Offer.from_bytes(self._offer.read_bytes()))
            except DAMAGE as error:
                raise InputError(f"{self._offer}: damaged. Delete it, and the learner will send it again.") from error
        offer = max(offers, key=lambda own: own.episode, default=None) or Offer(first_version(self._rig), 0, 0.0)
        self._rig.model(offer.version)
        return offer

    def recover(self) -> tuple[int, float, list[Step]]:
        """Return the spooled episode's number, its planned end, and its whole steps."""
        values = np.fromfile(self._spool) if self._spool.is_file() else np.zeros(0)
        if len(values) < 3 or not values[2] >= 1:
            return 0, 0.0, []
        width = int(values[2])
        rows = values[3 : 3 + (len(values) - 3) // width * width].reshape(-1, width)
        whole = np.logical_and.accumulate(rows[:, 0] > 0)  # After a power cut, a file can end in zeros.
        steps = [unflatten(Step, row) for row in rows[whole]]
        self._episode, self._written = int(values[0]), len(steps)
        return self._episode if steps else 0, float(values[1]), steps

    def _submit(self, job: Callable[[], None]) -> None:
        if not self._thread.ident:
            self._thread.start()
        self._jobs.put(job)

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                job()
            except OSError as error:
                self.failure = f"{self._folder}: {error.strerror}"

    def keep(self, offer: Offer) -> None:
        """Store an offer."""
        self._submit(lambda: write_atomically(self._offer, offer.to_bytes()))

    def spool(self, episode: int, end: float, steps: list[Step], finished: bool) -> None:
        """Add what is new of an episode, if enough is."""
        first = self._written if episode == self._episode else 0
        if len(steps) <= first or (first and not finished and (len(steps) - first) * self._rig.dt < SYNC_PERIOD):
            return
        self._episode, self._written, new = episode, len(steps), steps[first:]
        self.failure = self.failure if first else ""

        def write() -> None:
            if first and self.failure:  # Steps after a hole would be out of step with the file.
                return
            rows = np.array([flatten(step) for step in new])
            with self._spool.open("r+b" if first else "wb") as file:
                file.write(np.array([episode, end, rows.shape[1]]).tobytes())  # A takeover moves the end.
                file.seek(0, os.SEEK_END)
                file.write(rows.tobytes())
                file.flush()
                os.fsync(file.fileno())

        self._submit(write)

    def close(self) -> None:
        """Wait for the disk."""
        if self._thread.ident:
            self._jobs.put(None)
            self._thread.join()
