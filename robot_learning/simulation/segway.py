"""The simulated Segway: a body hinged on a sliding axle in PyBullet, driven as the published model has it."""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.records.seeds import Stream, generator
from robot_learning.robots.base import Robot
from robot_learning.simulation import bullet, shapes
from robot_learning.simulation.bullet import pybullet
from robot_learning.simulation.driver import Driven, draw_delay
from robot_learning.simulation.equations import draw_parameters
from robot_learning.simulation.window import Window


class SegwayPlant(Driven):
    """A Segway whose every parameter is off by a draw from `seed`."""

    def __init__(self, setup: Setup, robot: Robot, seed: int, gui: bool = False) -> None:
        sim, rng = setup.config.sim, generator(seed, Stream.PLANT)
        self.values = p = draw_parameters(robot, sim, rng)
        self.delay_steps, self.noise = draw_delay(sim, rng), np.repeat([sim.position_noise, sim.velocity_noise], 2)
        self._substeps = bullet.substeps(setup.dt)
        self.substep, radius = setup.dt / self._substeps, p["wheel_radius"]
        centre, looks = (p["centre_ahead"], 0, p["centre_above"]), shapes.box([0.08, 0.3, 1.0], [0, 0, 0.5])
        urdf = shapes.robot(
            shapes.link("ground", 0, [1] * 3),
            # Rolling wheels weigh as much again as their inertia over the radius squared.
            shapes.link("axle", 2 * p["wheel_mass"] + 2 * p["wheel_inertia"] / radius**2, [1] * 3, shapes.ball(radius)),
            shapes.joint("ground", "axle", (1, 0, 0), (0, 0, radius), slides=True),
            shapes.link("body", p["body_mass"], [p["body_inertia"]] * 3, looks, centre),
            shapes.joint("axle", "body", (0, 1, 0)),
        )
        self._client = client = bullet.connect(self.substep)
        self._body = bullet.load(client, urdf, fixed_base=True)
        pybullet.setJointMotorControlArray(
            self._body, [0, 1], pybullet.VELOCITY_CONTROL, forces=[0, 0], physicsClientId=client
        )
        self._window = Window(urdf, 2.0) if gui else None
        self.reset(robot.home, generator(seed, Stream.NOISE))

    def _place(self, state: Array) -> Array:
        for joint in range(2):
            pybullet.resetJointState(self._body, joint, state[joint], state[2 + joint], self._client)
        return state

    def _advance(self, command: Array) -> Array:
        p, body, client, state = self.values, self._body, self._client, self._state.tolist()
        radius, constant, voltage = p["wheel_radius"], p["motor_constant"], p["supply"] * min(max(command[0], -1), 1)
        for _ in range(self._substeps):
            speed = state[2] / radius - state[3]
            torque = constant * (voltage - 10 * constant * speed) / p["resistance"]
            torque -= 10 * p["viscous_friction"] * speed + p["dry_friction"] * math.tanh(1000 * speed)
            forces = [20 * torque / radius, -2 * torque]
            pybullet.setJointMotorControlArray(
                body, [0, 1], pybullet.TORQUE_CONTROL, forces=forces, physicsClientId=client
            )
            pybullet.stepSimulation(client)
            axle, pitch = pybullet.getJointStates(body, [0, 1], client)
            state = [axle[0], pitch[0], axle[1], pitch[1]]
        return np.array(state)
