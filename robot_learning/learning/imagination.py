"""Short episodes of a policy inside a model, many at once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.envelope import saturate
from robot_learning.control.governor import Governor
from robot_learning.control.policy import feedback
from robot_learning.control.rig import Rig, Tracking
from robot_learning.control.task import Task
from robot_learning.learning.scheduling import Regulators, regulate_along
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

START_ERROR = 0.02
"""The spread of a start about its reference, as a share of the tube: as in use, and short of saturation."""
PASSES, LONGEST_PASS = 12, 60.0
"""How many are practised, and how much of each a governor plans [s]."""


@dataclass(frozen=True)
class Scenes:
    """Stretches of the task's references, each with a start a little off it."""

    references: Array  # (steps + 1, count, state_size)
    starts: Array  # (count, state_size)
    values: list[Array]
    """The Hessian of the cost to go from the end of each."""


class Practice:
    """The references that a version's expert would give its policy, from which scenes are drawn.

    Along a governor's references the best gains vary widely, so LQR's are kept too, with its values.
    """

    def __init__(self, rig: Rig, task: Task, version: Version, rng: np.random.Generator) -> None:
        self._rig, self._scale, weights = rig, version.policy["error_scale"], rig.model(version).weights
        self.passes = [task.practice(rng, weights).states for _ in range(PASSES)]
        self._values = [version.control["terminal_value"][None]] * PASSES
        self.regulators: list[Regulators] = []
        if rig.robot.objective:
            governor, longest = Governor(rig, version), round(LONGEST_PASS / rig.dt)
            starts = self._near(np.array([states[0] for states in self.passes]), rng)
            targets = [np.vstack([start, own[1:longest]]) for start, own in zip(starts, self.passes, strict=True)]
            self.passes = [governor.whole(Reference(target, rig.dt)).states for target in targets]
            self.regulators = [regulate_along(rig, version, states) for states in self.passes]
            self._values = [regulators.values for regulators in self.regulators]

    def _near(self, states: Array, rng: np.random.Generator) -> Array:
        errors = START_ERROR * self._scale * rng.standard_normal((len(states), len(self._scale)))
        return self._rig.dynamics.retract(states, errors)[0]

    def scenes(self, count: int, steps: int, rng: np.random.Generator) -> Scenes:
        """Draw `count` scenes of `steps` steps."""
        references, values = [], []
        for i in rng.integers(PASSES, size=count):
            rows = np.arange(steps + 1) + rng.integers(max(len(self.passes[i]) - steps, 1))
            references.append(self.passes[i].take(rows, axis=0, mode="clip"))
            values.append(self._values[i].take(rows[-1], axis=0, mode="clip"))
        stacked = np.stack(references, axis=1)
        return Scenes(stacked, self._near(stacked[0], rng), values)


@dataclass(frozen=True)
class Rollouts:
    """Arrays by step, then by scene."""

    states: Array
    commands: Array
    tracking: Tracking


def imagine(rig: Rig, believed: Array, actual: Array, policy: Mapping[str, Array], scenes: Scenes) -> Rollouts:
    """Run a policy that believes in one set of model weights on a robot that has another."""
    dynamics, limit, references = rig.dynamics, rig.robot.limits.input, scenes.references
    steps, count = len(references) - 1, len(scenes.starts)
    flat = references.reshape(-1, references.shape[-1])
    outputs = dynamics.feedforward(flat[:-count], flat[:-count], flat[count:], rig.calm, rig.timing, believed)
    along = Tracking(*(output.reshape(steps, count, *output.shape[1:]) for output in outputs))
    states, commands = [scenes.starts], []
    with np.errstate(all="ignore"):  # A policy that diverges is scored, not reported.
        for t in range(steps):
            (along.error[t],) = dynamics.difference(states[t], references[t])
            correction = feedback(policy, along.features[t], along.error[t], along.demand[t])
            commands.append(saturate(along.feedforward[t], correction, limit))
            states += dynamics.step(states[t], commands[t], along.context[t], rig.timing, actual)
    return Rollouts(np.array(states), np.array(commands), along)
