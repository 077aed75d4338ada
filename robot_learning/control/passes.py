"""One pass of the task on the robot's side: planned with what was taught, left to a person, and taken up again."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.expert import Expert
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.errors import InputError
from robot_learning.records.messages import Controller, Fault, Step
from robot_learning.records.reference import Reference

LONGEST_AWAY = 120.0
"""An episode ends once the robot has been out of its own hands for this long in all [s]."""
PERSONS_PACE, SLACK = 2.0, 2.0
"""A pass is taken up at most this many times the takeover's length further on, and this much more [s]."""
T = TypeVar("T")


def at_rest(rig: Rig, state: Array) -> bool:
    """Return whether a pilot's state, which is exact, is at rest."""
    return not state[rig.robot.pose_size : rig.robot.measured_size].any()


class Planning(Generic[T]):
    """Work on another thread, so that a long plan never keeps the expert silent. With no `patience`, it is awaited."""

    def __init__(self, patience: float | None) -> None:
        self._worker, self._patience = ThreadPoolExecutor(1), patience
        self._work: Future[T] | None = None
        self.late = False
        """Whether the last result took longer than the patience [s]."""

    def result(self, work: Callable[[], T]) -> T | None:
        """Begin the work, unless some is under way; return its result once there is one."""
        self.late = self._work is not None
        if not self._work:
            wait([work_ := self._worker.submit(work)], self._patience)
            self._work = work_
        if not self._work.done():
            return None
        done, self._work = self._work, None
        return done.result()

    def drop(self) -> None:
        self._work = None


class Pass:
    """`noise` gives the exploration along a target's states."""

    def __init__(
        self,
        rig: Rig,
        expert: Expert,
        task: Task,
        planning: Planning[Array],
        unbent: Array,
        trust: float,
        noise: Callable[[Array], Array | None],
    ) -> None:
        self._rig, self._expert, self._task, self._planning = rig, expert, task, planning
        self._trust, self._noise, self._away, self.over = trust, noise, 0.0, False
        self._left_at: float | None = None
        self.problem = ""
        """Why it could not be taken up again, if it could not."""
        self._unbent = Reference(unbent, rig.dt)

    def follow(self, states: Array, start: float) -> None:
        self._target, self._left_at = Reference(states, self._rig.dt, start), None
        self._expert.follow(self._target, self._trust, self._noise(states))
        self.end = start + self._target.duration

    def hear(self, step: Step) -> Step:
        """Return the step as it is recorded: in a takeover, `desired` is the unbent pass as it would have gone on."""
        rig, expert = self._rig, self._expert
        if step.controller == Controller.HOLD:
            self.over = True
        elif step.driven or (step.controller == Controller.RETURNING and self._left_at is None and expert.target):
            self.over = step.driven and step.stamp >= self.end - 1.5 * rig.dt
            if self.over:
                expert.stay(self._task.rest_after(self._target.states[-1], step.state))
        else:
            fault = int(Fault.OVERRIDDEN) if self._leave(step) else step.fault
            return step._replace(desired=self._unbent.sample(step.stamp, 1)[0], fault=fault)
        return step

    def _leave(self, step: Step) -> bool:
        """Take a step that is not the robot's own; return whether it cuts the pass short."""
        rig, self._away = self._rig, self._away + self._rig.dt
        if self._left_at is None:
            self._left_at, here = step.stamp, self._target.sample(step.stamp, 1)
            row = ((self._unbent.states - here)[:, : rig.robot.measured_size] ** 2).sum(axis=1).argmin()
            self._unbent = self._unbent._replace(start=step.stamp - row * rig.dt)
            self._expert.follow(None, 0.0)
        resting = at_rest(rig, step.desired)
        if step.controller != Controller.RETURNING:
            self._planning.drop()
        elif resting or self._task.rejoins_moving:
            try:
                self._rejoin(step, self._left_at, resting)
            except InputError as error:  # It may yet work more slowly.
                self.over, self.problem = resting, str(error).rstrip(". ") * resting
                return resting
        self.over |= self._away > LONGEST_AWAY
        return self._away > LONGEST_AWAY

    def _rejoin(self, step: Step, left_at: float, resting: bool) -> None:
        rig, target, weights = self._rig, self._target, self._rig.model(self._expert.version).weights
        first = int(np.clip((left_at - target.start) / rig.dt, 0, len(target.states) - 1))
        within = math.ceil((PERSONS_PACE * (step.stamp - left_at) + SLACK) / rig.dt)
        states = self._planning.result(lambda: self._task.rejoin(step.desired, target.states[first:], within, weights))
        if states is None or (self._planning.late and not resting):
            return
        if len(states):
            self.follow(states, step.stamp)
            self._expert.since = step.stamp
        else:
            self.over = True
