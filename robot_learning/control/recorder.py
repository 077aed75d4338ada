"""The robot's side of an episode: start it when asked, and keep its steps until the learner has them."""

import math
from collections.abc import Callable

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.aversion import Aversion, bend
from robot_learning.control.course import Course
from robot_learning.control.expert import Expert
from robot_learning.control.lesson import Lesson
from robot_learning.control.passes import Pass, Planning, at_rest
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.control.teachers import build_teacher
from robot_learning.errors import InputError
from robot_learning.records.messages import Controller, Errand, Fault, Request, Step
from robot_learning.records.seeds import Stream, generator

PATIENCE = 20.0
"""An episode begins after this long [s] even if the robot has not settled at its start."""


class Recorder:
    """Hears the guard's steps and the learner's requests, and tells the expert what to follow.

    `halt` has the guard stop the robot. A plan is awaited for `patience` seconds; by default until it is made.
    """

    def __init__(
        self, rig: Rig, expert: Expert, task: Task, halt: Callable[[Fault], None], patience: float | None = None
    ) -> None:
        self._rig, self._expert, self._task, self._halt = rig, expert, task, halt
        self._teacher, self._planning = build_teacher(rig, expert.version), Planning[Array](patience)
        self.episode = 0
        self.steps: list[Step] = []
        self.finished = True
        self.activity: Pass | Lesson | None = None
        self.last: Step | None = None
        self._prepared: Request | None = None
        self.end, self._asked = 0.0, math.inf
        self.unbent = rig.robot.home[None]
        """The last pass as the task gave it."""
        self.refusal = self.obstacle = ""
        """Why the episode that is asked for cannot begin, and what kept the last from going as it should."""
        if rig.steerable:  # Compiles.
            rig.places(rig.robot.home)
        if self._teacher:
            self._teacher.motions(Course(rig, rig.robot.home[None], 0), rig.robot.home[None], np.zeros(1, int))

    def resume(self, episode: int, end: float, steps: list[Step]) -> None:
        """Take up what was kept of an episode before a restart, so that the learner can still have it."""
        self.episode, self.end, self.steps = episode, end, steps
        if steps and not (steps[-1].fault or steps[-1].stamp >= end - 1.5 * self._rig.dt):
            steps[-1] = steps[-1]._replace(fault=int(Fault.EXPERT_SILENT))

    def _rest(self, step: Step) -> Array:
        """A governor may have been holding the robot a little away from its target."""
        return step.state if self._rig.robot.objective else step.desired

    def request(self, request: Request) -> None:
        """Begin the episode, if it is new and the robot is running on its version. Asking again is harmless."""
        last = self.last
        if self.activity or request.episode == self.episode or not (last and last.driven):
            return
        if not last.version == self._expert.version.number == request.version:
            return
        self._asked = min(self._asked, last.stamp)
        self.refusal = self._task.refusal(last.state)
        if self.refusal or not (self._task.ready(last.state) or last.stamp - self._asked > PATIENCE):
            return
        rng = generator(request.seed, Stream.REFERENCE, request.episode)
        if request.errand:
            self.teach(rng, request.errand == Errand.DEMONSTRATION)
        else:
            self._begin_pass(request, rng, last)
        if self.activity:
            self.episode, self.steps, self.finished, self._asked = request.episode, [], False, math.inf
            self.end = self.activity.end

    def teach(self, rng: np.random.Generator, demonstration: bool, mapped: bool = True) -> None:
        """Begin a lesson from where the robot rests; unless `mapped`, with no course."""
        assert self.last
        weights = self._rig.model(self._expert.version).weights
        course = self._task.course(rng, self._rest(self.last), weights) if mapped else None
        if self._teacher:
            self._teacher.adopt(self._expert.version)
        self.activity = Lesson(self._rig, self._expert, course, self._teacher, demonstration, self._halt, rng)

    def _begin_pass(self, request: Request, rng: np.random.Generator, last: Step) -> None:
        rig, version = self._rig, self._expert.version
        probing, weights = version.probes and not request.trust, rig.model(version).weights

        def plan() -> Array:
            states = self._task.episode(rng, self._rest(last), probing, weights, rig.pace(request.trust))
            self._rng, self.unbent, self.obstacle, taught = rng, states, "", version.part("aversion")
            try:
                offsets = (
                    bend(rig, Aversion(**taught), states) if taught and rig.config.teaching.method == "eil" else None
                )
                return states if offsets is None else self._task.bent(states, offsets, weights)
            except InputError as error:
                self.obstacle = f"could not avoid what was taught: {error}"
                return states

        if request != self._prepared:
            self._planning.drop()
        self._prepared = request
        if (states := self._planning.result(plan)) is not None:
            self.activity = Pass(
                rig,
                self._expert,
                self._task,
                self._planning,
                self.unbent,
                request.trust,
                lambda s: self._exploration(s, probing),
            )
            self.activity.follow(states, last.stamp + rig.dt)

    def _exploration(self, states: Array, probing: bool) -> Array | None:
        """Return the version's noise for each step, as `Law.noise` has it, with the task's own probes."""
        control, steps = self._expert.version.control, np.arange(len(states))
        if "noise_size" not in control:
            return None
        (period, share_of_time, normal), shape = control["noise_form"], (len(steps), 1, self._rig.robot.input_size)
        draws = self._rng.standard_normal(shape) if normal else self._rng.uniform(-1, 1, shape)
        noise = draws[steps // max(round(period / self._rig.dt), 1)] * control["noise_size"]
        noise[round(share_of_time * (len(steps) - 1)) :] = 0
        noise[:, 0] += self._task.probes(states) if probing else 0
        return noise

    def hear(self, step: Step) -> None:
        """Take the guard's next step."""
        self.last = step
        if activity := self.activity:
            noted = activity.hear(step)
            if not self.finished:
                self.steps += [noted] if noted else []
                self.finished, self.end = activity.over, step.stamp if activity.over else activity.end
                self.episode -= self.finished and not self.steps  # Nobody began it, so it is asked for again.
            if isinstance(activity, Pass) and activity.problem:
                self.obstacle = f"could not rejoin the task: {activity.problem}"
            self.activity = None if activity.over else activity
        if not self.activity:
            self._idle(step)

    def _idle(self, step: Step) -> None:
        """Hold the robot wherever it was last brought to rest."""
        expert = self._expert
        if not step.driven:
            self._planning.drop()
        if step.controller == Controller.RETURNING:
            if not expert.target and at_rest(self._rig, step.desired):
                expert.stay(step.desired)
                expert.since = step.stamp
        elif not step.driven and expert.target:
            expert.follow(None, 0.0)
        elif step.driven and not expert.target:
            expert.stay(self._task.rest_after(step.desired, step.state))
