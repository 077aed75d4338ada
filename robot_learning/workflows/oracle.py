"""The model with the simulator's true parameters. It is a yardstick; no learner sees it."""

from collections.abc import Mapping

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.robots import helicopter
from robot_learning.robots.arm import Arm
from robot_learning.robots.base import RESIDUAL_SLOTS
from robot_learning.robots.model import Model, Sensing
from robot_learning.robots.rigid_body import inertia_numbers
from robot_learning.simulation import car
from robot_learning.simulation.arm import ArmPlant
from robot_learning.simulation.driver import Driven
from robot_learning.simulation.equations import EquationPlant
from robot_learning.simulation.helicopter import FLAP_SPEED, HelicopterPlant
from robot_learning.simulation.segway import SegwayPlant


def _arm(plant: ArmPlant, p: Mapping[str, Array]) -> None:
    arm, draw = plant.arm, plant.draw
    for link, own in [*draw.masses.items(), (arm.mechanism.tool, draw.payload)]:
        mount, given = arm.tree.links[link], None if own is draw.payload else arm.mechanism.masses[link]
        if mount.body >= 0:
            p["inertia"][mount.body] += inertia_numbers(own, mount.rotation, mount.translation)
            p["inertia"][mount.body] -= inertia_numbers(given, mount.rotation, mount.translation) if given else 0
    p["rotor_inertia"][:], p["motor_gain"][:] = draw.rotor_inertia, draw.motor_gain
    p["damping"][:] += draw.damping
    p["friction"][:] += draw.friction
    p["residual_frequency"][:, 0] = draw.wave_frequency * arm.residual_units
    p["residual_amplitude"][:, 0] = (draw.wave_amplitude * [np.cos(draw.wave_phase), np.sin(draw.wave_phase)]).T


def _helicopter(plant: HelicopterPlant, p: Mapping[str, Array]) -> None:
    """The flap-back is given as its Fourier series, which is within a thousandth of it up to 20 m/s."""
    for name in ("thrust", "force_bias", "drag"):
        p[name][:] *= p["mass"] / plant.mass
    p["thrust"][:] *= plant.gains[3]
    p["gain"][:] *= plant.gains[:3]
    p["centre_of_gravity"][:] += plant.centre
    p["wind"][:] += plant.wind
    p["mass"][:], p["lag"][:] = plant.mass, plant.lag
    speeds, frequencies = np.linspace(0, 20, 100), (np.arange(RESIDUAL_SLOTS) + 0.5) * np.pi / 22
    series = np.linalg.lstsq(np.sin(np.outer(speeds, frequencies)), np.tanh(speeds / FLAP_SPEED), rcond=None)[0]
    for equation, axis, size in ((4, 0, -plant.flap[0]), (3, 1, plant.flap[1])):
        p["residual_frequency"][equation, :, axis] = frequencies * helicopter.AIRSPEED
        p["residual_amplitude"][equation, :, 0] = size * series


def _car(plant: car.CarPlant, p: Mapping[str, Array]) -> None:
    """The wheels' inertia adds to the mass that the drive must move."""
    p["mass"][:], p["friction"][:] = plant.mass * (1 + 4 * 0.4 * car.WHEEL_SHARE), plant.friction
    p["steering_offset"][:], p["lag"][:] = plant.offset, (car.DRIVE_LAG, plant.lag)
    p["compliance"][:], p["drag"][:] = 0, 0
    if "speed_lag" in p:
        p["speed_lag"][:], p["speed_gain"][:] = plant.speed_lag * p["mass"] / plant.mass, plant.speed_gain


def true_sensing(plant: Driven) -> Sensing:
    """PyBullet's semi-implicit Euler puts its positions half a substep ahead of its velocities."""
    return Sensing(plant.substep / 2, *plant.noise.reshape(2, -1))


def oracle_model(rig: Rig, plant: Driven) -> Model | None:
    """Return the true model, or None if the model's terms cannot express the plant."""
    robot, weights = rig.robot, rig.robot.parameters.nominal.copy()
    p = robot.parameters.named(weights)
    if isinstance(plant, ArmPlant):
        if type(robot) is not Arm or (plant.draw.saturating and plant.draw.wave_amplitude.any()):
            return None
        _arm(plant, p)
    elif isinstance(plant, HelicopterPlant):
        if plant.piloted:
            return None
        _helicopter(plant, p)
    elif isinstance(plant, car.CarPlant):
        _car(plant, p)
    elif isinstance(plant, SegwayPlant | EquationPlant):
        for name, value in plant.values.items():
            p[name][:] = value
    sensing = true_sensing(plant)
    return Model(rig.dynamics, weights, max(plant.delay_steps * rig.dt - sensing.rate_lag, 0), sensing)
