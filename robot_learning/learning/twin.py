"""The learned model as a plant, on which a policy is tried behind the real perception, expert and guard."""

from collections.abc import Sequence

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.learning.regression import Regression
from robot_learning.records.episode import Episode
from robot_learning.records.version import Version

SMOOTHING = 0.1
"""Of the forces [s]. What is quicker is the sensors' noise."""


class Twin:
    """It has the version's weights and delay, the episodes' sensor noise, and the forces that the model lacked in them.

    Those forces, as of gusts, are played again from a place that `reset` draws.
    """

    def __init__(self, rig: Rig, version: Version, episodes: Sequence[Episode]) -> None:
        calm = [own for own in episodes if own.streams["version"][-1] or (own.source and not own.kin)]  # Not probing.
        self._rig, weights, data = rig, rig.model(version).weights, Regression(rig, calm)
        data = data if data.sensing else Regression(rig, episodes)
        if not data.sensing:
            raise InputError("The run has too little motion to tell the sensors' noise from. Add an episode or a log.")
        n, lagged = len(rig.robot.coordinates), np.zeros(rig.robot.rate_size - len(rig.robot.coordinates))
        self._noise = np.r_[data.sensing.pose_noise, data.sensing.rate_noise, lagged]
        self._forces = np.pad(data.forces(weights, version.delay, SMOOTHING), ((0, 0), (0, len(rig.calm) - n)))
        self._step = rig.dynamics.narrow_step.bind(rig.timing, weights)
        self._retract, self._late = rig.dynamics.retract.bind(), version.delay / rig.dt
        self.sliding = np.zeros(rig.robot.rate_size)
        """The way that each joint is meant to go. Friction is taken to oppose that, as the controller assumes."""

    def reset(self, state: Array, rng: np.random.Generator) -> None:
        self._state, self._rng, self._sent = state, rng, list[Array]()
        self._first = int(rng.integers(len(self._forces)))

    def true_state(self) -> Array:
        return self._state

    def measure(self) -> Array:
        (state,) = self._retract(self._state, self._noise * self._rng.standard_normal(len(self._noise)))
        return state[: self._rig.robot.measured_size].copy()

    def step(self, command: Array) -> None:
        self._sent.append(np.concatenate([command, self.sliding]))
        newest, part = len(self._sent) - 1 - int(self._late), self._late % 1
        if newest > 0:
            acting, sliding = np.split(part * self._sent[newest - 1] + (1 - part) * self._sent[newest], [len(command)])
            force = self._forces[(self._first + newest) % len(self._forces)]
            self._state = self._step(self._state, acting, np.concatenate([force, sliding]))[0].copy()
