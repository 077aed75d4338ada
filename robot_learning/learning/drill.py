"""Imagined lessons, many at once. On a learned model the robot follows its pilot, so here the pilot is the model."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.course import Course, costs, decision_steps, observe
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.records.version import Version

COURSES, STRIDE = 24, 10**7
ASTRAY = 0.4
"""The spread of a start beside its course, as a share of the tube."""


@dataclass(frozen=True)
class Courses(Course):
    """Several end to end. Row `STRIDE`·i + k is the k-th of the i-th."""

    firsts: np.ndarray

    def rows(self, rows: np.ndarray) -> Array:
        which, row = np.divmod(rows, STRIDE)
        return self.states[np.minimum(self.firsts[which] + row, self.firsts[which + 1] - 1)]


class Drill:
    """`begin`, then `step` with each decision's motions. As on the robot, they act one decision late."""

    def __init__(self, rig: Rig, version: Version, courses: Sequence[Course], starts: Array) -> None:
        self._rig, self.pilot, self._steps = rig, rig.pilot_of(version), decision_steps(rig)
        firsts = np.cumsum([0, *(len(own.states) for own in courses)])
        self.course = Courses(rig, np.vstack([own.states for own in courses]), 0, firsts)
        self.period, self._starts = self._steps * rig.dt, starts
        self._lengths = np.array([own.last * (len(own.states) > 1) for own in courses])
        self.episodes = 0
        """How many have been begun."""

    @classmethod
    def drawn(cls, rig: Rig, task: Task, version: Version, rng: np.random.Generator) -> "Drill":
        """Return one of the task's own courses. Each reach begins where the last ended."""
        courses, starts = list[Course](), list[Array]()
        for _ in range(COURSES):
            own = task.elsewhere(rng)
            starts.append(courses[-1].states[0] if courses and len(courses[-1].states) == 1 else own.start)
            courses.append(own.course(rng, starts[-1], rig.model(version).weights))
        return cls(rig, version, courses, np.array(starts))

    def begin(self, count: int, rng: np.random.Generator, anywhere: bool = True) -> None:
        """Begin a little beside a course's start; or, unless it is a reach, `anywhere` along it."""
        rig, which = self._rig, rng.integers(len(self._starts), size=count)
        along = (anywhere * rng.random(count) * self._lengths[which]).astype(int)
        self.rows, self.time, self.episodes = STRIDE * which + along, 0.0, self.episodes + count
        errors = np.zeros((count, rig.robot.error_size))
        errors[:, rig.robot.tracked] = rng.normal(0, ASTRAY * rig.config.control.tube, (count, len(rig.robot.tracked)))
        (states,) = rig.dynamics.retract(
            np.where(along[:, None], self.course.rows(self.rows), self._starts[which]), errors
        )
        self._memory = self.pilot.seize(states, 0 * states)
        self.states, self._pending = self.pilot.states(self._memory), self.pilot.motion(states)

    def branch(self, rows: np.ndarray) -> "Drill":
        """Return a drill that goes on from some of these, which may repeat."""
        other = copy.copy(self)
        other._memory, other.states, other.rows, other._pending = (
            own[rows] for own in (self._memory, self.states, self.rows, self._pending)
        )
        return other

    @property
    def unfinished(self) -> np.ndarray:
        """Which have yet to reach the end of their course."""
        return self.rows % STRIDE < self._lengths[self.rows // STRIDE]

    def observe(self) -> Array:
        return observe(self._rig, self.course, self.states, self.rows)

    def step(self, motions: Array, decisions: int = 1) -> Array:
        """Hold the motions for some decisions, and return their cost."""
        for _ in range(decisions):
            self._memory, self._pending = self.pilot.advance(self._memory, self._pending, self.period), motions
        self.states, self.time = self.pilot.states(self._memory), self.time + decisions * self.period
        self.rows = self.course.nearest(self.states, self.rows, decisions * self._steps)
        return decisions * self.period * costs(self._rig, self.states, self.course.rows(self.rows))
