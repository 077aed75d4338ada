"""Dual Policy Iteration as published (Sun, Gordon, Boots and Bagnell, 2018), with local models.

Each iteration runs the Gaussian policy π for a batch of episodes, and then:

1. fits time-varying linear dynamics to them;
2. finds the expert η that is best in those, subject to E KL(η‖π) ≤ α, by a dual update on μ;
3. evaluates η's quadratic Q there;
4. takes a natural-gradient step of KL β on π's disadvantage against η (AggreVaTeD).

The robust form has a model and an expert for each of several plants, and averages their gradients.
A state z is [the estimate ⊖ the target, 1], and an action is the command less the target's feed-forward.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array
from robot_learning.control.lqr import Quadratics, quadratics
from robot_learning.control.planner import stage_cost
from robot_learning.control.policy import feedback
from robot_learning.control.rig import Tracking
from robot_learning.learning.dpi import natural_step
from robot_learning.learning.estimator import replay
from robot_learning.methods.direct import DirectLearner
from robot_learning.records.episode import Episode
from robot_learning.records.version import Version
from robot_learning.runs.writer import RunWriter

POOLING, PRIOR = 0.3, 3.0
"""Each step's slopes pool this long about it [s], and as much again as this of the whole episode's data."""
DUAL_STEPS = 20


@dataclass(frozen=True)
class Batch:
    """Episodes of one motion, with axes (episode, step)."""

    tracking: Tracking
    actions: Array

    @property
    def states(self) -> Array:
        return np.concatenate([self.tracking.error, np.ones((*self.actions.shape[:2], 1))], axis=-1)

    @property
    def inputs(self) -> list[Array]:
        """What the policy's network takes, as rows."""
        parts = self.tracking.features, self.tracking.error, self.tracking.demand
        return [part.reshape(-1, *part.shape[2:]) for part in parts]


def fit_local(states: Array, actions: Array, pooling: float) -> tuple[Array, Array]:
    """Return F and Σ for each step, where the next state is N(F·[z, action], Σ).

    A few episodes cannot fix a step's slopes, so its neighbours within `pooling` steps share theirs.
    """
    before, after = np.concatenate([states, actions], axis=-1)[:, :-1], states[:, 1:]
    x, y, n = before - before.mean(axis=0), after - after.mean(axis=0), states.shape[-1]

    def pooled(a: Array, b: Array) -> Array:
        moments = np.einsum("kti,ktj->tij", a, b)
        return (gaussian_filter1d(moments, pooling, axis=0) + PRIOR * moments.mean(axis=0)) / (1 + PRIOR)

    gram = pooled(x, x)
    ridge = np.diag(1e-6 * gram.mean(axis=0).diagonal() + 1e-18)
    F = np.linalg.solve(gram + ridge, pooled(x, y)).swapaxes(1, 2)
    F[:, :, n - 1] = after.mean(axis=0) - np.einsum("tij,tj->ti", F, before.mean(axis=0))
    left = y - np.einsum("tij,ktj->kti", F, x)
    return F, pooled(left, left) / (len(states) - 1)


def constrained_expert(
    F: Array, noise: Array, cost: Array, start: Array, policy: Array, precision: Array, limit: float
) -> tuple[Quadratics, float]:
    """Return the best Gaussian expert within a mean KL divergence of `limit` from the policy, and its divergence.

    The policy is N(policy[t]·z, diag(precision)⁻¹), and `start` is E zzᵀ at the first step.
    """
    steps, m, n = policy.shape
    departure = np.concatenate([-policy, np.broadcast_to(np.eye(m), (steps, m, m))], axis=-1)
    surprise = departure.swapaxes(1, 2) * precision @ departure
    low, mu, high = 1e-10, 1.0, 1e10
    for _ in range(DUAL_STEPS):
        expert = quadratics(F, cost / mu + surprise, np.zeros((n, n)))
        spreads, moment, divergence = np.linalg.inv(expert.actions[:, n:, n:]), start, 0.0
        for t, (gains, spread) in enumerate(zip(expert.gains, spreads, strict=True)):
            divergence += precision @ ((gains - policy[t]) @ moment * (gains - policy[t])).sum(axis=1)
            closed = F[t, :, :n] + F[t, :, n:] @ gains
            moment = closed @ moment @ closed.T + F[t, :, n:] @ spread @ F[t, :, n:].T + noise[t]
        entropies = np.einsum("tii,i->", spreads, precision) - np.linalg.slogdet(spreads * precision)[1].sum()
        divergence = ((divergence + entropies) / steps - m) / 2
        if not divergence <= 1.1 * limit:
            low, mu = mu, min(np.sqrt(mu * high), 10 * mu)
        elif divergence < 0.9 * limit:
            high, mu = mu, max(np.sqrt(low * mu), 0.1 * mu)
        else:
            break
    return expert, float(divergence)


