"""Dual Policy Iteration (Sun, Gordon, Boots and Bagnell, 2018), on one global model.

Each iteration rolls the policy out in the model. One backward pass about each roll-out gives the
local expert, whose command is u + k, and the policy's disadvantage against it, ½ kᵀ Quu k. The
policy takes a natural-gradient step on that disadvantage, capped in KL divergence.

Seen as a Gaussian with covariance ∝ Quu⁻¹, the policy's Fisher matrix is Jᵀ Quu J, so the natural
gradient is the Gauss-Newton step. The paper also holds the expert in a trust region, which its
local models need; with a global model that only slows learning, and it is left out.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from robot_learning.arrays import Array
from robot_learning.control.ilqr import LocalExpert
from robot_learning.control.planner import Planner
from robot_learning.control.policy import TRAINED, feedback
from robot_learning.control.rig import Rig
from robot_learning.learning.imagination import Practice, Rollouts, Scenes, imagine
from robot_learning.learning.natural import natural_change
from robot_learning.records.version import Version

SCENES, VALIDATION_SCENES = 96, 32
SCENE_DURATION = 0.1
"""[s]. The terminal value stands for the rest."""
KL_LIMIT = 0.1
"""Per step, with the Gaussian's temperature at the mean cost of a step."""
DAMPING = 1e-3


@dataclass(frozen=True)
class Improvement:
    """The best policy found, and the model's score of each checkpoint, the starting one first."""

    policy: dict[str, Array]
    costs: list[float]


def natural_step(
    policy: Mapping[str, Array], inputs: list[Array], offsets: Array, curvatures: Array, limit: float
) -> dict[str, Array]:
    """Move the policy's commands towards `offsets` from their own, by at most `limit` in mean ½ δᵀQuu δ."""
    weights = {
        name: torch.tensor(value, dtype=torch.float32, requires_grad=name in TRAINED) for name, value in policy.items()
    }
    names = [name for name in TRAINED if name in policy]
    features, errors, demands = (torch.tensor(array, dtype=torch.float32) for array in inputs)
    commands = feedback(weights, features, errors, demands, torch.tanh)
    changes = natural_change(commands, [weights[name] for name in names], offsets, curvatures, limit, DAMPING)
    return {**policy, **{name: policy[name] + change for name, change in zip(names, changes, strict=True)}}


def improve_policy(rig: Rig, practice: Practice, version: Version, rng: np.random.Generator) -> Improvement:
    """Improve a version's policy in that version's model."""
    steps, weights = math.ceil(SCENE_DURATION / rig.dt), rig.model(version).weights
    planner = Planner(rig, version, steps)

    def critique(policy: Mapping[str, Array], scenes: Scenes) -> tuple[Rollouts, list[LocalExpert | None]]:
        rollouts, experts = imagine(rig, weights, weights, policy, scenes), []
        for i, value in enumerate(scenes.values):
            planner.aim(scenes.references[:, i], rig.calm)
            planner.end_with(value)
            experts.append(planner.solver.local_expert(rollouts.states[:, i], rollouts.commands[:, i]))
        return rollouts, experts

    validation = practice.scenes(VALIDATION_SCENES, steps, rng)

    def score(policy: Mapping[str, Array]) -> float:
        return float(np.mean([expert.cost if expert else np.inf for expert in critique(policy, validation)[1]]))

    checkpoints, costs = [version.policy], [score(version.policy)]
    for _ in range(rig.config.learning.policy_iterations):
        rollouts, experts = critique(checkpoints[-1], practice.scenes(SCENES, steps, rng))
        sound = {i: expert for i, expert in enumerate(experts) if expert}
        if not sound:
            break
        along = rollouts.tracking
        inputs = [np.concatenate([array[:, i] for i in sound]) for array in (along.features, along.error, along.demand)]
        offsets = np.concatenate([expert.offsets for expert in sound.values()])
        curvatures = np.concatenate([expert.curvatures for expert in sound.values()])
        temperature = np.mean([expert.cost for expert in sound.values()]) / steps
        checkpoints.append(natural_step(checkpoints[-1], inputs, offsets, curvatures / temperature, KL_LIMIT))
        costs.append(score(checkpoints[-1]))
    return Improvement(checkpoints[int(np.argmin(costs))], costs)
