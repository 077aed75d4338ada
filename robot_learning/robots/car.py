"""A single-track car, with the F1TENTH platform's dimensions by default.

The state is [x, y, yaw, velocity in the world, yaw rate, drive force, steering angle], at the centre
of gravity; the last two are the inputs after their lag. Each axle slips sideways in proportion to
the force that it must give:

    sideways speed of the axle = −compliance · speed · force / load

Written this way round, and at the end of the step, it holds for rigid tyres and at a standstill too.
The model knows no skid. `friction` is the most that the car was seen to do, and the task stays below it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.robots.base import Limits, Timing, affine
from robot_learning.robots.given import input_rates, narrowed, own_parameters
from robot_learning.robots.mechanism import GRAVITY
from robot_learning.robots.objective import Objective
from robot_learning.robots.parameters import Block, Cone, kept_positive
from robot_learning.robots.vehicle import Motion, Vehicle, heading

POSITIVE: tuple[str, ...]
POSITIVE = ("mass", "inertia", "axles", "height", "friction", "steering_gain", "lag", "most_force", "most_steering")
BLOCKS = {
    "mass": Block.of(3.74, 0.7),
    "inertia": Block.of(0.04712),
    "axles": Block.of([0.15875, 0.17145], 0.005),
    "height": Block.of(0.074),
    "friction": Block.of(1.0489),
    "compliance": Block.of([0.202, 0.175], 0.15),
    "drag": Block.of(0.0, 0.2),
    "steering_gain": Block.of(1.0, 0.1),
    "steering_offset": Block.of(0.0, 0.05),
    "lag": Block.of([0.02, 0.095], [0.02, 0.05]),
    "most_force": Block.of(70.0),
    "most_steering": Block.of(0.4189),
}
BRAKING, CRUISE = 3.0, 3.0
"""Of a stop [m/s²], and a typical speed [m/s]."""
SURE_GRIP = 0.4
"""Beyond this many g of drive force, a wheel may be skidding, and the equations are not fitted."""
CAUTION = 0.9
"""Each rollback leaves this share of the friction believed."""
GRIP_WINDOW = 0.14
"""The time for which an acceleration must last to count as grip [s]."""
ECHO_STEPS = 5
"""Odometry that only repeats the commands does so within this many steps."""


def _rotation(yaw: ca.SX) -> ca.SX:
    return ca.blockcat([[ca.cos(yaw), -ca.sin(yaw)], [ca.sin(yaw), ca.cos(yaw)]])


def unit_chord(turns: Array) -> np.ndarray:
    """Return the ends, as x + iy, of arcs of unit length that set out along x and turn by these angles."""
    return np.sinc(turns / (2 * np.pi)) * np.exp(0.5j * turns)


class Car(Vehicle):
    """Its inputs are the drive force [N] and the angle of a virtual front wheel [rad], left positive."""

    coordinates, units = ("forward", "left", "yaw"), ("m", "m", "rad")
    inputs = ("drive", "steering")
    pose_size, rate_size = 3, 5
    measured_names = ("x", "y", "yaw", "x velocity", "y velocity", "yaw rate")
    blocks, positive, most_drive = BLOCKS, POSITIVE, "most_force"

    def __init__(self, setup: Setup) -> None:
        self._dt, self.tracked, self.force_scale = setup.dt, [0, 1], np.array([10.0, 1.0, 1.0])
        blocks = own_parameters(setup, self.blocks, self.positive)
        if (blocks["compliance"].nominal < 0).any():
            raise setup.error("robot.parameters", "`compliance` cannot be negative; zero is a rigid tyre.")
        cones = kept_positive(blocks, [name for name in self.positive if blocks[name].spread.any()])
        self.declare(blocks, cones + [Cone.above("compliance", i, -1e-4) for i in range(2)])
        self._given = {name: block.nominal for name, block in blocks.items()}
        self._mass, self.wheelbase = float(self._given["mass"][0]), float(self._given["axles"].sum())
        unit, self.largest_load = self.drive_for(1.0, 0.0), np.array([5.0, np.inf, np.inf])
        most = np.r_[self._given[self.most_drive], self._given["most_steering"]]
        limit, free = narrowed(setup, "limits.effort", self.inputs, most), np.full(8, np.inf)
        rate = input_rates(setup, self.inputs, limit / [0.02, 0.05])
        self.limits, self.home = Limits(-free, free, np.full(5, BRAKING), limit, rate), np.zeros(8)
        errors, steadiness = np.array([1e3, 1e4, 0, 10, 0, 0, 0, 0]), np.array([0, 0, 10, 0, 1, 0.1, 0, 0])
        self.objective = Objective(
            errors=errors,
            steadiness=steadiness,
            holding=np.array([1e3, 100, 100, 100, 1, 0.1, 0, 0]),
            inputs=np.array([0.3 / unit**2, 300]),
            horizon=1.0,
            cruise=np.array([0, 0, 0, CRUISE, 0, 0, self.drive_for(0.0, CRUISE), 0]),
            probing=np.array([0.5 * unit, 0.08]),
            probing_period=0.1,
            reserve=0.02,
            leeway=np.array([0.7 * unit, 0.025]),
        )

    def drive_for(self, acceleration: Any, speed: Any) -> Any:
        """Return the drive input that gives an acceleration, by the given model."""
        return self._mass * acceleration

    def _push(self, drive: ca.SX, speed: ca.SX, p: Mapping[str, Any]) -> ca.SX:
        """Return the acceleration that the drive input gives."""
        return drive / p["mass"]

    def _given_push(self, x: ca.SX) -> ca.SX:
        return self._push(x[6], (_rotation(x[2]).T @ x[3:5])[0], self._given)

    @property
    def most_push(self) -> float:
        """The greatest acceleration that the drive can be asked for [m/s²]."""
        return float(self.limits.input[0] / self._mass)

    def locking(self, states: Array) -> Array:
        """Return what to add to the drive input along `states` to brake with all that there is."""
        return np.full(len(states), -2 * self.limits.input[0])

    def slip(self, curvatures: Array) -> Array:
        """Return the angle from the body's axis to its course, on rigid tyres."""
        return np.arcsin(np.clip(self._given["axles"][1] * curvatures, -0.9, 0.9))

    def moving(self, points: Array, headings: Array, curvatures: Array, speeds: Array, accelerations: Array) -> Array:
        """Return states that are turned and steered as a car with rigid tyres would be."""
        slip = self.slip(curvatures)
        steering = np.arctan(self.wheelbase * curvatures / np.cos(slip))
        velocities, drive = (
            (speeds * np.cos(headings), speeds * np.sin(headings)),
            self.drive_for(accelerations, speeds),
        )
        return np.column_stack([points, headings - slip, *velocities, speeds * curvatures, drive, steering])

    def driving(self, points: Array, headings: Array, curvatures: Array, speeds: Array, dt: float) -> Array:
        """Return such states along a line, `dt` apart."""
        return self.moving(points, headings, curvatures, speeds, np.gradient(speeds, dt))

    def imbalance(self, x: ca.SX, a: ca.SX, u: ca.SX, sliding: ca.SX, p: Mapping[str, ca.SX], step: Timing) -> ca.SX:
        (front, rear), velocity = ca.vertsplit(p["axles"]), _rotation(x[2]).T @ x[3:5]
        rate, _, steering = ca.vertsplit(x[5:] + step.dt * a[2:])
        end = _rotation((step.dt - step.lead) * rate).T @ (velocity + step.dt * a[:2])
        steered = ca.tan(p["steering_gain"] * steering + p["steering_offset"])
        gyration, speed = p["inertia"] / self._mass, ca.sqrt(velocity[0] ** 2 + 0.01)
        demands = ca.vertcat(a[1] + gyration / rear * a[2], a[1] - gyration / front * a[2]) / GRAVITY
        slips = ca.vertcat(end[1] + front * rate - end[0] * steered, end[1] - rear * rate)
        tyres = slips + p["compliance"] * speed * demands
        push = self._push(x[6] + step.lead * a[3], velocity[0] + step.lead * a[0], p) - p["drag"] * velocity[0]
        forward = a[0] - push + GRAVITY * demands[0] * rear / (front + rear) * steered
        return affine(ca.vertcat(forward, tyres[1], tyres[0]), a)

    def doubt(self, x: ca.SX) -> ca.SX:
        excess = (self._given_push(x) / (SURE_GRIP * GRAVITY)) ** 8
        return 10 * excess / (1 + excess) * ca.SX.ones(3)

    def extremes(
        self, motions: Sequence[tuple[Array, Array, Array]], rate_noise: Array, setbacks: int
    ) -> dict[str, Array]:
        """Friction is at least the greatest acceleration that lasted, less twice that figure's noise."""
        best = 0.0
        for stamps, states, deviations in motions:
            count = max(round(GRIP_WINDOW / self._dt), 2) + 1
            if len(stamps) >= count and (np.diff(stamps) > 0).all():
                times, velocities = (np.lib.stride_tricks.sliding_window_view(v, count, 0) for v in (stamps, states))
                centred = times - times.mean(axis=1, keepdims=True)
                spread = (centred**2).sum(axis=1)
                slopes = np.linalg.norm((velocities[:, 3:5] * centred[:, None]).sum(axis=2), axis=1) / spread
                doubts = np.lib.stride_tricks.sliding_window_view(deviations[:, :2].max(axis=1), count).max(axis=1)
                slopes -= 2 * doubts / GRIP_WINDOW
                best = max(best, float((slopes - 2 * rate_noise[:2].max() / np.sqrt(spread)).max()))
        return {"friction": np.array([max(best / GRAVITY * CAUTION**setbacks, 0.05)])}

    def _traction(self, p: Mapping[str, Array] | None) -> float:
        """Return the acceleration beyond which the front wheels would spin, and then no longer steer."""
        friction, (front, rear) = max(p["friction"][0], SURE_GRIP) if p else SURE_GRIP, self._given["axles"]
        return float(GRAVITY * rear / ((front + rear) / (2 * friction) + self._given["height"][0]))

    def usable_inputs(self, p: Mapping[str, Array] | None) -> Array:
        limits = super().usable_inputs(p)
        limits[1, 0] = min(limits[1, 0], (p or self._given)["mass"][0] * self._traction(p))
        return limits

    def drift(self, x: ca.SX, duration: ca.SX) -> ca.SX:
        return ca.vertcat(x[:3] + duration * x[3:6], x[3:])

    def retract(self, x: ca.SX, e: ca.SX) -> ca.SX:
        to_world = _rotation(x[2])
        return x + ca.vertcat(to_world @ e[:2], e[2], to_world @ e[3:5], e[5:])

    def difference(self, x: ca.SX, y: ca.SX) -> ca.SX:
        to_body, e = _rotation(y[2]).T, x - y
        turn = e[2] - 2 * np.pi * ca.floor(e[2] / (2 * np.pi) + 0.5)
        return ca.vertcat(to_body @ e[:2], turn, to_body @ e[3:5], e[5:])

    def residual_inputs(self, x: ca.SX, p: Mapping[str, ca.SX]) -> ca.SX:
        speed = (_rotation(x[2]).T @ x[3:5])[0]
        return ca.vertcat(speed / 10, speed * x[5] / (2 * GRAVITY), x[7])

    def residual_partners(self, equation: int) -> list[int]:
        return []

    def features(self, x: ca.SX) -> ca.SX:
        speed = (_rotation(x[2]).T @ x[3:5])[0]
        return ca.vertcat(speed / CRUISE - 1, 2 / (1 + speed**2), speed * x[5] / GRAVITY, self._given_push(x) / 5)

    def deviation(self, errors: Array, targets: Array) -> Array:
        """The distance from the line, which near the target is an arc; being early or late does not count."""
        speed = np.hypot(targets[..., 3], targets[..., 4])
        slip = np.where(speed > 0.05, np.arctan2(targets[..., 4], targets[..., 3]) - targets[..., 2], 0)
        along = np.cos(slip) * errors[..., 0] + np.sin(slip) * errors[..., 1]
        across = np.cos(slip) * errors[..., 1] - np.sin(slip) * errors[..., 0]
        curvature = targets[..., 5] / np.maximum(speed, 0.05)
        root = np.hypot(curvature * along, 1 - curvature * across)
        return ((2 * across - curvature * (along**2 + across**2)) / (1 + root))[..., None]

    @property
    def deviations(self) -> list[str]:
        return ["left of the line"]

    def point(self, x: ca.SX, link: str | None) -> ca.SX:
        return ca.vertcat(x[:2], 0)

    def frame(self, x: ca.SX, link: str | None) -> tuple[ca.SX, ca.SX]:
        return ca.diagcat(_rotation(x[2]), 1), self.point(x, link)

    def objection(self, states: Array, commands: Array) -> str:
        """No tyre follows the steering so exactly as odometry does that is computed from it."""
        speeds = np.cos(states[:, 2]) * states[:, 3] + np.sin(states[:, 2]) * states[:, 4]
        moving = np.flatnonzero(np.abs(speeds[ECHO_STEPS:]) > 0.3) + ECHO_STEPS
        turned = states[moving, 5] / speeds[moving]
        if len(moving) < 50 or not turned.std() > 1e-3:
            return ""
        for late in range(ECHO_STEPS):
            steered = np.tan(commands[moving - late, 1])
            if np.median(np.abs(turned - steered * np.median(turned / (steered + 1e-12)))) < 1e-4 * turned.std():
                return "the odometry is computed from the steering command, and is no measurement; use a localiser's"
        return ""

    def outline(self, x: ca.SX) -> list[ca.SX]:
        corners = np.array([[0.29, 0.15, -0.29, -0.29, 0.15, 0.29], [0, 0.155, 0.155, -0.155, -0.155, 0]])
        return [ca.vertcat(ca.repmat(x[:2], 1, 6) + _rotation(x[2]) @ corners, ca.SX.zeros(1, 6))]

    def braking(self, state: Array, dt: float) -> Array:
        """The car keeps to the arc that it is on."""
        speed = np.cos(state[2]) * state[3] + np.sin(state[2]) * state[4]
        curvature = float(np.clip(state[5] * speed / (speed**2 + 0.1), -1, 1))
        stopping = min(abs(speed) / BRAKING, 10)
        times = np.minimum(dt * np.arange(int(stopping / dt) + 3), stopping)
        speeds = speed * (1 - times / max(stopping, 1e-9))
        distances = times * (speed + speeds) / 2
        course, turns = state[2] + self.slip(np.array(curvature)), curvature * distances
        chords = distances * np.exp(1j * course) * unit_chord(turns)
        points = state[:2] + np.c_[chords.real, chords.imag]
        return self.driving(points, course + turns, np.full(len(times), curvature), speeds, dt)

    def from_motion(self, motion: Motion) -> Array:
        yaw = heading(motion.quaternion)
        velocity = complex(*motion.linear[:2]) * np.exp(1j * yaw)
        return np.array([*motion.position[:2], yaw, velocity.real, velocity.imag, motion.angular[2]])

    def to_motion(self, state: Array) -> Motion:
        velocity, half = complex(*state[3:5]) * np.exp(-1j * state[2]), state[2] / 2
        parts = [*state[:2], 0], [0, 0, np.sin(half), np.cos(half)], [velocity.real, velocity.imag, 0], [0, 0, state[5]]
        return Motion(*(np.array(part, float) for part in parts))

    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        return {
            "friction at least []": float(p["friction"][0]),
            "mass [kg]": float(p["mass"][0]),
            "steering offset [mrad]": 1e3 * float(p["steering_offset"][0]),
            "steering lag [ms]": 1e3 * float(p["lag"][1]),
        }


