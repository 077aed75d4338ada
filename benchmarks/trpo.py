"""TRPO with generalised advantage estimation (Schulman et al., 2015 and 2016), as a peer for DPI as published.

It has the same network, first policy, noise, estimator, cost and natural-gradient step. Only the
gradient differs: it is the likelihood ratio's, with a fitted value function as its baseline.
"""

import numpy as np
import scipy.signal

from robot_learning.arrays import Array
from robot_learning.control.policy import feedback
from robot_learning.methods.local_dpi import Batch, LocalDpi

DISCOUNT, TRACE = 0.99, 0.95
TIME_HARMONICS, RIDGE = 6, 1e-4


def _discounted(values: Array, factor: float) -> Array:
    return scipy.signal.lfilter([1], [1, -factor], values[:, ::-1])[:, ::-1]


class Trpo(LocalDpi):
    """Its value function is linear in the products of the state's entries, and in the state times waves in time."""

    def gradients(self, batch: Batch) -> Array:
        states, along = batch.states, batch.tracking
        (count, steps, n), both = states.shape, np.concatenate([states, batch.actions], axis=-1)
        costs = np.einsum("kti,ij,ktj->kt", both, self.cost(batch), both) / 2
        waves = np.cos(np.pi * np.outer(np.arange(steps) / steps, np.arange(1, TIME_HARMONICS + 1)))
        first, second = np.triu_indices(n)
        timed = (states[..., None] * waves[:, None]).reshape(count, steps, -1)
        features = np.concatenate([states[..., first] * states[..., second], timed], axis=-1).reshape(count * steps, -1)
        features /= np.linalg.norm(features, axis=0) + 1e-300
        gram = features.T @ features + RIDGE * np.eye(features.shape[1])
        values = (features @ np.linalg.solve(gram, features.T @ _discounted(costs, DISCOUNT).ravel())).reshape(
            count, -1
        )
        advantages = _discounted(costs + DISCOUNT * np.pad(values[:, 1:], ((0, 0), (0, 1))) - values, DISCOUNT * TRACE)
        advantages -= advantages.mean(axis=0)
        noise = batch.actions - feedback(self.version.policy, along.features, along.error, along.demand)
        return advantages[..., None] * noise * self.precision
