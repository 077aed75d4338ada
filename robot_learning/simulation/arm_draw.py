"""How one simulated arm differs from its URDF. Sizes scale with the robot."""

from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.schema import SimSection
from robot_learning.robots.arm import Arm
from robot_learning.robots.mechanism import Mass
from robot_learning.simulation.driver import draw_delay
from robot_learning.simulation.linkage import Linkage

HEAVIEST_PAYLOAD = 3.0
"""[kg]"""


@dataclass(frozen=True)
class ArmDraw:
    """The true parameters. Only the simulator and the oracle may read them."""

    reach: float
    payload: Mass
    rotor_inertia: Array
    friction: Array
    damping: Array
    motor_gain: Array
    delay_steps: int
    wave_amplitude: Array
    wave_frequency: Array  # (n, 2n), on positions and velocities
    wave_phase: Array
    saturating: bool
    masses: dict[str, Mass]

    def unmodelled(self, state: Array) -> Array:
        """Return the torque that no physical parameter explains."""
        angle = self.wave_frequency @ state + self.wave_phase
        return self.wave_amplitude * (np.tanh(angle) if self.saturating else np.sin(angle))


def _scaled(body: Mass, mass: float, size: float) -> Mass:
    return Mass(mass * body.mass, size * body.centre, mass * size**2 * body.inertia)


def draw_arm(client: int, arm: Arm, sim: SimSection, known_rotors: Array, rng: np.random.Generator) -> ArmDraw:
    """Draw an arm, sizing each effect by PyBullet's own view of the URDF in the scratch world `client`."""
    mechanism, n = arm.mechanism, arm.pose_size
    lower, upper = np.clip(arm.limits.lower[:n], -np.pi, None), np.clip(arm.limits.upper[:n], None, np.pi)
    poses = lower + (upper - lower) * np.random.default_rng(0).random((24, n))
    moving = {mechanism.root: False}
    for joint in mechanism.joints:
        moving[joint.child] = moving[joint.parent] or joint.kind != "fixed"
    weight = sum(mass.mass for link, mass in mechanism.masses.items() if moving[link])
    reach = max(sum(float(np.linalg.norm(j.translation)) for j in mechanism.joints if moving[j.parent]), 0.1)
    size = min(0.1 * reach, 0.15)
    centre = size * rng.uniform([-0.2, -0.2, 0.3], [0.2, 0.2, 1.0])

    def cube(mass: float) -> Mass:
        return Mass(mass, centre, mass * size**2 / 6 * np.eye(3))

    bare, loaded = Linkage(client, mechanism), Linkage(client, mechanism, cube(1.0))
    inertia = np.mean([bare.mass_matrix(q).diagonal() for q in poses], axis=0) + known_rotors
    gravity = np.array([bare.gravity(q) for q in poses])[:, arm.actuated]
    per_kilogram = np.abs(np.array([loaded.gravity(q) for q in poses])[:, arm.actuated] - gravity).max(axis=0)
    spare = np.maximum(0.6 * arm.limits.input - np.abs(gravity).max(axis=0), 0.05 * arm.limits.input)
    heaviest = min(HEAVIEST_PAYLOAD, 0.2 * weight, (spare / np.maximum(per_kilogram, 1e-9)).min())
    payload = cube(rng.uniform(*(sim.payload or (heaviest / 3, heaviest))))

    largest = np.array([inertia[arm.prismatic == kind].max() for kind in arm.prismatic])
    driven = np.isin(np.arange(n), arm.actuated)
    rotors = driven * rng.uniform(*sim.rotor_inertia, n) * (0.15 * inertia + 0.01 * largest)
    # The torque scale: what gives 40 rad/s² to an inertia between the joint's own and the largest.
    units = np.where(arm.prismatic, (upper - lower) / 4, 1.0)
    scale = 40 * units * np.sqrt((inertia + rotors) * largest)
    scale[driven] = np.minimum(scale[driven], arm.limits.input)
    scale[~driven] = inertia[~driven]

    saturating, frequency = sim.unmodelled_kind == "tangle", np.zeros((n, 2 * n))
    if saturating:
        frequency = rng.normal(0, 2 / np.sqrt(n), (n, 2 * n)) / np.r_[units, 3 * units]
    else:
        for i in range(n):
            other = (i + int(rng.integers(1, max(n, 2)))) % n
            frequency[i, [i, other]] = rng.uniform(1, 3, 2) * rng.choice([-1, 1], 2) / units[[i, other]]
    # A whole number of waves to a turn keeps the torque of a continuous joint periodic.
    frequency[:, :n] = np.where(arm.wraps, frequency[:, :n].round() * (not saturating), frequency[:, :n])
    return ArmDraw(
        reach=reach,
        payload=payload,
        rotor_inertia=known_rotors + rotors,
        friction=rng.uniform(*sim.friction, n) * scale,
        damping=rng.uniform(*sim.damping, n) * scale / units,
        motor_gain=rng.uniform(*sim.motor_gain, arm.input_size),
        delay_steps=draw_delay(sim, rng),
        wave_amplitude=rng.uniform(*sim.unmodelled, n) * scale,
        wave_frequency=frequency,
        wave_phase=rng.uniform(-1, 1, n) * (1 if saturating else np.pi),
        saturating=saturating,
        masses={
            link: _scaled(own, rng.uniform(*sim.mass), rng.uniform(*sim.size)) for link, own in mechanism.masses.items()
        },
    )
