"""One lesson on the robot's side. The pilot has the robot, and a teacher, a person or the policy has the pilot."""

from collections.abc import Callable

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.course import Course, decision_steps, observe
from robot_learning.control.expert import Expert
from robot_learning.control.features import feature_size
from robot_learning.control.passes import LONGEST_AWAY
from robot_learning.control.rig import Rig
from robot_learning.control.teachers import Teacher
from robot_learning.records.messages import NOTHING, Controller, Estimate, Fault, Step

SLOWEST = 2.5
"""A lesson that takes this many times as long as its course, and `SPARE` seconds more, has failed."""
SPARE, AFTER_A_PERSON = 3.0, 2.0
"""The second is how far along the course the robot is looked for while a person has it [s]."""
SWAY, SWAY_TIME, SWAYED = 0.1, 0.6, ("dagger", "hg_dagger", "aggrevate", "aggrevated")
"""As a share of the greatest motion, up to 0.3 m/s; and [s]. The other methods copy a demonstration as it is."""


class Lesson:
    """Without a course it goes on until the robot is stopped or taken over."""

    end = np.inf

    def __init__(
        self,
        rig: Rig,
        expert: Expert,
        course: Course | None,
        teacher: Teacher | None,
        demonstration: bool,
        halt: Callable[[Fault], None],
        rng: np.random.Generator,
    ) -> None:
        self._rig, self._expert, self.course, self._teacher, self._halt = rig, expert, course, teacher, halt
        self.demonstration, self.row, self._steps = demonstration, np.zeros(1, int), decision_steps(rig)
        self._rest, home = np.zeros(len(rig.pilot.names)), rig.robot.home[None]
        self._unseen = observe(rig, course, home, self.row, np.zeros((1, feature_size(rig))))[0] * np.nan
        self._observation, self._label = self._unseen, self._rest * np.nan
        self.waiting = self.by_hand = demonstration and not teacher
        """Whether a person has yet to begin the demonstration."""
        self._rng, self._swaying, self.swayed = rng, self._rest, bool(teacher) and rig.config.teaching.method in SWAYED
        self._began: float | None = None
        self._allowed: Array | None = None
        self._person, self._away, self._own, self.over = False, 0.0, 0.0, False
        expert.follow(None, 0.0)
        expert.cue = self._cue

    def _strayed(self, course: Course, state: Array) -> bool:
        """Return whether the robot is much further from its course than it has been; a car, once it has stopped."""
        rig = self._rig
        stop = rig.robot.braking(state, rig.dt) if rig.pilot.rolls else state[None]
        off = np.abs(rig.deviations(stop[-1:], course.rows(course.nearest(stop[-1:], self.row, 0, 2 * len(stop)))))[0]
        self._allowed = np.minimum(off, np.inf if self._allowed is None or self._person else self._allowed)
        return bool((off > self._allowed + rig.config.control.abort_error).any())

    def _cue(self, estimate: Estimate) -> tuple[float, Array, Array]:
        """Return the lesson's part of a law."""
        rig, course, state = self._rig, self.course, estimate.state[None]
        self._began = estimate.stamp if self._began is None else self._began
        time = max(estimate.stamp - self._began, 0.0)
        if len(estimate.features) != feature_size(rig):
            self._halt(Fault.PERCEPTION_LOST)
        if self.waiting or len(estimate.features) != feature_size(rig):
            return time, NOTHING, self._rest
        if course:
            span = round(AFTER_A_PERSON / rig.dt) if self._person and len(course.states) > 1 else None
            self.row = course.nearest(state, self.row, self._steps, span)
            if self._strayed(course, estimate.state) and not self._person:
                self._halt(Fault.ERROR_TOO_LARGE)
        self._observation = observe(rig, course, state, self.row, estimate.features[None])[0]
        if course and self._teacher and (self.demonstration or rig.config.teaching.method == "dagger"):
            self._label = self._teacher.motions(course, state, self.row)[0]
        return time, self._observation, np.nan_to_num(self._label) + self._sway() if self.demonstration else NOTHING

    def _sway(self) -> Array:
        """Return noise on a teacher's motion, so that its labels also show the way back to the course."""
        if self.swayed:
            kept, size = np.exp(-self._steps * self._rig.dt / SWAY_TIME), np.minimum(SWAY * self._rig.pilot.most, 0.3)
            self._swaying = kept * self._swaying + np.sqrt(1 - kept**2) * self._rng.normal(0, size)
        return self._swaying

    def hear(self, step: Step) -> Step | None:
        """Return the step as it is recorded, with the decision that was made since the last; None before the start."""
        rig, course, self._person = self._rig, self.course, step.controller == Controller.PERSON
        self.waiting &= not self._person
        if not self.waiting:
            self._own += rig.dt * (step.controller in (Controller.TEACHER, Controller.TAUGHT))
            self._away += rig.dt * (step.controller in (Controller.PERSON, Controller.PAUSED))
        if course and self._own > SLOWEST * course.last * rig.dt + SPARE:
            self._halt(Fault.ERROR_TOO_LARGE)
        if self.by_hand:
            done = not (self.waiting or self._person)
        else:
            done = bool(self.row[0] >= course.last) if course else self._person
        if done or step.controller == Controller.HOLD or (course and self._away > LONGEST_AWAY):
            self.over, self._expert.cue = True, None
        if self.waiting:
            return None
        label = step.motion if self._person and np.isfinite(self._observation[0]) else self._label
        desired = course.rows(self.row)[0] if course else step.desired
        step = step._replace(desired=desired, observation=self._observation, label=label)
        self._observation, self._label = self._unseen, self._rest * np.nan
        return step
