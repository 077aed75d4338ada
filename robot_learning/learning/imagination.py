"""Short episodes of a policy inside a model, many at once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.envelope import saturate
from robot_learning.control.policy import feedback
from robot_learning.control.rig import Rig, Tracking
from robot_learning.control.task import Task
from robot_learning.records.version import Version

START_ERROR = 0.02
"""The spread of a start about its reference, as a share of the tube: as in use, and short of saturation."""


@dataclass(frozen=True)
class Scenes:
    """Stretches of the task's references, each with a start a little off it."""

    references: Array  # (steps + 1, count, state_size)
    starts: Array  # (count, state_size)


def draw_scenes(rig: Rig, task: Task, version: Version, count: int, steps: int, rng: np.random.Generator) -> Scenes:
    """Draw `count` scenes of `steps` steps."""
    passes = [task.draw(rng) for _ in range(max(count // 8, 1))]
    chosen = [passes[i % len(passes)] for i in range(count)]
    references = np.stack([one.sample(rng.uniform(0, one.duration), steps + 1) for one in chosen], axis=1)
    errors = (
        START_ERROR * rng.standard_normal((count, rig.robot.error_size)) / np.sqrt(version.control["error_weights"])
    )
    return Scenes(references, rig.dynamics.retract(references[0], errors)[0])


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
