"""Episodic learning of a Lyapunov function's derivative (DaCLyF; Taylor, Dorobantu, Le, Yue and Ames, 2019).

After each episode two networks are trained afresh on all data, so that V̇ = V̇_given + â(x)ᵀu + b̂(x).
`control.clf` has the controller. Trust in it rises over 20 episodes, while exploration fades.
"""

from dataclasses import replace

import numpy as np
import torch

from robot_learning.arrays import Array
from robot_learning.control.clf import ClfPolicy, network
from robot_learning.control.published import clf_noise
from robot_learning.methods.direct import DirectLearner
from robot_learning.records.episode import Episode
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.version import Version
from robot_learning.robots.delay import applied_commands

EPISODES, UNITS = 20, 2000
LABEL_PERIOD, BATCHES, GOOD_ENOUGH = 0.02, 10, 1e-3
"""The time between labels [s], the batches in an epoch, and the mean absolute error at which training ends."""
REMEMBERED = 40
"""The latest episodes that are trained on."""


def trust(finished: int) -> float:
    """Return the share of the correction after this many episodes: from 0.01 to 0.99, along a sigmoid."""
    return float(1 / (1 + 99 ** (1 - 2 * (min(finished, EPISODES) - 1) / (EPISODES - 1))))


def fit_residuals(
    inputs: Array, commands: Array, labels: Array, epochs: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Return the networks with which â(inputs)·commands + b̂(inputs) is nearest to the labels, by Adam."""
    weights = {}
    for name, outputs in (("a", commands.shape[1]), ("b", 1)):
        for layer, bias, shape in (("first", "bias", (inputs.shape[1], UNITS)), ("last", "offset", (UNITS, outputs))):
            values = rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))
            weights[f"{name}_{layer}"] = torch.tensor(values, dtype=torch.float32, requires_grad=True)
            weights[f"{name}_{bias}"] = torch.zeros(shape[1], requires_grad=True)
    x, u, y = (torch.tensor(array, dtype=torch.float32) for array in (inputs, commands, labels))
    optimiser = torch.optim.Adam(weights.values(), fused=True)
    for _ in range(epochs):
        losses = []
        for rows in np.array_split(rng.permutation(len(y)), BATCHES):
            a, b = (network(weights, name, x[rows], torch.relu_) for name in "ab")
            predicted = (a * u[rows]).sum(dim=1) + b[:, 0]
            loss = (predicted - y[rows]).abs().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        if np.mean(losses) < GOOD_ENOUGH:
            break
    return {name: value.detach().double().numpy() for name, value in weights.items()}


class Daclyf(DirectLearner):
    def _labelled(self, policy: ClfPolicy, episode: Episode) -> Array:
        """Return rows of [the networks' inputs, the command, the central difference of V less the given model's V̇]."""
        stamps, states, desired, sent = (episode.streams[name] for name in ("stamp", "state", "desired", "sent"))
        terms = policy.terms(states[:-1], desired[:-1], desired[1:])
        acting = applied_commands(stamps, sent, stamps, self.version.delay) / self.rig.robot.limits.input
        k = np.arange(2, len(stamps) - 2, max(round(LABEL_PERIOD / self.rig.dt), 1))
        k = k[np.abs((stamps[k + 1] - stamps[k - 1]) / self.rig.dt - 2) < 0.5]
        commands = (acting[k - 1] + acting[k]) / 2
        measured = (terms.value[k + 1] - terms.value[k - 1]) / (stamps[k + 1] - stamps[k - 1])
        return np.c_[terms.inputs[k], commands, measured - (terms.a[k] * commands).sum(axis=1) - terms.b[k]]

    def improved(self, number: int) -> Version | str:
        rig, policy = self.rig, ClfPolicy(self.rig, self.version)
        excluded = self.run.excluded
        episodes = (
            self.run.episode(i + 1) for i in range(max(number - REMEMBERED, 0), number) if i + 1 not in excluded
        )
        parts = [self._labelled(policy, episode) for episode in episodes if len(episode.own) > 5 and episode.own.all()]
        if sum(map(len, parts)) < BATCHES:
            return "there is too little data"
        inputs, commands, labels = np.split(np.vstack(parts), [-1 - rig.robot.input_size, -1], axis=1)
        rng = generator(self.run.seed, Stream.LEARNING, number)
        weights = fit_residuals(inputs, commands, labels[:, 0], rig.config.learning.epochs, rng)
        version = replace(self.version, policy=weights | {"clf_trust": np.array([trust(number)])})
        return clf_noise(rig, float(np.clip(2 - 2 * (number + 1) / EPISODES, 0, 1))).added_to(version)
