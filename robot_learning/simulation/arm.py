"""The simulated arm: any URDF in PyBullet, behind a driver with delay and noise."""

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


class ArmPlant(Driven):
    """An arm that differs from its URDF by a draw from `seed`."""

    def __init__(self, setup: Setup, robot: Robot, seed: int, gui: bool = False) -> None:
        self.arm = arm = robot if isinstance(robot, Arm) else Arm(setup)
        sim, n = setup.config.sim, arm.pose_size
        self._dt, self._n, self._actuated = setup.dt, n, arm.actuated
        self._substeps = bullet.substeps(setup.dt)
        self.substep, self._start_noise = setup.dt / self._substeps, sim.start_noise
        self.noise = np.repeat([sim.position_noise, sim.velocity_noise], n)
        self._scratch = bullet.connect(setup.dt)
        known = np.array([value or 0.0 for value in setup.per_joint("robot.rotor_inertia", arm.coordinates)])
        self.draw = draw = draw_arm(self._scratch, arm, sim, known, generator(seed, Stream.PLANT))
        self._driver = Linkage(self._scratch, arm.mechanism) if arm.driver_adds_gravity else None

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

    def _advance(self, command: Array) -> Array:
        middle, n = self._state.copy(), self._n
        middle[:n] += self._dt / 2 * middle[n:]
        if self._driver:
            command = command + self._driver.gravity(middle[:n])[self._actuated]
        torque = self.draw.unmodelled(middle)
        torque[self._actuated] += self.draw.motor_gain * command
        linkage, forces, client = self._linkage, torque.tolist(), self._client
        for _ in range(self._substeps):  # PyBullet forgets torques after every step.
            pybullet.setJointMotorControlArray(
                linkage.body, linkage.leaders, pybullet.TORQUE_CONTROL, forces=forces, physicsClientId=client
            )
            pybullet.stepSimulation(client)
        return linkage.state()

    def close(self) -> None:
        if self._client is not None:
            pybullet.disconnect(self._scratch)
        super().close()
