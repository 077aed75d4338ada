"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), of the mean cost of a step.

Q is linear in features φ(s, a), so regressing c − ρ + Q(s′, π(s′)) on them again and again has a fixed point, which
is solved for. ρ is then a weighted mean of the logged costs. The weights are the logs' best stand-in for the policy's
own share of each decision (Duan and Wang, 2020), so their size tells whether the logs cover the policy.
"""

from typing import NamedTuple

import numpy as np

from robot_learning.arrays import Array

FADING, SMALLEST = 1e-4, 1e-9
"""What all but ρ is discounted by in a step; and the least variance of a direction of the features, over the most."""


def quadratic(rows: Array) -> Array:
    """Return 1, each entry, and each product of two, in the order of an upper triangle."""
    rows = np.c_[np.ones(len(rows)), rows].T.copy()
    return np.vstack([own * rows[i:] for i, own in enumerate(rows)]).T


def whitening(centred: Array, smallest: float = SMALLEST) -> Array:
    """Return a matrix that gives rows a unit covariance, less the directions in which they hardly vary."""
    covariance = centred.T @ centred / len(centred)
    scale = 1 / np.sqrt(np.maximum(covariance.diagonal(), 1e-18))
    variances, directions = np.linalg.eigh(covariance * np.outer(scale, scale))
    kept = variances > smallest * variances.max(initial=0)
    return scale[:, None] * directions[:, kept] / np.sqrt(variances[kept])


class Value(NamedTuple):
    means: Array
    deviations: Array
    """For each cost, with its standard error."""
    worth: float
    """The share of the decisions that count for this policy: 1 for the one that made them."""


def fitted_value(features: Array, following: Array, costs: Array, blocks: np.ndarray, attention: Array) -> Value:
    """Return the value of a policy under which each decision's `features` are followed by these.

    Each decision is fitted by its `attention`. Errors are taken to be independent between `blocks`.
    """
    count, attention = len(costs), attention / attention.mean()
    centre, root = attention @ features / count, np.sqrt(attention)[:, None]
    features, following = features - centre, following - centre
    basis = whitening(weighted := root * features)
    weighted *= root / count
    system = (1 + FADING) * np.eye(basis.shape[1]) - basis.T @ (weighted.T @ following) @ basis
    ratios = attention * (1 + features @ (basis @ np.linalg.solve(system.T, attention @ following @ basis / count)))
    theta, means = basis @ np.linalg.solve(system, basis.T @ (weighted.T @ costs)), ratios @ costs / count
    errors = costs - means + following @ theta - features @ theta
    sums = np.array([np.bincount(blocks, ratios * own) for own in errors.T])
    return Value(means, np.linalg.norm(sums, axis=1) / count, float(1 / np.mean(ratios**2)))
