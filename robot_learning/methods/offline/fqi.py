"""Fitted Q iteration: regress c + γ·min Q(s′, ·) on the features of (s, a), again and again.

The least Q is linear in features of s′. So the regressions of those are made once, and an iteration does not touch
the data.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from robot_learning.arrays import Array

P = TypeVar("P")
RIDGE, DIVERGED = 1e-9, 100.0
"""The second is how far Q may outgrow the sum of its costs. Beyond that the policy is one of a shorter horizon."""


class FittedIteration:
    """`following` are the features of each next state, times the discount. `costs` has a column for each cost."""

    def __init__(self, features: Array, following: Array, costs: Array) -> None:
        gram = features.T @ features + RIDGE * len(features) * np.eye(features.shape[1])
        self._costs, self._following = (np.linalg.solve(gram, features.T @ own) for own in (costs, following))

    def best_response(self, prices: Array, greedy: Callable[[Array], tuple[P, Array]], iterations: int) -> P:
        """Return the policy for this sum of the costs. From Q's weights, `greedy` gives a policy and its value's."""
        policy, value = greedy(cost := self._costs @ prices)
        for _ in range(iterations):
            if np.abs(theta := cost + self._following @ value).max() > DIVERGED * iterations * np.abs(cost).max():
                break
            policy, value = greedy(theta)
        return policy
