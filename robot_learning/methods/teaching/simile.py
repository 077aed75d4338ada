"""SIMILE (Le, Kang, Yue and Carr, 2016): a smooth policy from jerky demonstrations.

Each member blends a network with a linear prediction from the policy's own last motions. The policy is run
along the demonstrations' observations, a new member is fitted to labels that lie between what it did and what
was shown, and the two are averaged, by how well each did. The observations are the recorded ones, as in the paper.
Unlike the paper's, the network is not given the last motions: it would learn to repeat them, and hardly steer.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy.optimize
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array
from robot_learning.control.skill import NETWORK, Skill, carried, inputs_of, new_skill
from robot_learning.methods.teaching.cloning import fit
from robot_learning.methods.teaching.shown import Shown

ROUNDS, LAGS, BLEND, FIRST_SHARE = 4, 4, 0.6, 0.6
"""The weight of the linear prediction; and that of the policy's own motion in the labels, which then shrinks."""
STEADYING, RIDGE = 3.0, 1.0
"""The first labels are smoothed over this many decisions; and the pull on the prediction's weights."""


def _run(weights: Mapping[str, Array], data: Sequence[Shown]) -> list[Array]:
    """Return the policy's motions along each demonstration, in shares of the greatest."""
    skill, longest = Skill(weights), max(len(one.labels) for one in data)
    observations = np.stack([one.observations.take(np.arange(longest), axis=0, mode="clip") for one in data], axis=1)
    skill.begin(np.array([one.labels[0] for one in data]))
    motions = np.array([skill.act(own, 0.0)[0] for own in observations]) / weights["most"]
    return [motions[: len(one.labels), i] for i, one in enumerate(data)]


def _member(
    data: Sequence[Shown], own: list[Array], labels: Array, most: Array, rng: np.random.Generator
) -> dict[str, Array]:
    observations = np.vstack([one.observations for one in data])
    past = np.vstack(
        [one.take(np.arange(len(one))[:, None] - np.arange(1, LAGS + 1), axis=0, mode="clip") for one in own]
    )
    # Weights that are not negative, and sum to at most one, make a prediction that cannot ring or grow.
    columns = np.vstack([past.transpose(0, 2, 1).reshape(-1, LAGS), RIDGE * np.eye(LAGS)])
    carry = scipy.optimize.nnls(columns, np.r_[labels.ravel(), np.zeros(LAGS)])[0]
    weights = new_skill(observations, most, 1, rng, lags=LAGS)
    weights |= {"carry": carry[None] / max(carry.sum(), 1), "blend": np.full((1, 1, 1), BLEND)}
    targets = (labels - BLEND * carried(weights, past)[0]) / (1 - BLEND)
    return fit(weights, inputs_of(weights, observations), targets, np.ones(len(labels)), rng)


def simile(data: Sequence[Shown], most: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Return the average of each round's member."""
    data = [
        Shown(*(part[known] for part in one)) for one in data if (known := np.isfinite(one.labels).all(axis=1)).any()
    ]
    if not data:
        return {}
    own = [gaussian_filter1d(one.labels / most, STEADYING, axis=0, mode="nearest") for one in data]
    shown, weights = np.vstack(own), _member(data, own, np.vstack(own), most, rng)
    for round_ in range(ROUNDS - 1):
        own, share = _run(weights, data), FIRST_SHARE * (1 - round_ / (ROUNDS - 1))
        new = _member(data, own, share * np.vstack(own) + (1 - share) * shown, most, rng)
        old_error, new_error = (np.mean((np.vstack(motions) - shown) ** 2) for motions in (own, _run(new, data)))
        step = old_error / (old_error + new_error + 1e-30)
        weights |= {
            name: np.concatenate([weights[name], new[name]]) for name in (*NETWORK, "carry", "blend") if name in new
        }
        weights["mixture"] = np.c_[(1 - step) * weights["mixture"], step]
    return weights