class SpeedCar(Car):
    """Its driver takes a speed [m/s] in place of the force, and closes a loop on it."""

    inputs, holds_itself, most_drive = ("speed", "steering"), True, "most_speed"
    blocks = {name: block for name, block in BLOCKS.items() if name != "most_force"} | {
        "mass": Block.of(BLOCKS["mass"].nominal),
        "speed_lag": Block.of(0.15, 0.07),
        "speed_gain": Block.of(1.0, 0.07),
        "most_speed": Block.of(10.0),
    }
    positive = (*(name for name in POSITIVE if name != "most_force"), "speed_lag", "speed_gain", "most_speed")

    def drive_for(self, acceleration: Any, speed: Any) -> Any:
        return (speed + self._given["speed_lag"][0] * acceleration) / self._given["speed_gain"][0]

    def _push(self, drive: ca.SX, speed: ca.SX, p: Mapping[str, Any]) -> ca.SX:
        return (p["speed_gain"] * drive - speed) / p["speed_lag"]

    @property
    def most_push(self) -> float:
        return 2 * GRAVITY

    def locking(self, states: Array) -> Array:
        return -states[:, 6]

    def usable_inputs(self, p: Mapping[str, Array] | None) -> Array:
        return Vehicle.usable_inputs(self, p)

    def tamed(self, command: Array, state: Array, disturbance: Array, p: Mapping[str, Array] | None) -> Array:
        """The force is in how far the command is ahead of the speed, which no bound on the command alone can limit."""
        speed, own = np.cos(state[2]) * state[3] + np.sin(state[2]) * state[4], p or self._given
        push = self._traction(p) * (
            1 + np.clip(-disturbance[0] / self._traction(p), 0, 0.5)
        )  # More could be wheelspin.
        most = (max(speed, 0) + own["speed_lag"][0] * push) / own["speed_gain"][0]
        return np.array([min(command[0], most), command[1]])

    def parked(self, command: Array) -> Array:
        """The driver holds the car better than small speeds would, and a twist cannot steer at rest."""
        return np.zeros(2)

    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        described = {name: value for name, value in super().describe(p).items() if name != "mass [kg]"}
        return described | {"speed lag [ms]": 1e3 * float(p["speed_lag"][0])}
