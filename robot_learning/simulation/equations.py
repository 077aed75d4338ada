"""The plant for a user's own class: its own equations with other parameters, integrated finely.

Unlike the other plants it shares the model's form, so it rehearses wrong numbers and nothing else.
"""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.config.schema import SimSection
from robot_learning.errors import InputError
from robot_learning.records.seeds import Stream, generator
from robot_learning.robots.base import Robot
from robot_learning.robots.custom import CustomRobot
from robot_learning.simulation.driver import Driven, draw_delay

LONGEST_SUBSTEP = 0.005
"""[s], of fourth-order Runge-Kutta."""


def draw_parameters(robot: Robot, sim: SimSection, rng: np.random.Generator) -> dict[str, float]:
    """Return the true value of each parameter. One that the class calls certain is as given."""
    assert isinstance(robot, CustomRobot)
    given, error = robot.parameters.named(robot.parameters.nominal), sim.parameter_error
    return {
        name: float(given[name][0] * (1 + rng.uniform(-error, error) * (spread > 0)))
        for name, (_, spread) in robot.guesses.items()
    }


class EquationPlant(Driven):
    """Each parameter is off by a draw from `seed`."""

    substep = 0.0

    def __init__(self, setup: Setup, robot: Robot, seed: int, gui: bool = False) -> None:
        if gui:
            raise InputError("A robot of your own class has no shape to show. Run without the window.")
        assert isinstance(robot, CustomRobot)
        sim, rng, self._robot = setup.config.sim, generator(seed, Stream.PLANT), robot
        self.values, self.delay_steps = draw_parameters(robot, sim, rng), draw_delay(sim, rng)
        self.noise = np.repeat([sim.position_noise, sim.velocity_noise], robot.pose_size)
        self._substeps = math.ceil(setup.dt / LONGEST_SUBSTEP - 1e-9)
        self._h, self._accelerations = (
            setup.dt / self._substeps,
            robot.equations.bind(np.array([*self.values.values()])),
        )
        self.reset(robot.home, generator(seed, Stream.NOISE))

    def _place(self, state: Array) -> Array:
        return state

    def _advance(self, command: Array) -> Array:
        n, h, x, limit = self._robot.pose_size, self._h, self._state, self._robot.limits.input

        def slope(x: Array) -> Array:
            return np.concatenate([x[n:], self._accelerations(x[:n], x[n:], command.clip(-limit, limit))[0]])

        for _ in range(self._substeps):
            k1 = slope(x)
            k2 = slope(x + h / 2 * k1)
            k3 = slope(x + h / 2 * k2)
            x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + h * k3))
        return x
