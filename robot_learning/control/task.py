"""What the robot is asked to do, as the algorithms see it. The tasks themselves are in `robot_learning.tasks`."""

from abc import ABC, abstractmethod

import numpy as np

from robot_learning.arrays import Array
from robot_learning.errors import InputError
from robot_learning.records.reference import Reference, Waypoints


class Task(ABC):
    """Makes targets: motions from rest to rest. `weights` are a model's, for a task that is paced by what is known."""

    start: Array
    """The state, at rest, in which the first pass begins."""
    summary: str
    scenery: tuple[Array, ...] = ()
    """Lines on the floor, for pictures of the task's own passes."""
    passes = 3
    """How many an evaluation needs."""
    settling = 1.0
    """How long an evaluation holds the start, unscored, so that integrators find the load [s]."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, weights: Array | None = None) -> Reference:
        """Return one pass from `start`."""

    @abstractmethod
    def episode(
        self,
        rng: np.random.Generator,
        rest: Array,
        start: float,
        probing: bool,
        weights: Array | None = None,
        pace: float = 1.0,
    ) -> Reference:
        """Return a pass that begins at time `start` in the state `rest`.

        `probing` is for an unlearned model, and `pace` is the share of the full speed or size.
        """

    def following(self, given: Waypoints, origin: Array, weights: Array) -> Array:
        """Return the states of a user's motion, from the state `origin` to rest, or raise if it breaks a limit."""
        raise InputError("a robot with `task.goal` follows no motion")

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
