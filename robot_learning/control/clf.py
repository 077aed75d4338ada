"""The controller of episodic learning with control Lyapunov functions (Taylor, Dorobantu, Le, Yue and Ames, 2019).

    u = u_PD + w·u′,   u′ = argmin ½‖u_PD + u′‖² + ½H‖u′ − u′_before‖² + ½C‖a‖²δ²
                       subject to V̇(u_PD + u′) ≤ −αV + δ

V = ηᵀPη, for the tracked joints' errors η. V̇(u) = aᵀu + b is the given model's, plus two networks'.
Inputs are in units of their limits. The constants are those of the paper's Segway.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from robot_learning.arrays import Array, checked
from robot_learning.control.policy import LARGEST_OBSERVATION, Policy
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Estimate, Law, Proposal
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

RAPID, SLACK_WEIGHT, SMOOTHING = 0.1, 1.0, 10.0
"""ε, C and H."""
PD_GAINS = np.array([3.2, 0.1]) * 435.0
"""From error and its rate to acceleration; on the Segway, 3.2 and 0.1 to its input."""


def lyapunov_matrix() -> tuple[Array, float]:
    """Return one joint's P, from the double integrator's Riccati equation with rapid scaling, and α."""
    P = scipy.linalg.solve_continuous_are(np.eye(2, k=1), np.eye(2)[:, 1:], np.eye(2), np.eye(1))
    M = np.diag([1 / RAPID, 1])
    return RAPID * M @ P @ M, float(1 / np.linalg.eigvalsh(RAPID * M @ P @ M)[-1])


def _relu(values: Array) -> Array:
    return np.maximum(values, 0)


def network(weights: Mapping[str, Any], name: str, inputs: Any, relu: Callable[[Any], Any] = _relu) -> Any:
    """Return the output of the network `a` or `b`, for NumPy arrays or, with its `relu`, for torch tensors."""
    hidden = inputs @ weights[f"{name}_first"]
    hidden += weights[f"{name}_bias"]
    return relu(hidden) @ weights[f"{name}_last"] + weights[f"{name}_offset"]


def correction(pd: Array, before: Array, a: Array, shortfall: Array) -> Array:
    """Return u′ in closed form, for rows. `shortfall` is V̇(u_PD) + αV."""
    q, reach = pd - SMOOTHING * before, (a * a).sum(axis=-1) / (1 + SMOOTHING)
    excess = np.maximum(shortfall - (a * q).sum(axis=-1) / (1 + SMOOTHING), 0)
    multiplier = excess * SLACK_WEIGHT * reach / (SLACK_WEIGHT * reach**2 + 1)
    return -(q + multiplier[..., None] * a) / (1 + SMOOTHING)


class Terms(NamedTuple):
    """What the given model says, for rows of states and targets."""

    value: Array
    a: Array
    b: Array
    inputs: Array
    """Of the networks: the state, and the slope of V in the rates."""
    pd: Array


class ClfPolicy(Policy):
    """An observation ends in its memory: the last u′, in units of the input limits. It follows the task's target."""

    def __init__(self, rig: Rig, version: Version) -> None:
        self._rig, self._version, self._model, self._limit = rig, version, rig.model(version), rig.robot.limits.input
        (self._P, self._alpha), home = lyapunov_matrix(), rig.robot.home
        rest = rig.at_rest(self._model.weights)
        self._rest, self._mixer = rest.feedforward, np.linalg.inv(rest.response[rig.robot.tracked])
        self._before = np.zeros(len(self._limit))
        self.observation_size = 3 * rig.robot.state_size + len(rig.calm) + len(self._limit)
        self(np.concatenate([home, home, home, rig.calm, self._before]))  # Compiles.
        Reference(home[None], rig.dt).sample(0.0, 1)

    def terms(self, states: Array, targets: Array, following: Array) -> Terms:
        """Return the terms for rows of states, with the target then and a step later."""
        rig, n, shared = self._rig, self._rig.robot.pose_size, (self._rig.timing, self._model.weights)
        rows = np.array([rig.robot.tracked, [n + i for i in rig.robot.tracked]])
        eta = rig.dynamics.difference(states, targets)[0][:, rows]
        here = rig.at_rest(self._model.weights, states)
        (coasting,) = rig.dynamics.step(states, 0 * here.feedforward, here.context, *shared)
        drift, slope = (coasting - states - following + targets)[:, rows[1]] / rig.dt, 2 * self._P @ eta
        return Terms(
            value=(eta * slope).sum(axis=(1, 2)) / 2,
            a=np.einsum("rj,rjm->rm", slope[:, 1], here.response[:, rows[0]]) * self._limit,
            b=(slope[:, 0] * eta[:, 1] + slope[:, 1] * drift).sum(axis=1),
            inputs=np.hstack([states, slope[:, 1]]),
            pd=(self._rest - PD_GAINS @ eta @ self._mixer.T) / self._limit,
        )

    def _solve(self, terms: Terms, before: Array) -> tuple[Array, Array]:
        """Return the commands and u′."""
        weights = self._version.policy
        if "a_first" not in weights:
            return terms.pd.clip(-1, 1) * self._limit, 0 * before
        a, b = terms.a + network(weights, "a", terms.inputs), terms.b + network(weights, "b", terms.inputs)[:, 0]
        change = correction(terms.pd, before, a, (a * terms.pd).sum(axis=1) + b + self._alpha * terms.value)
        return (terms.pd + weights["clf_trust"] * change).clip(-1, 1) * self._limit, change

    def __call__(self, observation: ArrayLike) -> Array:
        size, n, m = self.observation_size, self._rig.robot.state_size, len(self._limit)
        given = checked("observation", observation, (size,), (-1, size)).clip(-LARGEST_OBSERVATION, LARGEST_OBSERVATION)
        rows = given.reshape(-1, size)
        with np.errstate(all="ignore"):
            commands, _ = self._solve(self.terms(rows[:, :n], rows[:, n : 2 * n], rows[:, 2 * n : 3 * n]), rows[:, -m:])
        return np.nan_to_num(commands).reshape(*given.shape[:-1], m)

    def propose(self, estimate: Estimate, law: Law) -> Proposal | None:
        if estimate.version != self._version.number:
            return None
        targets = Reference(law.target, self._rig.dt, law.target_start).sample(estimate.stamp + self._model.delay, 2)
        commands, change = self._solve(self.terms(estimate.state[None], targets[:1], targets[1:]), self._before[None])
        self._before = np.nan_to_num(change[0]) * bool(law.trust)
        return Proposal(estimate.stamp, estimate.version, commands[0])
