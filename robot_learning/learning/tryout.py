"""One pass of a policy on a plant, behind the guard, and its measures by the plant's true state."""

from typing import NamedTuple

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.course import Course, costs
from robot_learning.control.lesson import Lesson
from robot_learning.control.loop import Loop
from robot_learning.control.measures import from_zone, step_measures
from robot_learning.control.rig import Rig
from robot_learning.control.scoring import step_costs
from robot_learning.control.task import Task
from robot_learning.control.teachers import Teacher
from robot_learning.learning.experience import filtered
from robot_learning.learning.twin import Twin
from robot_learning.records.messages import NOTHING, Step, Wish
from robot_learning.records.plant import Body
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

SETTLING = 0.5
"""Before a lesson the robot holds its start for this long [s]."""
AHEAD = 6
"""A lesson's place on its course is of the predicted state, and at most this many rows ahead of the true one."""


class Tried(NamedTuple):
    means: dict[str, float]
    shortfall: Array = NOTHING
    """By how much the motion that the robot made fell short of the one that was commanded, on average."""
    clearance: float = np.inf
    """The least distance from the zone [m]."""


class Tryout:
    """Each method makes one pass, and returns None if the guard stopped it."""

    def __init__(self, rig: Rig, task: Task, plant: Body, version: Version, rng: np.random.Generator) -> None:
        self._rig, self._task, self._plant, self._rng = rig, task, plant, rng
        self._weights, self._loop = rig.model(version).weights, Loop(rig, version)
        self._loop.guard.fusion = None  # The plant gives whole states.
        self._steps = list[Step]()

    def _step(self, stamp: float) -> Step:
        self._loop.guard.hear_wish(Wish(enabled=1))
        step = self._loop.step(stamp, self._plant.measure())
        self._steps.append(step._replace(state=self._plant.true_state()))
        if isinstance(self._plant, Twin):
            self._plant.sliding = step.sliding
        self._plant.step(step.sent)
        return step

    def _streams(self, first: int) -> tuple[Array, Array]:
        return np.array([step.state for step in self._steps[first:]]), np.array([s.sent for s in self._steps[first:]])

    def tracking(self, weights: Array) -> Tried | None:
        """The tracking policy alone, on a pass that is paced by these weights."""
        rig, target = self._rig, self._task.draw(self._rng, weights)
        self._plant.reset(target.states[0], self._rng)
        settling = round(self._task.settling / rig.dt)
        (self._loop.expert.follow if settling else self._loop.engage)(Reference(target.states, rig.dt), 1.0)
        if any(self._step(tick * rig.dt).fault for tick in range(-settling, len(target.states))):
            return None
        states, commands = self._streams(settling)
        (errors,) = rig.dynamics.difference(states, target.states)
        measures = {"cost": step_costs(rig, errors, np.diff(commands, axis=0, prepend=commands[:1]))}
        measures |= step_measures(rig, states, target.states, commands)
        return Tried({name: float(own.mean()) for name, own in measures.items()})

    def steering(self, teacher: Teacher | None = None) -> Tried | None:
        """A policy that commands motion: `teacher`, or else the version's taught one."""
        rig, loop, start = self._rig, self._loop, self._task.start
        judged = self._task.judged(course := self._task.course(self._rng, start, self._weights))
        self._plant.reset(start, self._rng)
        loop.expert.stay(start)
        for tick in range(settling := round(SETTLING / rig.dt)):
            self._step(tick * rig.dt)
        longer, rows = Course(rig, course.states, judged.stop), list[int]()
        lesson = Lesson(rig, loop.expert, longer, teacher, bool(teacher), loop.guard.stop, self._rng)
        lesson.swayed = False
        while not lesson.over:
            lesson.hear(step := self._step(len(self._steps) * rig.dt))
            rows.append(int(lesson.row[0]))
        if step.fault:
            return None
        states, commands = self._streams(settling + (first := int(np.searchsorted(rows, judged.start))))
        desired = course.rows(course.nearest(states, np.maximum(np.array(rows[first:]) - AHEAD, 0), AHEAD))
        measures = {"cost": costs(rig, states, desired, eased=False), "time": np.array(1 / (len(states) * rig.dt))}
        measures |= step_measures(rig, states, desired, commands)
        asked, edge = np.array([step.motion for step in self._steps[-len(states) :]]), round(0.2 / rig.dt)
        shortfall = (asked - rig.pilot.hindsight(filtered(rig, states), rig.dt)[1])[edge:-edge].mean(axis=0)
        return Tried(
            {name: float(own.mean()) for name, own in measures.items()}, shortfall, from_zone(rig, states).min()
        )
