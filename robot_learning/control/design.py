"""From a model to a version: the cost, the Lyapunov function's seed, and the holding gains.

Where every joint has a motor, the cost weighs acceleration rather than torque, which gives each the
same bandwidth whatever its inertia. A diagonal torque cost would make a light wrist far too
aggressive. Any other robot brings its weights, as its objective.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.expert import tube_level
from robot_learning.control.governor import Governor
from robot_learning.control.lqr import lqr
from robot_learning.control.planner import stage_cost
from robot_learning.control.policy import initial_weights
from robot_learning.control.rig import Rig, Tracking
from robot_learning.records.version import Version
from robot_learning.robots.model import Model, Sensing

NOMINAL_BANDWIDTH, HOLDING_BANDWIDTH, NOMINAL_OBSERVER, SERVO_OBSERVER = 0.5, 0.5, 0.7, 0.2
"""As shares of the full bandwidth."""
SURPRISES = (0.1, 0.14, 0.2, 0.3, 0.42)
"""Levels of the Kalman filter's process noise. At level s, each step's random acceleration is s times
what the rate's noise alone would suggest, and the disturbance's random step is s times that again."""
MEMORY = 20.0
"""Without a motor for each coordinate, LQR discounts over this time [s]: a crude model may not be controllable."""


def surprises(rig: Rig) -> tuple[float, ...]:
    """Return the levels to choose from. Noisier sensors than an arm's, or a pole's free swing, call for more."""
    return (0.04, 0.07, *SURPRISES, 0.7) if rig.robot.objective else SURPRISES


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
        "input_weights": 1 / robot.input_scale(tube, bandwidth) ** 2,
    }


def _weights(rig: Rig, model: Model, share: float, holding: bool = False) -> dict[str, Array]:
    """Return the cost for a share of the full bandwidth."""
    full, n = full_bandwidth(rig, model.delay), len(rig.robot.coordinates)
    if not (objective := rig.robot.objective):
        return cost_weights(rig, share * full)
    inputs, cruise = objective.inputs, objective.cruise
    if rig.goal is None:  # However strong a motor is, a loop faster than the full bandwidth has no margin left.
        about = rig.at_rest(model.weights, cruise)
        pose, rates = np.maximum(objective.errors, objective.holding)[: 2 * n].reshape(2, n)
        inputs = np.maximum(inputs, (pose / full**4 + rates / full**2) @ about.response[:n] ** 2) / share**4
    return {
        "error_weights": objective.holding if holding else objective.errors + objective.steadiness,
        "acceleration_weights": np.zeros(rig.robot.rate_size),
        "input_weights": inputs,
    }


@dataclass(frozen=True)
class Regulation:
    """LQR about one state."""

    value: Array
    gains: Array
    """From error to acceleration."""
    trim: Array
    """From a constant slip of the state in each step to the command that best answers it."""
    about: Tracking
    open: Array
    steered: Array
    closed: Array
    """A, B and A + BK."""


def regulate(rig: Rig, model: Model, weights: dict[str, Array], state: Array) -> Regulation:
    """Return LQR for the cost `weights`, about steady motion from `state`."""
    n, m, shared = rig.robot.error_size, rig.robot.input_size, (rig.timing, model.weights)
    (following,) = rig.dynamics.drift(state, np.array([rig.dt]))
    about = Tracking(*rig.dynamics.feedforward(state, state, following, rig.calm, *shared))
    (F,) = rig.dynamics.linearize(state, about.feedforward, about.context, *shared)
    cost = stage_cost(rig, weights, about.response)
    reached = np.eye(n)[-m:] * rig.robot.lags  # Where inputs lag, the cost is on u − reached·e.
    fading = np.exp(-rig.dt / MEMORY) if rig.robot.objective else 1.0
    B, R = fading * F[:n, n + 1 : n + 1 + m], (cost + cost.T)[n:, n:] / 2
    A = fading * F[:n, :n] + B @ reached
    regulator = lqr(A, B, rig.dt * np.diag(weights["error_weights"]), R)
    P, closed = regulator.value, A + B @ regulator.gains
    trim = -np.linalg.solve(R + B.T @ P @ B, B.T @ np.linalg.solve(np.eye(n) - closed.T, P))
    return Regulation(
        P, about.response @ (regulator.gains + reached), trim, about, F[:n, :n], B / fading, closed / fading
    )


def _damper(rig: Rig, about: Regulation) -> Array:
    """Return gains, from error to acceleration, that put a spring and a damper on each motor's own joint.

    Those only ever take energy out, wherever the free joints swing; LQR about home can pump a spinning
    pole. Of several, these are the ones with which the model's swing dies soonest.
    """
    robot, response = rig.robot, about.about.response
    own = np.eye(robot.rate_size)[list(robot.direct)] / np.diagonal(response[list(robot.direct)])[:, None]
    fastest = 0.7 / (rig.dt + rig.config.robot.delay)
    speeds = itertools.product(np.geomspace(1, min(fastest / 2, 12), 10), np.geomspace(2, min(fastest, 24), 10))
    candidates = [-np.hstack([spring**2 * own, damper * own]) for spring, damper in speeds]

    def slowest(gains: Array) -> float:
        radii = np.abs(np.linalg.eigvals(about.open + about.steered @ gains))
        return float(np.sort(radii)[::-1] @ 0.01 ** np.arange(len(radii)))

    return response @ min(candidates, key=slowest)


def observer_gains(rig: Rig, gain: float) -> Array:
    """Return estimator gains that take measurements as they are, with d += gain·M·(v − v_predicted)/dt."""
    measured = np.arange(rig.robot.rate_size) < len(rig.robot.coordinates)
    return np.array([[1, 0], [0, 1], [0, gain / rig.dt]])[..., None] * measured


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
    rig: Rig, model: Model, number: int, share: float | None = None, estimator_gains: Array | None = None
) -> Version:
    """Return a version of `model` whose policy is untrained, at a share of the full bandwidth.

    Number 0 is tuned for a model that may be far off.
    """
    robot, objective = rig.robot, rig.robot.objective
    cruise, share = objective.cruise if objective else robot.home, share or (1.0 if number else NOMINAL_BANDWIDTH)
    weights = _weights(rig, model, share)
    moving = regulate(rig, model, weights, cruise)
    hold = regulate(
        rig,
        model,
        _weights(rig, model, HOLDING_BANDWIDTH, holding=True),
        cruise if rig.goal is None else robot.home,
    )
    if estimator_gains is None:
        caution = SERVO_OBSERVER if robot.servo else NOMINAL_OBSERVER
        plain = observer_gains(rig, min(caution * full_bandwidth(rig, model.delay) * rig.dt, 0.2))
        estimator_gains = kalman_gains(rig, model.sensing, SURPRISES[-1]) if model.sensing else plain
    control = weights | {
        "terminal_value": moving.value,
        "hold_gains": hold.gains if rig.goal is None else _damper(rig, hold),
        "estimator_gains": estimator_gains,
        "step_error": np.zeros(robot.error_size),
    }
    if objective and rig.goal is None:
        holding = _weights(rig, model, share, holding=True)
        control["holding_error_weights"], control["hold_trim"] = holding["error_weights"], hold.trim
        control["holding_terminal_value"] = regulate(rig, model, holding, cruise).value
    if objective:
        extent = np.sqrt(np.linalg.inv(moving.value).diagonal() * tube_level(rig, moving.value))
        scales = np.minimum(extent, 10 * rig.config.control.tube), np.abs(moving.about.response) @ robot.limits.input
        policy = initial_weights(len(moving.about.features), moving.gains, scales[0], scales[1] + 1e-9)
    else:
        scales = weights["error_weights"] ** -0.5, weights["acceleration_weights"] ** -0.5
        policy = initial_weights(len(moving.about.features), hold.gains, *scales)
    version = Version(
        number=number,
        digest=rig.digest,
        origin=rig.origin,
        delay=model.delay,
        rate_lag=model.sensing.rate_lag if model.sensing else 0.0,
        gain_error=0.5,
        model=robot.parameters.named(model.weights),
        control=control,
        policy=policy,
    )
    return version if rig.goal is None else replace(version, control=control | Governor(rig, version).search(version))


@dataclass(frozen=True)
class Noise:
    """Exploration: of `size` plus `relative` times the command's norm, drawn anew every `period` [s]."""

    size: Array
    period: float
    relative: float = 0.0
    time_share: float = 1.0
    """It lasts for this much of each episode."""
    normal: bool = False
    """Whether the size is a standard deviation, and not the bound of a uniform draw."""

    def added_to(self, version: Version) -> Version:
        """Return the version that explores so."""
        sizes = np.array([self.size, np.full_like(self.size, self.relative)])
        noise = {"noise_size": sizes, "noise_form": np.array([self.period, self.time_share, self.normal])}
        return replace(version, control=version.control | noise)


def probing(rig: Rig, version: Version) -> Version:
    """Return the version whose first episode probes the robot."""
    objective, version = rig.robot.objective, replace(version, control=version.control | {"probes": np.ones(1)})
    return Noise(objective.probing, objective.probing_period).added_to(version) if objective else version


def nominal_version(rig: Rig) -> Version:
    """Return the version of the model as it is given, with the step of delay that every driver has, or as known."""
    delay = max(rig.config.robot.delay, min(rig.dt, 0.02))
    return probing(rig, design_version(rig, Model(rig.dynamics, rig.robot.parameters.nominal, delay), 0))
