"""All that the expert's node decides: whose motion the robot follows, which version it runs, and what is kept."""

from collections.abc import Callable
from pathlib import Path

from robot_learning.control.expert import Expert
from robot_learning.control.following import Following, Goal
from robot_learning.control.keeper import Keeper
from robot_learning.control.recorder import Recorder
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Estimate, Fault, Law, Request, Step
from robot_learning.records.version import Offer, Version
from robot_learning.runs.store import RobotStore
from robot_learning.tasks.build import build_task


class RobotSide:
    """It needs no learner. `announce` gives the other nodes a version, and `halt` has the guard stop the robot."""

    def __init__(
        self, rig: Rig, folder: Path, announce: Callable[[Version], None], halt: Callable[[Fault], None]
    ) -> None:
        self._announce, self._halt, task = announce, halt, build_task(rig)
        self.store = RobotStore(folder, rig)
        self.keeper = Keeper(rig, self.store.offer())
        self.expert = Expert(rig, self.keeper.version)
        self.recorder, self.following = Recorder(rig, self.expert, task), Following(rig, self.expert, task)
        self.recorder.resume(*self.store.recover())
        self.following.trust = self.keeper.trust

    def _switch(self) -> None:
        """An episode stays on its version to its end."""
        keeper, expert = self.keeper, self.expert
        if self.recorder.finished and expert.version is not keeper.version:
            expert.adopt(keeper.version)
            self.following.trust, expert.trust = keeper.trust, keeper.trust * self.following.active
            self._announce(keeper.version)

    def take(self, offer: Offer) -> None:
        """Run the learner's version, and keep it for launches without a learner."""
        known = self.keeper.offer
        if (offer.episode, offer.trust, offer.version.fingerprint) != (
            known.episode,
            known.trust,
            known.version.fingerprint,
        ):
            self.keeper.take(offer)
            self.store.keep(offer)
            self._switch()

    def grasp(self, mass: float) -> None:
        """Take an announced load. One model cannot explain an episode in which that changes."""
        changed = mass != self.keeper.load
        self.keeper.grasp(mass)
        if changed and not self.recorder.finished:
            self._halt(Fault.LOAD_CHANGED)
        self._switch()

    def submit(self, goal: Goal) -> None:
        """Follow a user's motion, unless an episode is running."""
        self.following.submit(
            goal, "" if self.recorder.finished else "an episode is running; wait until learning is done"
        )

    def request(self, request: Request) -> None:
        """Begin the episode, if the robot is free."""
        if self.following.active:
            return
        if self.keeper.change and request.episode != self.recorder.episode:  # Learning is the cure.
            self.keeper.restore()
            self._switch()
        self.recorder.request(request)

    def plan(self, estimate: Estimate) -> Law | None:
        """Return a new law if one is due."""
        if self.recorder.finished and self.keeper.notice(estimate):
            self._switch()
        return self.expert.plan(estimate)

    def hear(self, step: Step) -> None:
        """Take the guard's next step."""
        recorder, recording = self.recorder, not self.recorder.finished
        recorder.hear(step)
        self.following.hear(step)
        if recording:
            self.store.spool(recorder.episode, recorder.end, recorder.steps, recorder.finished)
            if self.store.failure and step.driven:
                self._halt(Fault.DISK_FAILED)
            self._switch()

    def close(self) -> None:
        """Wait until all is on the disk."""
        if not self.recorder.finished:
            self.store.spool(self.recorder.episode, self.recorder.end, self.recorder.steps, True)
        self.store.close()
