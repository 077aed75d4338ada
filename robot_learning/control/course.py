"""What a lesson asks for. The robot is at the nearest place along it, and not where a clock says."""

from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.expert import REPLAN_PERIOD
from robot_learning.control.rig import Rig
from robot_learning.control.road import looks, road
from robot_learning.robots.pilots import Pilot

LOOKS = (0.0, 0.3, 0.6, 1.0)
"""How far ahead along the course a policy is shown it [s]."""
FASTEST = 2.5
"""The robot advances along it at most at this many times its own pace."""
REACHING = 4.0
"""The time for a reach [s]."""
PACE_WEIGHT = 3.0
"""Of the difference from the course's own motion, in shares of the greatest; an error of one tube weighs 1."""


def decision_steps(rig: Rig) -> int:
    """Return the control steps from one decision of a lesson to the next, which is one law."""
    return max(int(np.ceil(REPLAN_PERIOD / rig.dt - 0.5)), 1)


@dataclass(frozen=True)
class Course:
    """States a control step apart. The lesson is over at the row `last`; any later ones are to look ahead at."""

    rig: Rig
    states: Array
    last: int

    @property
    def pilot(self) -> Pilot:
        return self.rig.pilot

    def rows(self, rows: np.ndarray) -> Array:
        return self.states.take(rows, axis=0, mode="clip")

    def _errors(self, states: Array, rows: np.ndarray) -> Array:
        """Return the course's states at rows (count, k) ⊖ each of `states`."""
        (errors,) = self.rig.dynamics.difference(self.rows(rows.ravel()), states.repeat(rows.shape[1], axis=0))
        return errors.reshape(*rows.shape, -1)

    def nearest(self, states: Array, rows: np.ndarray, steps: int, span: int | None = None) -> np.ndarray:
        """Return where states are, `steps` control steps after they were at `rows`. At a standstill, time counts."""
        ahead = np.arange(round(FASTEST * steps) + 1 if span is None else span)
        distances = np.linalg.norm(self._errors(states, rows[:, None] + ahead)[..., self.rig.robot.tracked], axis=2)
        return rows + np.argmin(distances + 1e-7 * np.abs(ahead - steps), axis=1)

    def view(self, states: Array, rows: np.ndarray) -> Array:
        """Return the poses ahead, in the robot's own frame, and the course's motion."""
        ahead = rows[:, None] + np.round(np.array(LOOKS) / self.rig.dt).astype(int)
        poses = self._errors(states, ahead)[..., : len(self.rig.robot.coordinates)]
        return np.hstack([poses.reshape(len(states), -1), self.pilot.motion(self.rows(ahead[:, 1]))])

    def road(self, states: Array, rows: np.ndarray) -> Array:
        """Return a car's view of it."""
        return road(self.rig, states, self.rows(rows[:, None] + looks(self.rig, self.rows(rows))))


def costs(rig: Rig, states: Array, targets: Array, eased: bool = True) -> Array:
    """Return the cost of each state. It grows as the error squared; if `eased`, as the error beyond the tube."""
    off = ((rig.deviations(states, targets) / rig.config.control.tube) ** 2).sum(axis=1)
    pace = (rig.pilot.motion(states) - rig.pilot.motion(targets)) / rig.pilot.most
    return (2 * (np.sqrt(1 + off) - 1) if eased else off) + PACE_WEIGHT * (pace**2).sum(axis=1)


def reach(rig: Rig, goal: Array) -> Course:
    """Return the course of getting to a rest by any way, and keeping it."""
    return Course(rig, goal[None], round(REACHING / rig.dt))


def observe(rig: Rig, course: Course | None, states: Array, rows: np.ndarray, features: Array | None = None) -> Array:
    """Return what a taught policy is given: the parts that `teaching.sees` names."""
    sights, parts = rig.config.teaching.sights, []
    if course and "course" in sights:
        parts.append(course.view(states, rows))
    if course and "road" in sights and rig.pilot.rolls:
        parts.append(course.road(states, rows))
    if "motion" in sights:
        parts.append(rig.pilot.motion(states))
    if "place" in sights:
        parts.append(rig.places(states)[0])
    return np.hstack(parts if features is None else [*parts, features])
