"""Reach a pose by any motion and hold it, as in a swing-up."""

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.records.reference import Reference

NEAR, SLOW = 0.1, 0.3
"""An episode waits until each joint is this near to home [rad, or m] and this slow [rad/s, or m/s]."""


class GoalTask(Task):
    """Each pass is a try from home. Between tries the expert takes the robot back there."""

    passes, settling = 20, 0.0

    def __init__(self, rig: Rig) -> None:
        if rig.setup.reference is not None:
            raise rig.setup.error("task.goal", "cannot be used with `task.reference`. Keep one.")
        assert rig.goal is not None
        duration, self._rig, self.start = rig.config.task.duration, rig, rig.robot.home
        self._states = np.vstack([self.start, np.tile(rig.goal, (round(duration / rig.dt), 1))])
        self.summary = f"tries of {duration:g} s at the goal"

    def draw(self, rng: np.random.Generator, weights: Array | None = None) -> Reference:
        return Reference(self._states, self._rig.dt)

    def episode(self, rng: np.random.Generator, rest: Array, probing: bool, weights: Array, pace: float) -> Array:
        return self._states

    def ready(self, state: Array) -> bool:
        errors = self._rig.dynamics.difference(state, self.start)[0].reshape(2, -1)
        return bool((np.abs(errors) < [[NEAR], [SLOW]]).all())

    def rest_after(self, end: Array, state: Array) -> Array:
        return self.start
