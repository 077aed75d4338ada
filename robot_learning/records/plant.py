"""What a simulated robot offers to those who drive it."""

from typing import Protocol

import numpy as np

from robot_learning.arrays import Array


class Body(Protocol):
    """A robot behind its driver. Its parameters are not part of this."""

    def reset(self, state: Array, rng: np.random.Generator) -> None:
        """Put the robot in `state`, braked until the first command acts. `rng` draws the noise."""

    def measure(self) -> Array:
        """Return the state as the sensors give it, without the values of lagging inputs."""

    def true_state(self) -> Array:
        """Return the state without noise, for scoring."""

    def step(self, command: Array) -> None:
        """Send a command, and let one control period pass."""


class Plant(Body, Protocol):
    """One in a simulator."""

    def frame(self, link: str | None) -> tuple[Array, Array, Array, Array]:
        """Return a link's position, quaternion, velocity and angular velocity in the world, for simulated sensors."""

    def close(self) -> None:
        """Release the simulator."""
