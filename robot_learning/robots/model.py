"""A robot's equations with one set of weights: the nominal model, or a learned one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from robot_learning.arrays import Array, checked
from robot_learning.config.loading import Setup, load_setup
from robot_learning.errors import InputError
from robot_learning.kernels.machine import run
from robot_learning.robots.arm import Arm
from robot_learning.robots.base import Robot
from robot_learning.robots.car import Car, SpeedCar
from robot_learning.robots.custom import load_custom
from robot_learning.robots.delay import applied_commands
from robot_learning.robots.dynamics import Dynamics, free_timing
from robot_learning.robots.helicopter import AutopilotHelicopter, Helicopter
from robot_learning.robots.segway import Segway
from robot_learning.robots.servo import ServoArm
from robot_learning.robots.unknown import Unknown


def build_robot(setup: Setup) -> Robot:
    """Return the robot of `robot.kind`."""
    robot = setup.config.robot
    kinds: dict[str, Callable[[Setup], Robot]] = {
        "arm": Arm if robot.physics else Unknown,
        "helicopter": Helicopter,
        "car": Car,
        "segway": Segway,
    }
    if robot.command != "effort":
        kinds = {"arm": ServoArm, "helicopter": AutopilotHelicopter, "car": SpeedCar}
    return kinds.get(robot.kind, load_custom)(setup)


def checked_period(dt: float) -> float:
    """Return `dt` if it is a usable step."""
    if not 0 < dt < np.inf:
        raise InputError(f"dt is {dt}; it must be a positive number of seconds.")
    return float(dt)


@njit(cache=True)
def _roll(step: int, states: Array, inputs: Array, context: Array, timing: Array, weights: Array) -> None:
    for t in range(len(inputs)):
        run(step, 1, (states[t], inputs[t], context, timing, weights, states[t + 1]))


@dataclass(frozen=True)
class Sensing:
    """What is known of the sensors."""

    rate_lag: float
    """How much older than the pose the rates are [s], as when the driver filters them."""
    pose_noise: Array
    rate_noise: Array
    """Standard deviations, for each coordinate."""


@dataclass(frozen=True)
class Model:
    """Dynamics that apply no limits. `delay` [s] is from a command to its effect."""

    dynamics: Dynamics
    weights: Array
    delay: float = 0.0
    sensing: Sensing | None = None

    @property
    def robot(self) -> Robot:
        return self.dynamics.robot

    def _arguments(self, x: ArrayLike, u: ArrayLike, dt: float) -> tuple[Array, ...]:
        n, m = self.robot.state_size, self.robot.input_size
        x = checked("x", x, (n,), (-1, n))
        u = checked("u", u, (m,), (len(x) if x.ndim > 1 else -1, m))
        return x, u, np.zeros(self.dynamics.context_size), free_timing(checked_period(dt)), self.weights

    def step(self, x: ArrayLike, u: ArrayLike, dt: float) -> Array:
        """Return the state after one semi-implicit Euler step with `u` acting; takes rows too."""
        return self.dynamics.step(*self._arguments(x, u, dt))[0]

    def linearize(self, x: ArrayLike, u: ArrayLike, dt: float) -> tuple[Array, Array]:
        """Return A and B, the derivatives of `step` in the tangent of the state."""
        (F,) = self.dynamics.linearize(*self._arguments(x, u, dt))
        n = self.robot.error_size
        return F[..., :n, :n], F[..., :n, n + 1 : n + 1 + self.robot.input_size]

    def difference(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Return x ⊖ y, which takes the short way round a continuous joint."""
        shapes = (self.robot.state_size,), (-1, self.robot.state_size)
        return self.dynamics.difference(checked("x", x, *shapes), checked("y", y, *shapes))[0]

    def rollout(self, x: ArrayLike, inputs: ArrayLike, dt: float, history: ArrayLike | None = None) -> Array:
        """Return the (T + 1, n) states under commands (T, m) sent every `dt`, which act `delay` late.

        `history` holds the commands sent before, oldest first. Before those, the oldest is in force.
        """
        m, dt = self.robot.input_size, checked_period(dt)
        commands = checked("inputs", inputs, (-1, m))
        states = np.zeros((len(commands) + 1, self.robot.state_size))
        states[0] = checked("x", x, states[0].shape)
        earlier = np.zeros((0, m)) if history is None or not np.size(history) else checked("history", history, (-1, m))
        stamps, times = np.arange(-len(earlier), len(commands), dtype=float), np.arange(len(states), dtype=float)
        applied = applied_commands(stamps, np.ascontiguousarray(np.vstack([earlier, commands])), times, self.delay / dt)
        context = np.zeros(self.dynamics.context_size)
        _roll(self.dynamics.narrow_step.address, states, applied, context, free_timing(dt), self.weights)
        return states


def load_model(config: str | Path) -> Model:
    """Return the model that a config describes: exactly its URDF or its parameters, with nothing learned."""
    setup = load_setup(config)
    robot = build_robot(setup)
    return Model(Dynamics(robot, frozen=True), robot.parameters.nominal, setup.config.robot.delay)
