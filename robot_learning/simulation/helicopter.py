"""The simulated helicopter: Abbeel's forces on a free PyBullet body, in a gusty wind."""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.records.seeds import Stream, generator
from robot_learning.robots.base import Robot
from robot_learning.robots.helicopter import BLOCKS
from robot_learning.robots.mechanism import GRAVITY
from robot_learning.simulation import bullet, shapes
from robot_learning.simulation.bullet import pybullet
from robot_learning.simulation.driver import Driven, draw_delay
from robot_learning.simulation.window import Window

LONGEST_SUBSTEP, GUST_TIME = 0.0025, 1.0
"""[s]"""
FLAP_SPEED = 5.0
"""The airspeed [m/s] at which the rotor's flap-back begins to level off."""
AUTOPILOT_INTEGRAL = 6.0
"""[1/s²]"""
LOOKS = (
    shapes.box([0.5, 0.2, 0.25])
    + shapes.box([0.8, 0.04, 0.04], [-0.6, 0, 0])
    + shapes.box([1.5, 0.06, 0.01], [0, 0, 0.2])
    + shapes.box([0.06, 1.5, 0.01], [0, 0, 0.2])
)


def _to_world(quaternion: Array) -> Array:
    return np.array(pybullet.getMatrixFromQuaternion(quaternion)).reshape(3, 3)


class HelicopterPlant(Driven):
    """A helicopter that differs from its model by a draw from `seed`. It hangs still until a command acts."""

    def __init__(self, setup: Setup, robot: Robot, seed: int, gui: bool = False) -> None:
        sim, rng, self._dt = setup.config.sim, generator(seed, Stream.PLANT), setup.dt
        self.given = p = robot.parameters.named(robot.parameters.nominal)
        self.piloted = setup.config.robot.command == "rates"
        if self.piloted:  # The model's are then those of the autopilot's loop, and not the airframe's.
            self.given = p = p | {name: BLOCKS[name].nominal for name in ("gain", "damping", "torque_bias")}
        self._stiffness = 1 / generator(seed, Stream.DRIVER).uniform(*sim.servo_lag) - p["damping"]
        self.mass, self.gains = p["mass"][0] * rng.uniform(*sim.mass), rng.uniform(*sim.motor_gain, 4)
        self.centre, self.lag = sim.centre_of_gravity * rng.uniform(-1, 1, 3), rng.uniform(*sim.lag)
        bearing, self._gusts = rng.uniform(0, 2 * np.pi), sim.gusts
        self.wind = rng.uniform(*sim.wind) * np.array([np.cos(bearing), np.sin(bearing), 0])
        self.flap, self.delay_steps = rng.uniform(*sim.unmodelled, 2), draw_delay(sim, rng)
        self.noise = np.repeat([sim.position_noise, sim.attitude_noise, sim.velocity_noise, sim.gyro_noise], 3)
        self._substeps = math.ceil(setup.dt / LONGEST_SUBSTEP - 1e-9)
        self.substep = setup.dt / self._substeps

        # The force and the torque in the body's frame are affine in [airspeed, rates, rotor, flap-back].
        weight, inertia = p["mass"][0], p["inertia"]
        self._wrench = np.zeros((6, 13))
        self._wrench[:3, :3], self._wrench[3:, 3:6] = np.diag(-weight * p["drag"]), np.diag(-inertia * p["damping"])
        self._wrench[[3, 4, 5, 2], [6, 7, 8, 9]] = self.gains * np.r_[inertia * p["gain"], weight * p["thrust"]]
        self._wrench[[4, 3], [10, 11]] = inertia[[1, 0]] * self.flap * [-1, 1]
        self._wrench[:, 12] = np.r_[weight * p["force_bias"], inertia * p["torque_bias"]]
        self._at = (-self.centre - p["centre_of_gravity"]).tolist()

        urdf = shapes.robot(shapes.link("body", self.mass, inertia.tolist(), LOOKS))
        self._client = bullet.connect(self.substep)
        self._body = bullet.load(self._client, urdf, fixed_base=False)
        self._window = Window(urdf, 6.0) if gui else None
        self.reset(robot.home, generator(seed, Stream.NOISE))

    def _place(self, state: Array) -> Array:
        pybullet.resetBasePositionAndOrientation(self._body, state[:3], state[3:7], self._client)
        pybullet.resetBaseVelocity(self._body, state[7:10], _to_world(state[3:7]) @ state[10:13], self._client)
        self._gust = self._gusts * self._rng.standard_normal(3)
        if self.piloted:  # It is handed over in a trimmed hover, and the rotor is the airframe's.
            self._trim = self._wrench[3:, 12] + np.cross(self._at, [0, 0, self.mass * GRAVITY])
            self._trim /= -self._wrench[[3, 4, 5], [6, 7, 8]]
            state[13:16] = self._trim
        return state

    def _autopilot(self, command: Array, rates: Array) -> Array:
        """Return the raw inputs of a PI loop on the body rates, tuned for the airframe as it is given."""
        error, p = command[:3] - rates, self.given
        self._trim += self.substep * AUTOPILOT_INTEGRAL * error / p["gain"]
        cyclic = self._trim + (p["damping"] * command[:3] + self._stiffness * error) / p["gain"]
        return np.append(cyclic, max(command[3], 0))

    def _advance(self, command: Array) -> Array:
        body, client, kept = self._body, self._client, math.exp(-self._dt / GUST_TIME)
        self._gust = kept * self._gust + self._gusts * math.sqrt(1 - kept**2) * self._rng.standard_normal(3)
        air, terms, rotor = self.wind + self.given["wind"] + self._gust, np.ones(13), self._state[13:]
        half, raw = math.exp(-self.substep / 2 / max(self.lag, 1e-9)), command.clip(-1, 1)
        for substep in range(self._substeps + 1):
            position, quaternion = pybullet.getBasePositionAndOrientation(body, client)
            (velocity, spin), to_world = pybullet.getBaseVelocity(body, client), _to_world(quaternion)
            terms[:3], terms[3:6] = (velocity - air) @ to_world, spin @ to_world
            if substep == self._substeps:
                break
            if self.piloted:
                raw = self._autopilot(command, terms[3:6]).clip(-1, 1)
            terms[6:10], terms[10:12] = raw + half * (rotor - raw), np.tanh(terms[:2] / FLAP_SPEED)
            rotor, wrench = raw + half * (terms[6:10] - raw), self._wrench @ terms
            pybullet.applyExternalForce(body, -1, wrench[:3].tolist(), self._at, pybullet.LINK_FRAME, client)
            pybullet.applyExternalTorque(body, -1, (to_world @ wrench[3:]).tolist(), pybullet.WORLD_FRAME, client)
            pybullet.stepSimulation(client)
        return np.concatenate([position, quaternion, velocity, terms[3:6], rotor])

    def measure(self) -> Array:
        state, noise = self._state, self.noise * self._rng.standard_normal(12)
        turn, origin = pybullet.getQuaternionFromEuler(noise[3:6]), (0, 0, 0)
        _, quaternion = pybullet.multiplyTransforms(origin, state[3:7], origin, turn)
        return np.concatenate([state[:3] + noise[:3], quaternion, state[7:13] + noise[6:]])
