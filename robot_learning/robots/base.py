"""What a kind of robot tells the algorithms.

A state is x = [pose, rates]. The pose may lie on a manifold, so errors live in its tangent,
e = x ⊖ y, which may be shorter than x. Rates are velocities, then any actuator states.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.robots.parameters import Block, Cone, Parameters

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

    def violated(self, states: Array) -> np.ndarray | np.bool_:
        """Return, for each state, whether it is outside."""
        return ((states < self.lower) | (states > self.upper)).any(axis=-1)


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
    hidden_inertia: Array
    """The most inertia that the observer may add to each equation."""
    force_scale: Array
    """The size of a large error in each equation of `imbalance`."""

    @property
    def state_size(self) -> int:
        return self.pose_size + self.rate_size

    @property
    def error_size(self) -> int:
        return len(self.coordinates) + self.rate_size

    @property
    def input_size(self) -> int:
        return len(self.inputs)

    def declare(self, blocks: Mapping[str, Block], cones: list[Cone]) -> None:
        """Set `parameters`: the physical blocks, then the residual's."""
        inputs = self.residual_inputs(ca.SX.sym("x", self.state_size)).numel()
        amplitudes = np.zeros((self.rate_size, RESIDUAL_SLOTS, 2))
        frequencies = np.zeros((self.rate_size, RESIDUAL_SLOTS, inputs))
        residual = {
            "residual_bias": Block(np.zeros(self.rate_size), 0.01 * self.force_scale),
            "residual_amplitude": Block(amplitudes, amplitudes),
            "residual_frequency": Block(frequencies, frequencies),
        }
        self.parameters = Parameters({**blocks, **residual}, cones)

    @abstractmethod
    def imbalance(self, x: ca.SX, a: ca.SX, u: ca.SX, sliding: ca.SX, p: Mapping[str, ca.SX], lead: ca.SX) -> ca.SX:
        """Return the force needed for acceleration `a`, less the force supplied: zero on a true motion.

        It is affine in `a`, with a symmetric positive definite slope, and affine in `u`.
        `sliding` is the sign of each rate, for Coulomb friction. Stiff terms should use the rates
        `lead` seconds ahead, rates + lead·a, which makes them implicit.
        """

    def mass_matrix(self, x: ca.SX, p: Mapping[str, ca.SX], lead: ca.SX) -> ca.SX:
        """Return the slope of `imbalance` in `a`. Override it where there is a shorter formula."""
        a, nothing = ca.SX.sym("a", self.rate_size), ca.SX.zeros(self.rate_size)
        return ca.jacobian(self.imbalance(x, a, ca.SX.zeros(self.input_size), nothing, p, lead), a)

    def sliding(self, x: ca.SX, p: Mapping[str, ca.SX], dt: ca.SX) -> ca.SX:
        """Return the signs of the rates, smoothed so that friction is stable at step `dt`."""
        return ca.SX.zeros(self.rate_size)

    def fit_scale(self, p: Mapping[str, ca.SX]) -> ca.SX:
        """Return factors on the equations, such that no weight can shrink them all to nothing."""
        return ca.SX.ones(self.rate_size)

    def doubt(self, x: ca.SX) -> ca.SX:
        """Return how far each equation fails to hold at `x`, from 0 to 1, as when a joint sticks."""
        return ca.SX.zeros(self.rate_size)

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

    def residual_inputs(self, x: ca.SX) -> ca.SX:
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
        return self.residual_inputs(x)

    def point(self, x: ca.SX, link: str | None) -> ca.SX:
        """Return the world position of a link's origin [m]; by default the tool's."""
        return x[:3]

    @abstractmethod
    def braking(self, state: Array, dt: float) -> Array:
        """Return states, `dt` apart, that go from `state` to a rest that can be held."""

    @abstractmethod
    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        """Return what the weights say, by name with unit."""
