"""A predictive state inference machine (Sun, Venkatraman, Boots and Bagnell, 2016), for sensors without a model.

Its state is its own prediction of the next few observations, and of hints about the robot's state
(Venkatraman et al., 2016). One regression takes that state and an observation to the next state.
"""

from collections.abc import Mapping

import numpy as np

from robot_learning.arrays import Array

BEYOND = 1.15


def regressors(weights: Mapping[str, Array], states: Array, observations: Array) -> Array:
    """Return the features of states with their observations: themselves, a constant, and any random waves."""
    inputs = np.concatenate([states, (observations - weights["centre"]) / weights["scale"]], axis=-1)
    waves = np.cos(inputs @ weights["frequencies"] + weights["phases"])
    return np.concatenate([inputs, np.ones((*inputs.shape[:-1], 1)), waves], axis=-1)


def advance(weights: Mapping[str, Array], states: Array, observations: Array) -> Array:
    """Return the next states. They are in units of each target's spread, and bounded."""
    return (regressors(weights, states, observations) @ weights["filter"]).clip(-10, 10)


class PredictiveFilter:
    """Runs learned weights, one observation at a time."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights, self._state = weights, np.zeros(weights["filter"].shape[1])
        self.familiar = False
        """Whether the last observation was in the range that it learned from, beyond which it can be far off."""

    def update(self, observation: Array) -> Array:
        """Return the targets as now predicted: the hints of this step, then the readings of the next few."""
        weights = self.weights
        self.familiar = bool((np.abs(observation - weights["middle"]) <= BEYOND * weights["reach"]).all())
        self._state = advance(self.weights, self._state, observation)
        return self.weights["target_centre"] + self.weights["target_scale"] * self._state
