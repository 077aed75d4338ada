"""The simulated robot for a config."""

from collections.abc import Callable

from robot_learning.config.loading import Setup
from robot_learning.robots.base import Robot
from robot_learning.simulation.arm import ArmPlant, ServoPlant
from robot_learning.simulation.car import CarPlant
from robot_learning.simulation.driver import Driven
from robot_learning.simulation.equations import EquationPlant
from robot_learning.simulation.helicopter import HelicopterPlant
from robot_learning.simulation.segway import SegwayPlant

PLANTS: dict[str, Callable[[Setup, Robot, int, bool], Driven]] = {
    "arm": ArmPlant,
    "helicopter": HelicopterPlant,
    "car": CarPlant,
    "segway": SegwayPlant,
}


def build_plant(setup: Setup, robot: Robot, seed: int, gui: bool = False) -> Driven:
    """Return the plant that `seed` draws."""
    kind = ServoPlant if robot.servo else PLANTS.get(setup.config.robot.kind, EquationPlant)
    return kind(setup, robot, seed, gui)
