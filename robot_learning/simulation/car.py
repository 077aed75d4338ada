"""The simulated car: four wheels on a floor, with PyBullet's own contact and friction cone.

The wheels are spheres, as cylinders chatter, and get equal torques, as equal speeds would waste a
quarter of the grip. Such tyres barely slip until they let go.
"""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.records.seeds import Stream, generator
from robot_learning.robots.base import Robot
from robot_learning.simulation import bullet, shapes
from robot_learning.simulation.bullet import pybullet
from robot_learning.simulation.driver import Driven, draw_delay
from robot_learning.simulation.window import Window

LONGEST_SUBSTEP, DRIVE_LAG = 0.002, 0.02
"""[s]"""
RADIUS, HALF_TRACK, WHEEL_SHARE = 0.05, 0.14, 0.02
"""Of a wheel, and half the distance between two [m]; each one's share of the mass."""
ROLLING = 0.3
"""Faster than this [m/s], a force against the motion brakes: it can lock the wheels, and not turn them back."""
SPRING, DAMPER = 2500.0, 40.0
"""Of each wheel, per kilogram of car. Four rigid wheels are statically indeterminate, and PyBullet would put all
of the roll on the rear pair."""
SPEEDOMETER = (0.93, 1.07)
"""The true speed over that which a driver of speeds measures."""
KNUCKLES, WHEELS = [0, 2], [1, 3, 4, 5]


def _urdf(mass: float, inertia: float, front: float, rear: float, height: float) -> bytes:
    """Return a car of this mass and yaw inertia in all. The chassis' origin is the centre of gravity, from above."""
    wheel, knuckle, drop = WHEEL_SHARE * mass, 0.001 * mass, RADIUS - height
    corners = [(front, HALF_TRACK), (front, -HALF_TRACK), (-rear, HALF_TRACK), (-rear, -HALF_TRACK)]
    own = inertia - wheel * sum(x * x + y * y + 0.4 * RADIUS**2 for x, y in corners)
    parts = [
        shapes.link("chassis", mass - 4 * wheel - 2 * knuckle, [0.4 * own, own, own], shapes.box([0.45, 0.2, 0.06]))
    ]
    for i, (x, y) in enumerate(corners):
        parent, at = "chassis", (x, y, drop)
        if i < 2:
            parts += [
                shapes.link(f"knuckle{i}", knuckle, [1e-5] * 3),
                shapes.joint(parent, f"knuckle{i}", (0, 0, 1), at),
            ]
            parent, at = f"knuckle{i}", (0, 0, 0)
        parts.append(shapes.link(f"wheel{i}", wheel, [0.4 * wheel * RADIUS**2] * 3, shapes.ball(RADIUS, solid=True)))
        parts.append(shapes.joint(parent, f"wheel{i}", (0, 1, 0), at))
    return shapes.robot(*parts)


