"""What a kind of robot tells the algorithms.

A state is x = [pose, rates]. The pose may lie on a manifold, so errors live in its tangent,
e = x ⊖ y, which may be shorter than x. Rates are a velocity for each coordinate and then, if the
inputs lag, the value that each has reached. No sensor measures those.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.errors import InputError
from robot_learning.robots.objective import Objective
from robot_learning.robots.parameters import Block, Cone, Parameters

if TYPE_CHECKING:
    from robot_learning.robots.clearance import Clearance

RESIDUAL_SLOTS = 8
"""Waves per equation in the learned residual. The capacity is fixed, so a refit never recompiles."""


@dataclass(frozen=True)
class Limits:
    """Bounds in the robot's own units; infinite where there is none."""

    lower: Array  # (state_size,)
    upper: Array  # (state_size,)
    acceleration: Array  # (rate_size,)
    input: Array  # (input_size,), symmetric
    input_rate: Array  # (input_size,), per second
    least_input: Array | float = -np.inf
    """Where an input cannot go as far down as up."""
    jerk: Array | float = np.inf

    def violated(self, states: Array) -> np.ndarray | np.bool_:
        """Return, for each state, whether it is outside."""
        return np.logical_or.reduce((states < self.lower) | (states > self.upper), -1)


class Timing(NamedTuple):
    """A step lasts `dt` seconds. Its equations are stated at the pose `lead` seconds into it."""

    dt: ca.SX
    lead: ca.SX


def affine(expression: ca.SX, a: ca.SX) -> ca.SX:
    """Return an expression to first order in the symbols `a`. Of one in the rates ahead, this is the implicit form."""
    value, slope = ca.substitute([expression, ca.jacobian(expression, a)], [a], [ca.SX.zeros(a.shape)])
    return value + slope @ a


