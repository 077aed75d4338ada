"""The policy, without torch: the model's feed-forward, plus gains that a network schedules.

    u = feed-forward(reference, disturbance) + demand(reference) · G(reference, e) · e

G gives an acceleration, and `demand` turns it into a command, so one set of weights suits light
and heavy joints alike. At zero error the command is exactly the feed-forward.

A policy that is learned without a model has an output for an offset too, and follows the task's
target itself, since the governor's reference is a product of the model.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robot_learning.arrays import Array, checked
from robot_learning.control.envelope import saturate
from robot_learning.control.rig import Rig, Tracking
from robot_learning.control.skill import build_skill
from robot_learning.records.messages import NOTHING, Estimate, Law, Proposal
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

HIDDEN_UNITS = 32
TRAINED = ("hidden_weights", "hidden_bias", "gain_weights", "gain_bias", "offset_weights", "offset_bias")
LARGEST_OBSERVATION = 1e6


def initial_weights(features: int, gains: Array, error_scale: Array, acceleration_scale: Array) -> dict[str, Array]:
    """Return a network that gives the constant `gains`, from error to acceleration."""
    inputs = features + len(error_scale)
    return {
        "hidden_weights": np.random.default_rng(0).normal(0, inputs**-0.5, (inputs, HIDDEN_UNITS)),
        "hidden_bias": np.zeros(HIDDEN_UNITS),
        "gain_weights": np.zeros((HIDDEN_UNITS, gains.size)),
        "gain_bias": (gains * error_scale / acceleration_scale[:, None]).ravel(),
        "error_scale": error_scale,
        "acceleration_scale": acceleration_scale,
    }


def feedback(
    weights: Mapping[str, Any], features: Any, error: Any, demand: Any, tanh: Callable[..., Any] = np.tanh
) -> Any:
    """Return the command's feedback part, for NumPy arrays or, with its `tanh`, for torch tensors."""
    e, split, first = error / weights["error_scale"], features.shape[-1], weights["hidden_weights"]
    hidden = tanh(features @ first[:split] + e @ first[split:] + weights["hidden_bias"])
    # Averaging over the units makes a natural-gradient step prefer the constant gains, which generalise.
    gains = hidden @ weights["gain_weights"] / hidden.shape[-1] + weights["gain_bias"]
    acceleration = gains.reshape(*e.shape[:-1], -1, e.shape[-1]) @ e[..., None]
    if "offset_bias" in weights:
        offsets = hidden @ weights["offset_weights"] / hidden.shape[-1] ** 0.5 + weights["offset_bias"]
        acceleration = acceleration + offsets[..., None]
    return (demand @ (acceleration * weights["acceleration_scale"][:, None]))[..., 0]


class Policy:
    """A pure function from observations to commands, finite and within the effort limits.

    An observation is [predicted state, reference state, the reference a step later, disturbance].
    """

    def __init__(self, rig: Rig, version: Version) -> None:
        self._rig, self._version, self._model = rig, version, rig.model(version)
        self._track = rig.dynamics.feedforward.bind(rig.timing, self._model.weights)
        self._limit = rig.robot.limits.input
        self._skill = build_skill(weights) if (weights := version.part("skill")) else None
        self._decided, self._decision = (-1.0, 0.0), (NOTHING, 0.0)
        self.observation_size = 3 * rig.robot.state_size + len(rig.calm)
        self(np.concatenate([*[rig.robot.home] * 3, rig.calm]))  # Compiles.
        Reference(rig.robot.home[None], rig.dt).sample(0.0, 1)

    def __call__(self, observation: ArrayLike) -> Array:
        """Return the command for one observation, or for rows of them."""
        size, n = self.observation_size, self._rig.robot.state_size
        rows = checked("observation", observation, (size,), (-1, size)).clip(-LARGEST_OBSERVATION, LARGEST_OBSERVATION)
        parts = rows[..., :n], rows[..., n : 2 * n], rows[..., 2 * n : 3 * n], rows[..., 3 * n :]
        np.maximum(parts[3][..., (nv := len(self._rig.calm) // 2) :], 0, out=parts[3][..., nv:])  # Added inertia.
        if not rows.size:
            return np.zeros((0, len(self._limit)))
        tracking = Tracking(*self._rig.dynamics.feedforward(*parts, self._rig.timing, self._model.weights))
        with np.errstate(all="ignore"):  # Far from any real state, a model can be singular.
            return np.nan_to_num(self._command(tracking))

    def _command(self, tracking: Tracking) -> Array:
        correction, m = (
            feedback(self._version.policy, tracking.features, tracking.error, tracking.demand),
            len(self._limit),
        )
        return saturate(tracking.feedforward.reshape(-1, m), correction.reshape(-1, m), self._limit).reshape(
            correction.shape
        )

    def propose(self, estimate: Estimate, law: Law) -> Proposal | None:
        """Return the command for the law's reference, or None for an estimate of another version."""
        if estimate.version != self._version.number:
            return None
        reference = Reference(law.reference, self._rig.dt, law.reference_start)
        if "offset_bias" in self._version.policy:
            reference = Reference(law.target, self._rig.dt, law.target_start)
        now, following = reference.sample(estimate.stamp + self._model.delay, 2)
        tracking = Tracking(*self._track(estimate.state, now, following, estimate.disturbance))
        return Proposal(estimate.stamp, estimate.version, self._command(tracking), *self._taught(estimate, law))

    def _taught(self, estimate: Estimate, law: Law) -> tuple[Array, float]:
        """Return the taught policy's answer to the law's observation. Each law is one decision."""
        skill, (time, stamp) = self._skill, self._decided
        if not (skill and len(law.observation) == skill.size):
            self._decided, self._decision = (-1.0, 0.0), (NOTHING, 0.0)
        elif law.stamp != stamp:
            if not 0 <= time <= law.lesson:
                skill.begin(self._rig.pilot.motion(estimate.state[None]))
            motions, doubts = skill.act(law.observation[None], law.lesson)
            self._decided = law.lesson, law.stamp
            self._decision = motions[0], float(doubts[0] / skill.weights["usual_doubt"])
        return self._decision