class CarPlant(Driven):
    """A car that differs from its model by a draw from `seed`."""

    def __init__(self, setup: Setup, robot: Robot, seed: int, gui: bool = False) -> None:
        sim, rng, p = setup.config.sim, generator(seed, Stream.PLANT), robot.parameters.named(robot.parameters.nominal)
        self.friction, factor, self.lag = rng.uniform(*sim.grip), rng.uniform(*sim.mass), rng.uniform(*sim.lag)
        self.offset = p["steering_offset"][0] + sim.steering_offset * rng.uniform(-1, 1)
        self.mass, self.delay_steps = factor * p["mass"][0], draw_delay(sim, rng)
        self.noise = np.repeat(
            [sim.position_noise, sim.attitude_noise, sim.velocity_noise, sim.gyro_noise], [2, 1, 2, 1]
        )
        self._substeps = math.ceil(setup.dt / LONGEST_SUBSTEP - 1e-9)
        self._by_speed, driver = setup.config.robot.command == "velocity", generator(seed, Stream.DRIVER)
        self.speed_lag, self.speed_gain = driver.uniform(*sim.servo_lag), driver.uniform(*SPEEDOMETER)
        most_drive = p["most_speed" if self._by_speed else "most_force"]
        self.substep, self._limits = setup.dt / self._substeps, np.r_[most_drive, p["most_steering"]]
        self._wheelbase, self._height, self._gain = p["axles"].sum(), p["height"][0], p["steering_gain"][0]

        urdf = _urdf(self.mass, factor * p["inertia"][0], p["axles"][0], p["axles"][1], self._height)
        self._client = client = bullet.connect(self.substep)
        pybullet.setPhysicsEngineParameter(
            numSolverIterations=50, solverResidualThreshold=1e-10, physicsClientId=client
        )
        plane = pybullet.createCollisionShape(pybullet.GEOM_PLANE, physicsClientId=client)
        floor = pybullet.createMultiBody(0, plane, useMaximalCoordinates=True, physicsClientId=client)
        pybullet.changeDynamics(floor, -1, lateralFriction=1.0, physicsClientId=client)
        self._body = bullet.load(client, urdf, fixed_base=False)
        pybullet.changeDynamics(self._body, -1, maxJointVelocity=1000, physicsClientId=client)
        for wheel in WHEELS:
            pybullet.changeDynamics(
                self._body,
                wheel,
                lateralFriction=self.friction,
                contactStiffness=SPRING * self.mass,
                contactDamping=DAMPER * self.mass,
                physicsClientId=client,
            )
        self._window = Window(urdf, 3.0) if gui else None
        self.reset(robot.home, generator(seed, Stream.NOISE))

    def _knuckles(self, steering: float) -> list[float]:
        """Return the left and the right wheel's angle, by Ackermann's geometry."""
        slope = math.tan(self._gain * steering + self.offset)
        return [math.atan2(slope, 1 - side * HALF_TRACK * slope / self._wheelbase) for side in (1, -1)]

    def _place(self, state: Array) -> Array:
        body, client, attitude = self._body, self._client, pybullet.getQuaternionFromEuler([0, 0, state[2]])
        pybullet.resetBasePositionAndOrientation(body, [*state[:2], self._height], attitude, client)
        pybullet.resetBaseVelocity(body, [*state[3:5], 0], [0, 0, state[5]], client)
        for knuckle, angle in zip(KNUCKLES, self._knuckles(state[7]), strict=True):
            pybullet.resetJointState(body, knuckle, angle, 0, client)
        for wheel in WHEELS:
            pybullet.resetJointState(body, wheel, 0, math.hypot(*state[3:5]) / RADIUS, client)
        return state

    def _advance(self, command: Array) -> Array:
        body, client, state = self._body, self._client, self._state
        speed = state[3] * math.cos(state[2]) + state[4] * math.sin(state[2])
        (asked_drive, asked_steering), (drive, steering) = command.clip(-self._limits, self._limits).tolist(), state[6:]
        for _ in range(self._substeps):
            force = drive = drive + (asked_drive - drive) * -math.expm1(-self.substep / DRIVE_LAG)
            if self._by_speed:
                velocity = pybullet.getBaseVelocity(body, client)[0]
                speed = velocity[0] * math.cos(state[2]) + velocity[1] * math.sin(state[2])
                force = self.mass * (self.speed_gain * drive - speed) / self.speed_lag
            steering += (asked_steering - steering) * -math.expm1(-self.substep / max(self.lag, 1e-9))
            spin = 0 if force * speed < 0 and abs(speed) > ROLLING else math.copysign(600, force)
            pybullet.setJointMotorControlArray(
                body,
                KNUCKLES + WHEELS,
                pybullet.POSITION_CONTROL,
                targetPositions=[*self._knuckles(steering), 0, 0, 0, 0],
                targetVelocities=[0, 0, *[spin] * 4],
                positionGains=[1, 1, 0, 0, 0, 0],
                velocityGains=[1] * 6,
                forces=[10, 10, *[abs(force) * RADIUS / 4] * 4],
                physicsClientId=client,
            )
            pybullet.stepSimulation(client)
        position, attitude = pybullet.getBasePositionAndOrientation(body, client)
        (velocity, rates), yaw = pybullet.getBaseVelocity(body, client), pybullet.getEulerFromQuaternion(attitude)[2]
        return np.array([*position[:2], yaw, *velocity[:2], rates[2], drive, steering])
