"""The simulated robot for a config."""

from robot_learning.config.loading import Setup
from robot_learning.robots.arm import Arm
from robot_learning.robots.base import Robot
from robot_learning.simulation.arm import ArmPlant


def build_plant(setup: Setup, robot: Robot, seed: int, gui: bool = False) -> ArmPlant:
    """Return the plant that `seed` draws."""
    assert isinstance(robot, Arm)
    return ArmPlant(setup, robot, seed, gui)
