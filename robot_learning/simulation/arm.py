"""The simulated arm: any URDF in PyBullet, behind a driver with delay and noise."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.records.seeds import Stream, generator
from robot_learning.robots.arm import Arm
from robot_learning.robots.base import Robot
from robot_learning.simulation import bullet
from robot_learning.simulation.arm_draw import draw_arm
from robot_learning.simulation.bullet import pybullet
from robot_learning.simulation.driver import Driven
from robot_learning.simulation.linkage import Linkage
from robot_learning.simulation.urdf import extended, write_urdf
from robot_learning.simulation.window import Window

SERVO_STIFFNESS, SERVO_DAMPING = (60.0, 100.0), 0.8
"""The range of a servo's natural frequency [rad/s], and its damping ratio."""


class ArmPlant(Driven):
    """An arm that differs from its URDF by a draw from `seed`."""

    def __init__(self, setup: Setup, robot: Robot, seed: int, gui: bool = False) -> None:
        self.arm = arm = robot if type(robot) is Arm else Arm(setup)
        sim, n = setup.config.sim, arm.pose_size
        self._dt, self._n, self._actuated = setup.dt, n, arm.actuated
        self._substeps = bullet.substeps(setup.dt)
        self.substep, self._start_noise = setup.dt / self._substeps, sim.start_noise
        self.noise = np.repeat([sim.position_noise, sim.velocity_noise], n)
        self._scratch = bullet.connect(setup.dt)
        known = np.array([value or 0.0 for value in setup.per_joint("robot.rotor_inertia", arm.coordinates)])
        self.draw = draw = draw_arm(self._scratch, arm, sim, known, generator(seed, Stream.PLANT))
        self._driver = Linkage(self._scratch, arm.mechanism) if arm.driver_adds_gravity or robot.servo else None

        self._client = client = bullet.connect(self.substep)
        self.delay_steps, mechanism = draw.delay_steps, replace(arm.mechanism, masses=draw.masses)
        self._linkage = Linkage(client, mechanism, draw.payload, draw.rotor_inertia)
        damping, friction = draw.damping.copy(), draw.friction.copy()
        for joint in arm.mechanism.joints:
            if joint.kind != "fixed":
                damping[joint.coordinate] += joint.multiplier**2 * joint.damping
                friction[joint.coordinate] += abs(joint.multiplier) * joint.friction
        self._body = body = self._linkage.body
        for leader, viscous, sticking in zip(self._linkage.leaders, damping, friction, strict=True):
            pybullet.changeDynamics(body, leader, jointDamping=viscous, physicsClientId=client)
            # A motor that wants zero speed, with little force, sticks and slips as dry friction does.
            pybullet.setJointMotorControl2(
                body, leader, pybullet.VELOCITY_CONTROL, force=sticking, physicsClientId=client
            )
        if gui:
            parts = extended(mechanism, draw.payload, draw.rotor_inertia)
            self._window = Window(write_urdf(arm.mechanism.root, *parts, radius=0.04 * draw.reach), draw.reach)
        self.reset(arm.home, generator(seed, Stream.NOISE))

    def _place(self, state: Array) -> Array:
        if self._start_noise:
            state += self._start_noise * self._rng.standard_normal(len(state))
        self._linkage.place(state)
        return state

    def _efforts(self, command: Array, middle: Array) -> Iterator[Array]:
        """Yield what the driver asks of the motors in each substep."""
        if self._driver:
            command = command + self._driver.gravity(middle[: self._n])[self._actuated]
        return itertools.repeat(command, self._substeps)

    def _advance(self, command: Array) -> Array:
        middle, n, linkage, client = self._state.copy(), self._n, self._linkage, self._client
        middle[:n] += self._dt / 2 * middle[n:]
        unmodelled, asked = self.draw.unmodelled(middle), None
        for effort in self._efforts(command, middle):  # PyBullet forgets torques after every step.
            if effort is not asked:
                asked, torque = effort, unmodelled.copy()
                torque[self._actuated] += self.draw.motor_gain * effort
                forces = torque.tolist()
            pybullet.setJointMotorControlArray(
                linkage.body, linkage.leaders, pybullet.TORQUE_CONTROL, forces=forces, physicsClientId=client
            )
            pybullet.stepSimulation(client)
        return linkage.state()

    def frame(self, link: str | None) -> tuple[Array, Array, Array, Array]:
        return self._linkage.frame(link or self.arm.mechanism.tool)

    def close(self) -> None:
        if self._client is not None:
            pybullet.disconnect(self._scratch)
        super().close()


class ServoPlant(ArmPlant):
    """The same arm behind a vendor's servo, which runs at every physics step.

    It smooths its set point, and follows that by PD with the URDF's gravity, so a payload makes it sag.
    """

    def __init__(self, setup: Setup, robot: Robot, seed: int, gui: bool = False) -> None:
        rng, n, self._integrates = generator(seed, Stream.DRIVER), robot.pose_size, robot.servo == "velocity"
        self._lag = rng.uniform(*setup.config.sim.servo_lag) * rng.uniform(0.8, 1.2, n)
        self._frequency = rng.uniform(*SERVO_STIFFNESS, n)
        super().__init__(setup, robot, seed, gui)

    def _place(self, state: Array) -> Array:
        state = super()._place(state)
        self._setpoint, self._speed = state[: self._n].copy(), state[self._n :].copy()
        return state

    def _efforts(self, command: Array, middle: Array) -> Iterator[Array]:
        assert self._driver
        n, h, frequency, limit = self._n, self.substep, self._frequency, self.arm.limits.input
        mass, gravity = self._linkage.mass_matrix(middle[:n]), self._driver.gravity(middle[:n])
        share = np.array([-math.expm1(-h / lag) for lag in self._lag])
        for _ in range(self._substeps):
            state = self._linkage.state()
            if self._integrates:
                self._speed += share * (command - self._speed)
                self._setpoint += h * self._speed
            else:
                self._setpoint += share * (command - self._setpoint)
            slip = self._speed * self._integrates - state[n:]
            wanted = frequency**2 * (self._setpoint - state[:n]) + 2 * SERVO_DAMPING * frequency * slip
            yield (gravity + mass @ wanted).clip(-limit, limit)
