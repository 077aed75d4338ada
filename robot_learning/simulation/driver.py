"""What every simulated robot has: a driver with delay and noise, and perhaps a window."""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.schema import SimSection
from robot_learning.simulation.bullet import pybullet
from robot_learning.simulation.window import Window


def draw_delay(sim: SimSection, rng: np.random.Generator) -> int:
    """Return the control steps from a command to its effect."""
    return int(rng.integers(sim.delay_steps[0], sim.delay_steps[1] + 1))


class Driven(ABC):
    """A plant, less its physics. `delay_steps`, `noise` and whatever else is true are for the oracle alone."""

    delay_steps: int
    noise: Array
    """The standard deviation of each measured entry of the error."""
    substep: float
    """The physics step [s]; zero where the integration has no lag."""
    _client: int | None = None
    _body = 0
    _window: Window | None = None

    @abstractmethod
    def _place(self, state: Array) -> Array:
        """Put the robot in a state, and return the state that it is then in."""

    @abstractmethod
    def _advance(self, command: Array) -> Array:
        """Let one control period pass with `command` acting, and return the state."""

    def reset(self, state: Array, rng: np.random.Generator) -> None:
        self._rng, self._queue = rng, deque[Array]()
        self._state = self._place(state.copy())

    def measure(self) -> Array:
        return self._state[: len(self.noise)] + self.noise * self._rng.standard_normal(len(self.noise))

    def true_state(self) -> Array:
        return self._state

    def frame(self, link: str | None) -> tuple[Array, Array, Array, Array]:
        position, quaternion = map(np.array, pybullet.getBasePositionAndOrientation(self._body, self._client))
        velocity, spin = map(np.array, pybullet.getBaseVelocity(self._body, self._client))
        return position, quaternion, velocity, spin

    def step(self, command: Array) -> None:
        self._queue.append(np.array(command))
        if len(self._queue) > self.delay_steps:
            self._state = self._advance(self._queue.popleft())
            if self._window and self._client is not None:
                self._window.show(self._client, self._body)

    def close(self) -> None:
        if self._window:
            self._window.close()
        if self._client is not None:
            pybullet.disconnect(self._client)
        self._client = self._window = None