class Robot(ABC):
    """Dynamics, written once and symbolically, with the limits and the way to stop."""

    coordinates: tuple[str, ...]
    """The names of the pose error's entries."""
    inputs: tuple[str, ...]
    pose_size: int
    rate_size: int
    limits: Limits
    parameters: Parameters
    home: Array
    """A state at rest that the robot can hold."""
    force_scale: Array
    """The size of a large error in each equation of `imbalance`."""
    tracked: list[int]
    """The coordinates that the task is about, and that the tube bounds."""
    units: tuple[str, ...]
    """Each coordinate's: rad or m."""
    objective: Objective | None = None
    """None where each coordinate has a motor, so that any smooth reference can be followed as it is."""
    hidden_inertia: Array | float = 0.0
    """The most inertia that the observer may add to each equation."""
    direct: Sequence[int] = ()
    """The coordinates that the guard can keep from their limits by braking a motor of their own."""
    largest_wave = np.inf
    """The most that is expected of one wave of the residual."""
    largest_load: Array | float = np.inf
    """A disturbance that grows by more than this while the robot is still is the observer winding up."""
    pauses = True
    """Whether it can wait for the learner without moving."""
    servo: Literal["position", "velocity"] | None = None
    """What the commands are set points of, where the driver closes a loop on each coordinate."""
    holds_itself = False
    """Whether the last command of a stop keeps it still with no more to follow."""
    clearance: "Clearance | None" = None
    """The room around it, if it has a shape."""
    measured_names: Sequence[str] = ()
    """Of the measured state, unless that is each coordinate's position and then its velocity."""
    fingerprint = ""
    """Whatever defines the robot and is not in its config."""

    @property
    def state_size(self) -> int:
        return self.pose_size + self.rate_size

    @property
    def error_size(self) -> int:
        return len(self.coordinates) + self.rate_size

    @property
    def input_size(self) -> int:
        return len(self.inputs)

    @property
    def measured_size(self) -> int:
        return self.pose_size + len(self.coordinates)

    @property
    def state_names(self) -> list[str]:
        """What each entry of a state is."""
        measured = [f"{name} {what}" for what in ("position", "velocity") for name in self.coordinates]
        return [*(self.measured_names or measured), *(f"{name}, after its lag" for name in self.inputs * self.lags)]

    @property
    def lags(self) -> bool:
        """Whether the inputs lag, by the weights of the block `lag` [s]."""
        return self.rate_size > len(self.coordinates)

    @property
    def error_unit(self) -> str:
        """The unit of a thousand times the tracking error."""
        return ", or ".join(sorted({f"m{self.units[i]}" for i in self.tracked}, reverse=True))

    def declare(self, blocks: Mapping[str, Block], cones: list[Cone]) -> None:
        """Set `parameters`: the physical blocks, then the residual's."""
        p = {name: ca.SX(block.nominal.ravel()) for name, block in blocks.items()}
        n, inputs = len(self.coordinates), self.residual_inputs(ca.SX.sym("x", self.state_size), p).numel()
        amplitudes, frequencies = np.zeros((n, RESIDUAL_SLOTS, 2)), np.zeros((n, RESIDUAL_SLOTS, inputs))
        residual = {
            "residual_bias": Block(np.zeros(n), 0.01 * self.force_scale),
            "residual_amplitude": Block(amplitudes, amplitudes),
            "residual_frequency": Block(frequencies, frequencies),
        }
        self.parameters = Parameters({**blocks, **residual}, cones)

    @abstractmethod
    def imbalance(self, x: ca.SX, a: ca.SX, u: ca.SX, sliding: ca.SX, p: Mapping[str, ca.SX], step: Timing) -> ca.SX:
        """Return, for each coordinate, the force needed for acceleration `a` less the force supplied.

        It is zero on a true motion, and affine in `a` and in `u`. `a` is in the tangent at `x`.
        `sliding` is the sign of each rate, for Coulomb friction. Stiff terms should use the rates
        ahead, rates + lead·a, which makes them implicit.
        """

    def mass_matrix(self, x: ca.SX, p: Mapping[str, ca.SX], step: Timing) -> ca.SX | None:
        """Return the slope of `imbalance` in `a`, where it is symmetric and has a short formula."""
        return None

    def sliding(self, x: ca.SX, p: Mapping[str, ca.SX], dt: ca.SX) -> ca.SX:
        """Return the signs of the rates, smoothed so that friction is stable at step `dt`."""
        return ca.SX.zeros(self.rate_size)

    def fit_scale(self, p: Mapping[str, ca.SX]) -> ca.SX:
        """Return factors on the equations, such that no weight can shrink them all to nothing."""
        return ca.SX.ones(len(self.coordinates))

    def doubt(self, x: ca.SX) -> ca.SX:
        """Return how far each equation fails to hold at `x`, from 0 to 1, as when a joint sticks."""
        return ca.SX.zeros(len(self.coordinates))

    def extremes(
        self, motions: Sequence[tuple[Array, Array, Array]], rate_noise: Array, setbacks: int
    ) -> dict[str, Array]:
        """Return the blocks that are bounds and not terms of the equations, from (stamps, states, rates' deviations).

        `setbacks` counts the versions that did worse on the robot, and were rolled back.
        """
        return {}

    def usable_inputs(self, p: Mapping[str, Array] | None) -> Array:
        """Return the least and the most, (2, m), that plans may ask for; `p` is None until a model is learned."""
        return np.maximum(np.outer([-1, 1], self.limits.input), self.limits.least_input)

    def input_scale(self, tube: float, bandwidth: float) -> Array:
        """Return the departure from the feed-forward that costs as much as an error of one tube."""
        return 20 * self.limits.input

    def tamed(self, command: Array, state: Array, disturbance: Array, p: Mapping[str, Array] | None) -> Array:
        """Return a command within any bound that depends on the state; `p` is None until a model is learned."""
        return command

    def parked(self, command: Array) -> Array:
        """Return what is sent in place of `command` while the robot is meant to be at rest."""
        return command

    def carrying(self, p: Mapping[str, Array], mass: float) -> dict[str, Array]:
        """Return the weights with this much more at the tool [kg]."""
        raise InputError("only an arm can grasp")

    def usual_disturbance(self, p: Mapping[str, Array], grasped: float) -> Array | float:
        """Return the disturbance beyond which the robot is no longer the one that a model was fitted to."""
        return np.inf

    def objection(self, states: Array, commands: Array) -> str:
        """Return why these are no measurements to learn from, or nothing."""
        return ""

    def drift(self, x: ca.SX, duration: ca.SX) -> ca.SX:
        """Return `x` with its pose moved at its rates."""
        moved = duration * x[self.pose_size : self.pose_size + len(self.coordinates)]
        return self.retract(x, ca.vertcat(moved, ca.SX.zeros(self.rate_size)))

    def retract(self, x: ca.SX, e: ca.SX) -> ca.SX:
        """Return x ⊕ e."""
        return x + e

    def difference(self, x: ca.SX, y: ca.SX) -> ca.SX:
        """Return x ⊖ y."""
        return x - y

    def residual_inputs(self, x: ca.SX, p: Mapping[str, ca.SX]) -> ca.SX:
        """Return what the residual may depend on, scaled so that a motion spans a few units."""
        return x[self.pose_size :]

    def periodic_inputs(self, count: int) -> np.ndarray:
        """Return which of the `count` residual inputs are angles that wrap, and so need whole frequencies."""
        return np.zeros(count, bool)

    def residual_partners(self, equation: int) -> list[int]:
        """Return the residual inputs that this equation's waves may pair with any other."""
        return [equation]

    def features(self, x: ca.SX) -> ca.SX:
        """Return what the policy's network sees of a reference state, each of order one."""
        return x[self.pose_size :]

    def deviation(self, errors: Array, targets: Array) -> Array:
        """Return, from rows of x ⊖ target, what is reported as the tracking error."""
        return errors[..., self.tracked]

    @property
    def deviations(self) -> list[str]:
        """The names of its entries."""
        return [self.coordinates[i] for i in self.tracked]

    def point(self, x: ca.SX, link: str | None) -> ca.SX:
        """Return the world position of a link's origin [m]; by default the tool's."""
        return x[:3]

    def frame(self, x: ca.SX, link: str | None) -> tuple[ca.SX, ca.SX]:
        """Return a link's rotation to the world and its position there, for sensors on it."""
        raise InputError("only an arm, a car or a helicopter has a frame for such a sensor to be on")

    def outline(self, x: ca.SX) -> list[ca.SX]:
        """Return lines that picture the robot, each as columns of world positions [m]."""
        return []

    @abstractmethod
    def braking(self, state: Array, dt: float) -> Array:
        """Return states, `dt` apart, that go from `state` to a rest that can be held."""

    @abstractmethod
    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        """Return what the weights say, by name with unit."""
