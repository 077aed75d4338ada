"""State-only GAIL (Ho and Ermon, 2016; Torabi et al., 2018), as FAIL's peer: the same drill, policy class and step."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.optimize
import scipy.special

from robot_learning.arrays import Array
from robot_learning.control.skill import inputs_of
from robot_learning.learning.drill import Drill
from robot_learning.methods.teaching.fail import STAGE, linear_skill, natural_gains, play

DISCOUNT, RIDGE = 0.8, 1e-3


def _features(inputs: Array) -> Array:
    size = np.linalg.norm(inputs, axis=-1, keepdims=True)
    return np.concatenate([np.abs(inputs), size, np.log(size + 0.05), np.ones_like(size)], axis=-1)


def _discriminate(ours: Array, theirs: Array, first: Array) -> Array:
    """Return the weights of a logistic regression that is positive on ours."""
    rows = np.vstack([ours, -theirs])
    shares = np.r_[np.full(len(ours), 1 / len(ours)), np.full(len(theirs), 1 / len(theirs))]

    def loss(w: Array) -> tuple[float, Array]:
        margins = rows @ w
        slope = RIDGE * w - (shares * scipy.special.expit(-margins)) @ rows
        return shares @ np.logaddexp(0, -margins) + RIDGE * w @ w / 2, slope

    return scipy.optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options={"maxiter": 10}).x


def gail(
    data: Sequence[Array], drill: Drill, rng: np.random.Generator, batch: int, spread: float, step: float, ridge: float
) -> Iterator[dict[str, Array]]:
    """Yield the policy after each batch of episodes."""
    stages, weights = max(map(len, data)) // STAGE + 1, linear_skill(data, drill.pilot.most, 1, np.inf)
    rows, gains = STAGE * np.arange(1, stages + 1), weights["direct"][0]
    theirs = _features(inputs_of(weights, np.vstack([one.take(rows, axis=0, mode="clip") for one in data])))
    discriminator = np.zeros(theirs.shape[1])
    while True:
        drill.begin(batch, rng, anywhere=False)
        seen, nudges = [inputs_of(weights, drill.observe())], rng.normal(0, spread, (stages, batch, gains.shape[1]))
        for own in nudges:
            play(weights, drill, gains, own)
            seen.append(inputs_of(weights, drill.observe()))
        ours = _features(np.array(seen))
        discriminator = _discriminate(ours[1:].reshape(-1, ours.shape[-1]), theirs, discriminator)
        costs = np.logaddexp(0, ours[1:] @ discriminator)
        returns = (np.triu(DISCOUNT ** np.subtract.outer(-np.arange(stages), -np.arange(stages))) @ costs).ravel()
        basis = np.hstack([ours[:-1].reshape(len(returns), -1), np.eye(stages).repeat(batch, axis=0)])
        advantages = returns - basis @ np.linalg.lstsq(basis, returns, rcond=None)[0]
        inputs = np.vstack(seen[:-1])
        gains += natural_gains(inputs, advantages[:, None] * nudges.reshape(len(inputs), -1), step, ridge)
        yield weights
