"""All that the expert's node decides: whose motion the robot follows, which version it runs, and what is kept."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from robot_learning.control.expert import Expert
from robot_learning.control.following import Following, Goal
from robot_learning.control.forecast import Forecast
from robot_learning.control.keeper import Keeper
from robot_learning.control.lesson import Lesson
from robot_learning.control.recorder import Recorder
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Controller, Estimate, Fault, Law, Mark, Request, Step
from robot_learning.records.version import Offer, Version
from robot_learning.runs.store import RobotStore
from robot_learning.tasks.build import build_task


class RobotSide:
    """It needs no learner. `announce` gives the other nodes a version, and `halt` has the guard stop the robot."""

    def __init__(
        self,
        rig: Rig,
        folder: Path,
        announce: Callable[[Version], None],
        halt: Callable[[Fault], None],
        patience: float | None = None,
    ) -> None:
        self._announce, self._halt, task = announce, halt, build_task(rig)
        self.store, self._rig, self._rng = RobotStore(folder, rig), rig, np.random.default_rng(0)
        self.keeper = Keeper(rig, self.store.offer())
        self.expert = Expert(rig, self.keeper.version)
        self.recorder = Recorder(rig, self.expert, task, halt, patience)
        self.following, self._task = Following(rig, self.expert, task), task
        task.style = self.expert.version.taught.get("style")
        self.forecast = Forecast(rig)
        self.marks: dict[int, Mark] = {}
        """What the operator has said of this launch's episodes."""
        self.recorder.resume(*self.store.recover())
        self.following.trust = self.keeper.trust

    def _switch(self) -> None:
        """An episode stays on its version to its end."""
        keeper, expert = self.keeper, self.expert
        if not self.recorder.activity and expert.version is not keeper.version:
            expert.adopt(keeper.version)
            self._task.style = keeper.version.taught.get("style")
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
            goal, "an episode is running; wait until learning is done" if self.recorder.activity else ""
        )

    def request(self, request: Request) -> None:
        """Begin the episode, if the robot is free."""
        if self.following.active:
            return
        if self.keeper.change and request.episode != self.recorder.episode:  # Learning is the cure.
            self.keeper.restore()
            self._switch()
        self.recorder.request(request)

    def perform(self) -> str:
        """Let the taught policy drive, or return why it may not. One that needs no course goes on until stopped."""
        recorder, version, sights = self.recorder, self.expert.version, self._rig.config.teaching.sights
        if not version.part("skill"):
            return "no policy has been taught; see `teaching.method`, or `robot-learning improve`"
        if recorder.activity or self.following.active or not (recorder.last and recorder.last.driven):
            return "the robot is not started and idle"
        if (mapped := bool({"course", "road"} & {*sights})) and (refusal := self._task.refusal(recorder.last.state)):
            return refusal
        recorder.teach(self._rng, demonstration=False, mapped=mapped)
        return ""

    def mark(self, mark: Mark) -> None:
        """Take the operator's word on the episode that is running, or else on the last."""
        if self.recorder.episode:
            self.marks[self.recorder.episode] = mark

    def plan(self, estimate: Estimate) -> Law | None:
        """Return a new law if one is due."""
        if not self.recorder.activity and self.keeper.notice(estimate):
            self._switch()
        return self.expert.plan(estimate)

    def hear(self, step: Step) -> None:
        """Take the guard's next step."""
        recorder, recording = self.recorder, not self.recorder.finished
        recorder.hear(step)
        self.following.hear(step)
        if isinstance(lesson := recorder.activity, Lesson) and lesson.course and step.controller == Controller.TAUGHT:
            self.forecast.hear(step, lesson.course.rows(lesson.row)[0])
        else:
            self.forecast.hear(step)
        if recording:
            self.store.spool(recorder.episode, recorder.end, recorder.steps, recorder.finished)
            if self.store.failure and step.controller != Controller.HOLD:
                self._halt(Fault.DISK_FAILED)
        self._switch()

    def close(self) -> None:
        """Wait until all is on the disk."""
        if not self.recorder.finished:
            self.store.spool(self.recorder.episode, self.recorder.end, self.recorder.steps, True)
        self.store.close()
