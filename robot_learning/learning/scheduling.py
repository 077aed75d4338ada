"""Start the policy at LQR's gains along the references, by regression on its last layer.

Between a hanging pole and an upright one the gains change sign. Natural-gradient steps from constant
gains would spend their whole budget getting there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.lqr import quadratics
from robot_learning.control.planner import stage_cost
from robot_learning.control.rig import Rig, Tracking
from robot_learning.records.version import Version

RIDGE = 1e-6
DRAWS, SHARPNESS = 8, (0.5, 1.0, 2.0)
"""Of the hidden layer: how many are tried at each steepness."""
MOST_ROWS = 3000


@dataclass(frozen=True)
class Regulators:
    """Time-varying LQR about one reference, with a row for each step."""

    features: Array
    gains: Array  # (steps, rate_size, n), from error to acceleration
    values: Array  # (steps + 1, n, n)


def regulate_along(rig: Rig, version: Version, states: Array) -> Regulators:
    """Return LQR for the version's cost, about a motion of its model."""
    n, m, control = rig.robot.error_size, rig.robot.input_size, version.control
    states, shared = (
        np.vstack([states, states[-1:]]) if len(states) < 2 else states,
        (rig.timing, rig.model(version).weights),
    )
    along = Tracking(*rig.dynamics.feedforward(states[:-1], states[:-1], states[1:], rig.calm, *shared))
    (F,) = rig.dynamics.linearize(states[:-1], along.feedforward, along.context, *shared)
    cost = stage_cost(rig, control, along.response[0])
    lqr = quadratics(F[:, :n, np.r_[:n, n + 1 : n + 1 + m]], cost, control["terminal_value"])
    return Regulators(along.features, along.response @ lqr.gains, lqr.values)


def schedule_gains(policy: Mapping[str, Array], regulators: Sequence[Regulators]) -> dict[str, Array]:
    """Return the policy with the hidden layer, of several drawn, whose best last layer is nearest to LQR."""
    features, gains = (np.concatenate([getattr(one, name) for one in regulators]) for name in ("features", "gains"))
    every = len(features) // MOST_ROWS + 1
    features, rng, (inputs, units) = features[::every], np.random.default_rng(0), policy["hidden_weights"].shape
    wanted = (gains[::every] * policy["error_scale"] / policy["acceleration_scale"][:, None]).reshape(len(features), -1)
    mean, spread, best, least = wanted.mean(axis=0), features.std(axis=0) + 0.2, dict(policy), np.inf
    for sharpness in np.repeat(SHARPNESS, DRAWS):
        # Each unit's edge passes through a point of the references.
        first = sharpness * rng.normal(size=(len(spread), units)) / spread[:, None] / np.sqrt(len(spread))
        bias = -np.einsum("uf,fu->u", features[rng.integers(len(features), size=units)], first)
        hidden = np.tanh(features @ first + bias)
        centred = hidden - hidden.mean(axis=0)
        last = np.linalg.solve(centred.T @ centred + RIDGE * len(hidden) * np.eye(units), centred.T @ (wanted - mean))
        if (error := np.sum((centred @ last + mean - wanted) ** 2)) < least:
            least = error
            best |= {
                "hidden_weights": np.vstack([first, np.zeros((inputs - len(first), units))]),
                "hidden_bias": bias,
                "gain_weights": units * last,
                "gain_bias": mean - hidden.mean(axis=0) @ last,
            }
    return best
