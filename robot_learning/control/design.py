"""From a model to a version: the cost, the Lyapunov function's seed, and the holding gains.

The cost weighs acceleration rather than torque, which gives every joint the same bandwidth
whatever its inertia. A diagonal torque cost would make a light wrist far too aggressive.
"""

from typing import NamedTuple

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.lqr import lqr
from robot_learning.control.policy import initial_weights
from robot_learning.control.rig import Rig, Tracking
from robot_learning.records.version import Version
from robot_learning.robots.model import Model


class Tuning(NamedTuple):
    """Rates as shares of the full bandwidth."""

    tracking: float
    holding: float
    observer: float


LEARNED = Tuning(tracking=1.0, holding=0.6, observer=0.4)
NOMINAL = Tuning(tracking=0.5, holding=0.5, observer=0.7)
"""The observer does more of the work, and the sum is lower: the delay is not yet known."""


def full_bandwidth(rig: Rig, delay: float) -> float:
    """Return the bandwidth [rad/s] for a learned model."""
    return rig.config.control.bandwidth or min(0.25 / rig.dt, 50.0, 0.75 / (delay + rig.dt / 2))


def cost_weights(rig: Rig, bandwidth: float) -> dict[str, Array]:
    """Return weights that give a well-damped response at `bandwidth`, and 1 for an error of one tube."""
    robot, tube = rig.robot, rig.config.control.tube
    pose, rates = np.ones(len(robot.coordinates)), np.ones(robot.rate_size)
    return {
        "error_weights": np.concatenate([pose, 0.5 * rates / bandwidth**2]) / tube**2,
        "acceleration_weights": rates / (tube * bandwidth**2) ** 2,
        "input_weights": 1 / (20 * robot.limits.input) ** 2,
    }


def _regulate(rig: Rig, model: Model, weights: dict[str, Array]) -> tuple[Array, Array, Tracking]:
    """Return LQR's value and its gains from error to acceleration, at the robot's home."""
    home, n, m = rig.robot.home, rig.robot.error_size, rig.robot.input_size
    shared = rig.timing, model.weights
    rest = Tracking(*rig.dynamics.feedforward(home, home, home, rig.calm, *shared))
    (F,) = rig.dynamics.linearize(home, rest.feedforward, rest.context, *shared)
    R = rest.response.T * weights["acceleration_weights"] @ rest.response + np.diag(weights["input_weights"])
    Q = np.diag(weights["error_weights"])
    regulator = lqr(F[:n, :n], F[:n, n + 1 : n + 1 + m], rig.dt * Q, rig.dt * (R + R.T) / 2)
    return regulator.value, rest.response @ regulator.gains, rest


def design_version(
    rig: Rig, model: Model, number: int, bandwidth: float | None = None, observer_gain: float | None = None
) -> Version:
    """Return a version of `model` whose policy is untrained. Number 0 is tuned for a model that may be far off."""
    robot, full, tuning = rig.robot, full_bandwidth(rig, model.delay), LEARNED if number else NOMINAL
    weights = cost_weights(rig, bandwidth or tuning.tracking * full)
    value, _, rest = _regulate(rig, model, weights)
    _, hold_gains, _ = _regulate(rig, model, cost_weights(rig, tuning.holding * full))
    if observer_gain is None:
        observer_gain = min(tuning.observer * full * rig.dt, 0.2)
    return Version(
        number=number,
        digest=rig.digest,
        origin=rig.origin,
        delay=model.delay,
        observer_gain=observer_gain,
        gain_error=0.5,
        model=robot.parameters.named(model.weights),
        control={**weights, "terminal_value": value, "hold_gains": hold_gains, "step_error": np.zeros(robot.error_size)},
        policy=initial_weights(
            len(rest.features), hold_gains, weights["error_weights"] ** -0.5, weights["acceleration_weights"] ** -0.5
        ),
    )


def nominal_version(rig: Rig) -> Version:
    """Return version 0: the URDF as it is, with the one step of delay that every driver has, or more if known."""
    delay = max(rig.config.robot.delay, rig.dt)
    return design_version(rig, Model(rig.dynamics, rig.robot.parameters.nominal, delay), 0)
