"""What the robot is asked to do, as the algorithms see it. The tasks themselves are in `robot_learning.tasks`."""

from abc import ABC, abstractmethod

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.course import Course
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.reference import Reference, Waypoints

LESSON_PACE = 0.6
"""A taught policy is no match for the expert, so its courses are at this share of the task's speed or grip."""


def onward(distances: Array) -> int:
    """Return the last of the places that are nearly the nearest: where a way doubles back, a person means to go on."""
    return int(np.flatnonzero(distances <= 1.5 * distances.min())[-1])


def ramped(count: int, steps: float) -> Array:
    """Return places among `count` rows, a step apart, that gather speed smoothly from rest over `steps` steps."""
    ramp = np.clip(np.arange(count + int(steps)) / steps, 0, 1)
    places = np.cumsum(ramp**2 * (3 - 2 * ramp))
    return np.r_[places[places < count - 1], count - 1]


class Task(ABC):
    """Makes targets: motions from rest to rest. `weights` are a model's, for a task that is paced by what is known."""

    _rig: Rig
    start: Array
    """The state, at rest, in which the first pass begins."""
    summary: str
    scenery: tuple[Array, ...] = ()
    """Lines on the floor, for pictures of the task's own passes."""
    passes = 3
    """How many an evaluation needs."""
    settling = 1.0
    """How long an evaluation holds the start, unscored, so that integrators find the load [s]."""

    rejoins_moving = False
    """Whether `rejoin` takes a robot in motion."""
    steady = False
    """Whether the judged part of its course neither starts nor stops."""
    symmetric = False
    """Whether its mirror image is the same task: a car that keeps to the middle of its track."""
    style: Array | None = None
    """The taught weights of each coordinate, by which it moves between two rests."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, weights: Array | None = None) -> Reference:
        """Return one pass from `start`."""

    @abstractmethod
    def episode(self, rng: np.random.Generator, rest: Array, probing: bool, weights: Array, pace: float) -> Array:
        """Return the states of a pass that begins in the state `rest`.

        `probing` is for an unlearned model, and `pace` is the share of the full speed or size.
        """

    def following(self, given: Waypoints, origin: Array, weights: Array) -> Array:
        """Return the states of a user's motion, from the state `origin` to rest, or raise if it breaks a limit."""
        raise InputError("a robot with `task.goal` follows no motion")

    def rejoin(self, origin: Array, ahead: Array, within: int, weights: Array) -> Array:
        """Return states from `origin` onto the nearest of the first `within` of `ahead`, and on to their end.

        There are none if the robot is past their end. Raise if there is no way.
        """
        raise InputError("this robot cannot rejoin its task")

    def bent(self, states: Array, offsets: Array, weights: Array) -> Array:
        """Return a pass with its tool or vehicle moved by `offsets` [m], slowed as need be; raise if none fits."""
        raise InputError("this robot's passes cannot be bent")

    def course(self, rng: np.random.Generator, rest: Array, weights: Array) -> Course:
        """Return a lesson's course, from the state `rest`."""
        states = self.episode(rng, rest, False, weights, LESSON_PACE)
        return Course(self._rig, states, len(states) - 1)

    def course_of(self, states: Array, weights: Array) -> Course:
        """Return the course that a person's motion was along."""
        return self.course(np.random.default_rng(0), states[0], weights)

    def judged(self, course: Course) -> range:
        """Return the rows of a course on which a policy is assessed. Laps are flying ones."""
        return range(course.last)

    def elsewhere(self, rng: np.random.Generator) -> "Task":
        """Return the task in surroundings that training never had, where those are generated."""
        return self

    def refusal(self, state: Array) -> str:
        """Return why no pass may begin from where the robot stands, with the remedy; or nothing."""
        return ""

    def unseen(self, rng: np.random.Generator, learned: Array, true: Array) -> Reference:
        """Return a pass to evaluate on."""
        return self.draw(rng, learned)

    def practice(self, rng: np.random.Generator, weights: Array) -> Reference:
        """Return a pass for the policy to practise in the model; these cover more than the robot has done."""
        return self.draw(rng, weights)

    def probes(self, states: Array) -> Array | float:
        """Return what to add to the commands along a probing episode."""
        return 0.0

    def ready(self, state: Array) -> bool:
        """Return whether an episode can begin in this measured state."""
        return True

    def rest_after(self, end: Array, state: Array) -> Array:
        """Return the state to wait in, after a target that ends in `end` has left the robot in `state`."""
        return end
