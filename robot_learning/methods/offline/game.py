"""Batch policy learning under constraints (Le, Voloshin and Yue, 2019).

One player answers prices on the constraints with the policy that is cheapest at those. The other raises the price of
each constraint that this policy breaks, by exponentiated gradient. Neither needs more than the logs.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import scipy.special

from robot_learning.arrays import Array

P = TypeVar("P")
F = TypeVar("F")
SETTLED = 0.004
"""The game is over when every constraint is met this nearly."""
RATE, FASTEST, FASTER, SLOWER = 0.25, 1.5, 1.25, 0.5
"""A price's rate grows while it moves one way, and falls when it turns."""


def play(
    respond: Callable[[Array], P], evaluate: Callable[[P], tuple[Array, F]], prices: Array, bound: float, rounds: int
) -> Iterator[tuple[P, F]]:
    """Yield each round's policy with its figures. The prices begin as given, and sum to less than `bound`.

    `evaluate` gives by how much a policy breaks each constraint, in units such that 1 is much, and then its figures.
    """
    scores, rates, before = np.log(np.r_[prices, bound - prices.sum()]), np.full(len(prices), RATE), 0 * prices
    for _ in range(rounds):
        excess, figures = evaluate(policy := respond(bound * scipy.special.softmax(scores)[:-1]))
        yield policy, figures
        excess = excess.clip(-1, 1)
        if np.abs(excess).max() < SETTLED:
            return
        rates = np.minimum(rates * np.where(excess * before < 0, SLOWER, FASTER), FASTEST)
        scores[:-1], before = scores[:-1] + rates * excess, excess
