"""The Segway's task: rock about the balance, the same way in every pass, as in Taylor et al."""

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.records.reference import Waypoints
from robot_learning.tasks.joints import JointTask

AMPLITUDE, PERIOD = 0.2, 2.5
"""[rad], [s]"""


class PitchTask(JointTask):
    """The travel is free: each pass begins wherever the Segway stands."""

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self.passes, self.summary = 1, self.summary if self.file else "rocking about the balance"

    def _random(self, rng: np.random.Generator, size: float = 1.0) -> Array:
        """A pitch is an acceleration, so it is the second derivative of a motion that ends where it began."""
        dt, duration = self._rig.dt, self._rig.config.task.duration
        times = dt * np.arange(round(duration / dt) + 1)
        motion = np.sin(np.pi * times / times[-1]) ** 5 * np.sin(2 * np.pi * times / PERIOD)
        pitch = np.gradient(np.gradient(motion))
        room = 0.8 * min((self._envelope.upper - self.start)[1], (self.start - self._envelope.lower)[1])
        pitch *= size * min(AMPLITUDE, room) / np.abs(pitch).max()
        return self.start + np.c_[0 * pitch, pitch, 0 * pitch, np.gradient(pitch, dt)]

    def episode(self, rng: np.random.Generator, rest: Array, probing: bool, weights: Array, pace: float) -> Array:
        states = super().episode(rng, rest, probing, weights, pace)
        return states + np.array([rest[0] - states[0, 0], 0, 0, 0])

    def following(self, given: Waypoints, origin: Array, weights: Array) -> Array:
        states = super().following(given, origin, weights)
        states[:, 0] = origin[0]
        return states

    def rest_after(self, end: Array, state: Array) -> Array:
        """Racing back to where the pass began would tip it over."""
        return self._robot.braking(state, self._rig.dt)[-1]
