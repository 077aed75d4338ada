"""Batch policy learning under constraints (Le, Voloshin and Yue, 2019).

One player answers prices on the constraints with the policy that is cheapest at those. The other raises the price of
each constraint that this policy breaks, by exponentiated gradient. Neither needs more than the logs.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import scipy.optimize
import scipy.special

from robot_learning.arrays import Array

P = TypeVar("P")
F = TypeVar("F")


def play(
    respond: Callable[[Array], P], evaluate: Callable[[P], tuple[Array, F]], prices: Array, bound: float, rates: Array
) -> Iterator[tuple[P, F]]:
    """Yield a policy with its figures for each of `rates`. The prices begin as given, and sum to less than `bound`.

    `evaluate` gives by how much a policy breaks each constraint, in units such that 1 is much, and then its figures.
    """
    scores = np.log(np.r_[prices, bound - prices.sum()])
    for rate in rates:
        excess, figures = evaluate(policy := respond(bound * scipy.special.softmax(scores)[:-1]))
        yield policy, figures
        scores[:-1] += rate * excess.clip(-1, 1)


def best_mixture(costs: Array, excesses: Array) -> Array | None:
    """Return the chances of the policies that is cheapest and breaks nothing on average; None if there are none."""
    found = scipy.optimize.linprog(costs, excesses.T, np.zeros(excesses.shape[1]), np.ones((1, len(costs))), [1])
    return found.x if found.success else None