class LocalDpi(DirectLearner):
    def __init__(self, run: RunWriter) -> None:
        super().__init__(run)
        self.precision = self.version.control["noise_size"][0] ** -2.0

    def batch(self, episodes: list[Episode]) -> Batch:
        """Return what the policy saw and did. Episodes are aligned at their ends, since any join comes first."""
        rig, version, tracking, actions = self.rig, self.version, [], []
        steps, ahead = min(len(e.streams["stamp"]) for e in episodes), round(version.delay / rig.dt)
        for episode in episodes:
            desired, rows = episode.streams["desired"], np.arange(len(episode.streams["stamp"]))[-steps:]
            targets = (desired.take(rows + ahead + k, axis=0, mode="clip") for k in (0, 1))
            estimates, weights = replay(rig, version, episode.streams)[1][rows], rig.model(version).weights
            tracking.append(Tracking(*rig.dynamics.feedforward(estimates, *targets, rig.calm, rig.timing, weights)))
            actions.append(episode.streams["sent"][rows] - tracking[-1].feedforward)
        return Batch(Tracking(*map(np.array, zip(*tracking, strict=True))), np.array(actions))

    def cost(self, batch: Batch) -> Array:
        """Return a step's cost as a matrix on [z, action]."""
        n, cost = self.rig.robot.error_size, stage_cost(self.rig, self.version.control, batch.tracking.response[0, 0])
        return np.insert(np.insert(cost, n, 0, axis=0), n, 0, axis=1)

    def _linear_policy(self, batch: Batch) -> Array:
        """Return the policy's mean at each step, to first order in z about the batch's."""
        weights, along = self.version.policy, Tracking(*(part.mean(axis=0) for part in batch.tracking))
        nudges = 1e-5 * np.vstack([np.diag(weights["error_scale"]), np.zeros(along.error.shape[1])])
        *moved, mean = (feedback(weights, along.features, along.error + nudge, along.demand) for nudge in nudges)
        gains = np.stack([(one - mean) / size for one, size in zip(moved, nudges.diagonal(), strict=True)], axis=-1)
        return np.concatenate([gains, mean[..., None] - gains @ along.error[..., None]], axis=-1)

    def gradients(self, batch: Batch) -> Array:
        """Return, for each episode and step, the slope of the expert's Q in the policy's mean."""
        states, cost, along = batch.states, self.cost(batch), batch.tracking
        n, (F, noise) = states.shape[-1], fit_local(states, batch.actions, POOLING / self.rig.dt)
        start, limit = states[:, 0].T @ states[:, 0] / len(states), self.rig.config.learning.expert_step
        expert, _ = constrained_expert(F, noise, cost, start, self._linear_policy(batch)[:-1], self.precision, limit)
        Q = quadratics(F, cost, np.zeros((n, n)), expert.gains).actions
        means = feedback(self.version.policy, along.features, along.error, along.demand)
        slopes = np.einsum("tij,ktj->kti", Q[:, n:], np.concatenate([states, means], axis=-1)[:, :-1])
        return np.pad(slopes, ((0, 0), (0, 1), (0, 0)))

    def improved(self, number: int) -> Version | str:
        learning = self.rig.config.learning
        size = learning.batch * self.plants
        if number % size:
            return "the batch is not yet complete"
        episodes = [self.run.episode(i + 1) for i in range(number - size, number)]
        excluded = self.run.excluded
        sound = [e for e in episodes if e.own.all() and not e.fault and e.streams["version"][-1] == self.version.number]
        sound = [e for e in sound if not (e.source or e.number in excluded)]
        groups = [[e for e in sound if self.plant_of(e.number) == plant] for plant in range(self.plants)]
        if not (batches := [self.batch(group) for group in groups if len(group) > 1]):
            return "a step needs two whole episodes on a plant"
        gradients = np.vstack([self.gradients(batch).reshape(-1, len(self.precision)) for batch in batches])
        inputs = [np.concatenate(parts) for parts in zip(*(batch.inputs for batch in batches), strict=True)]
        # With offsets this long the cap always binds, so the step's KL is β, as published.
        offsets = -gradients / self.precision
        offsets *= 1e4 / np.sqrt(np.mean(offsets**2 * self.precision) + 1e-300)
        metric = np.broadcast_to(np.diag(self.precision), (len(offsets), *self.precision.shape * 2))
        return replace(
            self.version, policy=natural_step(self.version.policy, inputs, offsets, metric, learning.policy_step)
        )


class RobustDpi(LocalDpi):
    """Each plant in turn has a batch."""

    def __init__(self, run: RunWriter) -> None:
        super().__init__(run)
        self.plants = self.rig.config.learning.plants

    def plant_of(self, episode: int) -> int:
        return (episode - 1) // self.rig.config.learning.batch % self.plants

    def until_step(self) -> range:
        """Return the episodes that are yet to run before the next step. Only a fault changes the version in them."""
        size, done = self.rig.config.learning.batch * self.plants, self.last.episode
        return range(done + 1, (done // size + 1) * size + 1)
