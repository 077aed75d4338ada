"""Those who can be asked what to do in any state: the iLQR expert, or a user's function.

A person cannot be asked. What a person does is recorded as the same labels, by the lesson.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.operating import SKILLS, STYLES
from robot_learning.control.course import Course
from robot_learning.control.design import regulate
from robot_learning.control.expert import REPLAN_PERIOD
from robot_learning.control.ilqr import Plan
from robot_learning.control.planner import Planner
from robot_learning.control.rig import Rig
from robot_learning.control.style import USUAL_STYLE, style_gains
from robot_learning.errors import InputError
from robot_learning.records.version import Version
from robot_learning.robots.custom import import_name
from robot_learning.robots.pilots import PointPilot

AHEAD, AHEAD_PERIOD = 21, 0.1
"""A user's function is given this many of the course's states, this far apart [s]."""
HORIZON, GENTLENESS = 0.8, 2.0
"""The expert teaches a car this far ahead [s], with inputs this many times dearer than in a stop. Its own
tracking is too stiff for a policy that decides 25 times a second."""


class Teacher(ABC):
    """Each argument has a first axis of rows."""

    def adopt(self, version: Version) -> None:
        """Take the model in force."""
        self._version = version

    @abstractmethod
    def motions(self, course: Course, states: Array, rows: np.ndarray) -> Array:
        """Return what it would command; NaN where it cannot say."""

    def values(self, course: Course, states: Array, rows: np.ndarray) -> Array | None:
        """Return its cost to go, if it knows that without being run."""
        return None


class PointTeacher(Teacher):
    """The pilot makes an arm or a helicopter a point mass, for which iLQR is LQR on the acceleration."""

    def __init__(self, pilot: PointPilot) -> None:
        stiffness, damping = style_gains(np.array(USUAL_STYLE))
        slowing = min(pilot.bandwidth / damping, 1)  # It asks for no more damping than the pilot's own.
        self._pilot, self._stiffness, self._damping = pilot, stiffness * slowing**2, damping * slowing

    def _errors(self, course: Course, states: Array, rows: np.ndarray) -> tuple[Array, Array]:
        errors, rates = np.subtract(self._pilot.points(states), self._pilot.points(course.rows(rows)))
        return errors - math.tau * self._pilot.wraps * np.round(errors / math.tau), rates

    def motions(self, course: Course, states: Array, rows: np.ndarray) -> Array:
        pilot, (errors, rates) = self._pilot, self._errors(course, states, rows)
        now, then = (pilot.points(course.rows(rows + round(t / course.rig.dt)))[1] for t in (0, pilot.lead))
        accelerations = (then - now) / pilot.lead - self._stiffness * errors - self._damping * rates
        return pilot.commanding(states, now + rates + (pilot.lag + REPLAN_PERIOD) * accelerations)

    def values(self, course: Course, states: Array, rows: np.ndarray) -> Array:
        errors, rates = self._errors(course, states, rows)
        return (self._stiffness * (self._damping * errors + 2 * rates) * errors + self._damping * rates**2).sum(axis=1)


class PlanningTeacher(Teacher):
    """iLQR on the learned model, from the full state."""

    def __init__(self, rig: Rig, version: Version) -> None:
        self._rig, self._steps = rig, math.ceil(HORIZON / rig.dt)
        self._planner = Planner(rig, version, self._steps)
        self.adopt(version)

    def adopt(self, version: Version) -> None:
        rig, objective = self._rig, self._rig.robot.objective
        assert objective
        weights = {
            "error_weights": objective.holding,
            "acceleration_weights": version.control["acceleration_weights"],
            "input_weights": GENTLENESS * objective.inputs,
        }
        value = regulate(rig, rig.model(version), weights, objective.cruise).value
        self._planner.adopt(replace(version, control=weights | {"terminal_value": value}))

    def _plan(self, course: Course, state: Array, row: int) -> Plan | None:
        ahead, solver = course.rows(row + np.arange(self._steps + 1)), self._planner.solver
        solver.max_iterations = 3
        solver.local_expert(ahead, self._planner.aim(ahead, self._rig.calm))
        plan = solver.resolve(state, 0)
        return plan if plan.usable else None

    def motions(self, course: Course, states: Array, rows: np.ndarray) -> Array:
        lead, lost = round(course.pilot.lead / self._rig.dt), states[0] * np.nan
        plans = [self._plan(course, state, row) for state, row in zip(states, rows, strict=True)]
        return course.pilot.aiming(states, np.array([plan.states[lead] if plan else lost for plan in plans]))

    def values(self, course: Course, states: Array, rows: np.ndarray) -> Array:
        plans = (self._plan(course, state, row) for state, row in zip(states, rows, strict=True))
        return np.array([plan.cost if plan else np.nan for plan in plans])


class FunctionTeacher(Teacher):
    """A user's `function(state, ahead)`, which returns a motion."""

    def __init__(self, rig: Rig, name: str, function: Callable[[Array, Array], Any]) -> None:
        self._name, self._function, self._looks = name, function, np.round(AHEAD_PERIOD / rig.dt * np.arange(AHEAD))
        self.motions(Course(rig, rig.robot.home[None], 0), rig.robot.home[None], np.zeros(1, int))

    def motions(self, course: Course, states: Array, rows: np.ndarray) -> Array:
        aheads, names = course.rows(rows[:, None] + self._looks.astype(int)), course.pilot.names
        try:
            motions = np.array([self._function(*pair) for pair in zip(states.copy(), aheads, strict=True)], float)
        except Exception as error:
            raise InputError(
                f"`{self._name}` failed with {error!r}. It is called as function(state, ahead)."
            ) from error
        if motions.shape != (len(states), len(names)):
            raise InputError(f"`{self._name}` must return {len(names)} numbers: {', '.join(names)}.")
        return motions


def build_teacher(rig: Rig, version: Version) -> Teacher | None:
    """Return the teacher of `teaching.teacher`; None for a person, or where there are no lessons."""
    section = rig.config.teaching
    if section.teacher == "person" or section.method not in (*SKILLS, *STYLES):
        return None
    if section.teacher != "expert":
        try:
            return FunctionTeacher(rig, section.teacher, import_name(section.teacher, [rig.setup.path.parent]))
        except InputError as error:
            raise rig.setup.error("teaching.teacher", str(error)) from error
    return PointTeacher(rig.pilot) if isinstance(rig.pilot, PointPilot) else PlanningTeacher(rig, version)
