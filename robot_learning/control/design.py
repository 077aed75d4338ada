"""From a model to a version: the cost, the Lyapunov function's seed, and the holding gains.

The cost weighs acceleration rather than torque, which gives every joint the same bandwidth
whatever its inertia. A diagonal torque cost would make a light wrist far too aggressive.
"""

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.lqr import lqr
from robot_learning.control.policy import initial_weights
from robot_learning.control.rig import Rig, Tracking
from robot_learning.records.version import Version
from robot_learning.robots.model import Model, Sensing

NOMINAL_BANDWIDTH, HOLDING_BANDWIDTH, NOMINAL_OBSERVER = 0.5, 0.5, 0.7
"""As shares of the full bandwidth."""
SURPRISES = (0.1, 0.14, 0.2, 0.3, 0.42)
"""Levels of the Kalman filter's process noise. At level s, each step's random acceleration is s times
what the rate's noise alone would suggest, and the disturbance's random step is s times that again."""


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


def observer_gains(rig: Rig, gain: float) -> Array:
    """Return estimator gains that take measurements as they are, with d += gain·M·(v − v_predicted)/dt."""
    return np.array([[1, 0], [0, 1], [0, gain / rig.dt]])[..., None] * np.ones(rig.robot.rate_size)


def kalman_gains(rig: Rig, sensing: Sensing, surprise: float) -> Array:
    """Return each coordinate's steady Kalman gains, for its pose, its rate and a drifting acceleration."""
    # Time is in steps and length in the rate's noise, so only the ratio of the two noises is left.
    A, C, push = np.array([[1, 1, 0.5], [0, 1, 1], [0, 0, 1]]), np.eye(2, 3), np.array([0.5, 1, 0])
    surprise *= 4 * rig.dt * full_bandwidth(rig, 0.0)  # The filter keeps its bandwidth at higher rates.
    Q = surprise**2 * (np.outer(push, push) + np.diag([0, 0, surprise**2]))
    ratios = np.clip((sensing.pose_noise + 1e-12) / (rig.dt * sensing.rate_noise + 1e-12), 0.5, 1e3)
    gains = np.zeros((3, 2, rig.robot.rate_size))
    for i, ratio in enumerate(ratios):
        R = np.diag([ratio**2, 1])
        P = lqr(A.T, C.T, Q, R).value
        gains[..., i] = P @ C.T @ np.linalg.inv(C @ P @ C.T + R) * np.outer(rig.dt ** -np.arange(3.0), [1, rig.dt])
    return gains


def design_version(
    rig: Rig, model: Model, number: int, bandwidth: float | None = None, estimator_gains: Array | None = None
) -> Version:
    """Return a version of `model` whose policy is untrained. Number 0 is tuned for a model that may be far off."""
    robot, full = rig.robot, full_bandwidth(rig, model.delay)
    weights = cost_weights(rig, bandwidth or (full if number else NOMINAL_BANDWIDTH * full))
    value, _, rest = _regulate(rig, model, weights)
    _, hold_gains, _ = _regulate(rig, model, cost_weights(rig, HOLDING_BANDWIDTH * full))
    if estimator_gains is None:
        plain = observer_gains(rig, min(NOMINAL_OBSERVER * full * rig.dt, 0.2))
        estimator_gains = kalman_gains(rig, model.sensing, SURPRISES[-1]) if model.sensing else plain
    return Version(
        number=number,
        digest=rig.digest,
        origin=rig.origin,
        delay=model.delay,
        rate_lag=model.sensing.rate_lag if model.sensing else 0.0,
        gain_error=0.5,
        model=robot.parameters.named(model.weights),
        control={
            **weights,
            "terminal_value": value,
            "hold_gains": hold_gains,
            "estimator_gains": estimator_gains,
            "step_error": np.zeros(robot.error_size),
        },
        policy=initial_weights(
            len(rest.features), hold_gains, weights["error_weights"] ** -0.5, weights["acceleration_weights"] ** -0.5
        ),
    )


def nominal_version(rig: Rig) -> Version:
    """Return version 0: the URDF as it is, with the one step of delay that every driver has, or more if known."""
    delay = max(rig.config.robot.delay, rig.dt)
    return design_version(rig, Model(rig.dynamics, rig.robot.parameters.nominal, delay), 0)
