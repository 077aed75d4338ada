"""The aerobatic helicopter of Abbeel, Coates, Quigley and Ng (2007), in REP-103's frames.

The state is [position, quaternion (x, y, z, w), velocity in the world, body rates, rotor], where the
rotor is the four inputs after their lag. With w the airspeed in the body's frame, and s the rotor:

    force / mass   = bias − drag·w + thrust·s₄·z
    angular acceleration = bias − damping·rates + gain·s₁₂₃ + force × centre of gravity / inertia
"""

from collections.abc import Mapping

import casadi as ca
import numpy as np
from scipy.interpolate import BPoly
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.robots.base import Limits, Timing
from robot_learning.robots.given import input_rates, narrowed, own_parameters
from robot_learning.robots.mechanism import GRAVITY
from robot_learning.robots.objective import Objective
from robot_learning.robots.parameters import Block, kept_positive
from robot_learning.robots.vehicle import Motion, Vehicle

POSITIVE = ("mass", "inertia", "thrust", "gain", "damping", "lag")
BLOCKS = {
    "mass": Block.of(5.0),
    "inertia": Block.of([0.3] * 3),
    "thrust": Block.of(27.5, 6.0),
    "force_bias": Block.of([0.0, 0.57, -1.21], 0.2),
    "drag": Block.of([0.048, 0.12, 0.0005], [0.01, 0.025, 0.005]),
    "gain": Block.of([13.2, 9.21, 14.84], [2.5, 1.8, 2.9]),
    "torque_bias": Block.of([-0.086, -0.015, 0.139], 0.1),
    "damping": Block.of([3.47, 3.06, 2.58], 0.4),
    "centre_of_gravity": Block.of([0.0] * 3, 0.01),
    "wind": Block.of([0.0] * 3, [4.0, 4.0, 0.0]),
    "lag": Block.of([0.055] * 4, 0.025),
}
HEIGHT, FLOOR, BRAKING = 5.0, 0.5, 3.0
"""Of the home [m]; the least height [m]; the mean deceleration of a stop [m/s²]."""
AIRSPEED = 10.0
"""The residual's unit [m/s]."""
LEAST_THRUST = 0.05
"""With none, a multirotor's autopilot can no longer turn it."""
UP = np.array([0.0, 0.0, 1.0])


def _product(q: ca.SX, r: ca.SX) -> ca.SX:
    return ca.vertcat(q[3] * r[:3] + r[3] * q[:3] + ca.cross(q[:3], r[:3]), q[3] * r[3] - ca.dot(q[:3], r[:3]))


def _rotation(q: ca.SX) -> ca.SX:
    """Return the matrix from the body to the world. The quaternion need not be a unit one."""
    cross = ca.skew(q[:3])
    return ca.SX.eye(3) + 2 * (q[3] * cross + cross @ cross) / (ca.sumsqr(q) + 1e-30)


def _turned(q: ca.SX, angles: ca.SX) -> ca.SX:
    """Return the attitude after a small turn about the body's axes, by Cayley's map."""
    if angles.is_zero():
        return q
    turned = _product(q, ca.vertcat(angles / 2, 1))
    return turned / ca.sqrt(ca.sumsqr(turned) + 1e-30)


class Helicopter(Vehicle):
    """Its inputs are roll, pitch and yaw, positive about the body's x, y and z, and collective; each within ±1."""

    coordinates = ("forward", "left", "up", "roll", "pitch", "yaw")
    units = ("m",) * 3 + ("rad",) * 3
    inputs = ("roll", "pitch", "yaw", "collective")
    pose_size, rate_size, pauses = 7, 10, False
    measured_names = (
        *("x", "y", "z", "quaternion x", "quaternion y", "quaternion z", "quaternion w"),
        *("x velocity", "y velocity", "z velocity", "roll rate", "pitch rate", "yaw rate"),
    )
    largest_wave = 0.5  # One flight meets few airspeeds, and huge waves that cancel there would not elsewhere.
    blocks, most, least = BLOCKS, np.ones(4), np.full(4, -np.inf)

    def __init__(self, setup: Setup) -> None:
        self.tracked, self.force_scale = [0, 1, 2], np.full(6, 10.0)
        blocks = own_parameters(setup, self.blocks, POSITIVE)
        self.declare(blocks, kept_positive(blocks, ("thrust", "gain", "damping", "lag")))
        given = setup.per_joint("limits.position", ("x", "y", "z"))
        unbounded = [(-np.inf, np.inf)] * 2 + [(FLOOR, np.inf)]
        box = np.array([own or default for own, default in zip(given, unbounded, strict=True)]).T
        limit, free = narrowed(setup, "limits.effort", self.inputs, self.most), np.full(14, np.inf)
        rate = input_rates(setup, self.inputs, limit / 0.05)
        self.limits = Limits(np.r_[box[0], -free], np.r_[box[1], free], np.full(10, BRAKING), limit, rate, self.least)
        middle = [usual if own is None else np.mean(own) for own, usual in zip(given, HEIGHT * UP, strict=True)]
        self.home = self.flight(np.array([middle] * 2), np.zeros(2), setup.dt)[0]
        if (np.abs(self.home[-4:]) > 0.8 * limit).any():
            raise setup.error("limits.effort", f"is too low to hover, which takes {self.home[-4:].round(2).tolist()}.")
        errors = np.r_[[100.0] * 3, 0, 0, 10, [1.0] * 3, np.zeros(7)]
        steadiness = np.r_[np.zeros(3), 1, 1, np.zeros(4), [0.1] * 3, np.zeros(4)]
        self.objective = Objective(
            errors=errors,
            steadiness=steadiness,
            holding=np.r_[[10.0] * 3, [10.0] * 3, [4.0] * 3, [0.3] * 3, np.zeros(4)],
            inputs=np.full(4, 10.0),
            horizon=1.4,
            cruise=self.home,
            probing=np.full(4, 0.1),
            probing_period=0.1,
            change=100.0,
        )

    def flight(self, positions: Array, yaws: Array, dt: float) -> Array:
        """Return states along a path, tilted as a point mass would be. The expert makes them flyable."""
        velocities = np.gradient(positions, dt, axis=0)
        accelerations = gaussian_filter1d(np.gradient(velocities, dt, axis=0), 0.06 / dt, axis=0, mode="nearest")
        return self._along(positions, velocities, accelerations, yaws, dt)

    @staticmethod
    def attitudes(accelerations: Array, yaws: Array) -> Rotation:
        """Return the least tilt from level, after the yaw; in this form no quaternion changes its sign along a path."""
        force = accelerations + GRAVITY * UP
        size = np.linalg.norm(force, axis=1)
        tilt = Rotation.from_quat(np.c_[-force[:, 1], force[:, 0], 0 * size, size + force[:, 2] + 1e-9])
        return tilt * Rotation.from_quat(np.c_[0 * yaws, 0 * yaws, np.sin(yaws / 2), np.cos(yaws / 2)])

    def posed(self, positions: Array, velocities: Array, accelerations: Array, turns: Rotation, rates: Array) -> Array:
        """Return states with the rotor that the given model would need."""
        p, size = self.parameters.named(self.parameters.nominal), np.linalg.norm(accelerations + GRAVITY * UP, axis=1)
        rotor = np.c_[(p["damping"] * rates - p["torque_bias"]) / p["gain"], (size - p["force_bias"][2]) / p["thrust"]]
        return np.hstack([positions, turns.as_quat(), velocities, rates, rotor])

    def _along(self, positions: Array, velocities: Array, accelerations: Array, yaws: Array, dt: float) -> Array:
        attitudes = self.attitudes(accelerations, yaws)
        turns = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec() / dt
        rates = (np.vstack([turns[:1], turns]) + np.vstack([turns, turns[-1:]])) / 2
        return self.posed(positions, velocities, accelerations, attitudes, rates)

    @staticmethod
    def yaw(states: Array) -> Array:
        """Return the heading that is left when the tilt is taken out [rad]."""
        return 2 * np.arctan2(states[..., 5], states[..., 6])

    def imbalance(self, x: ca.SX, a: ca.SX, u: ca.SX, sliding: ca.SX, p: Mapping[str, ca.SX], step: Timing) -> ca.SX:
        to_body, ahead = _rotation(x[3:7]).T, x[10:] + step.lead * a[3:]
        airspeed = to_body @ (x[7:10] - p["wind"]) + step.lead * a[:3]
        force = p["force_bias"] - p["drag"] * airspeed + p["thrust"] * ahead[6] * UP
        turning = p["torque_bias"] - p["damping"] * ahead[:3] + p["gain"] * ahead[3:6]
        turning += ca.cross(p["mass"] * force, p["centre_of_gravity"]) / p["inertia"]
        return a[:6] - ca.vertcat(force - GRAVITY * to_body[:, 2], turning)

    def drift(self, x: ca.SX, duration: ca.SX) -> ca.SX:
        return ca.vertcat(x[:3] + duration * x[7:10], _turned(x[3:7], duration * x[10:13]), x[7:])

    def retract(self, x: ca.SX, e: ca.SX) -> ca.SX:
        to_world = _rotation(x[3:7])
        return ca.vertcat(
            x[:3] + to_world @ e[:3], _turned(x[3:7], e[3:6]), x[7:10] + to_world @ e[6:9], x[10:] + e[9:]
        )

    def difference(self, x: ca.SX, y: ca.SX) -> ca.SX:
        to_body, turn = _rotation(y[3:7]).T, _product(ca.vertcat(-y[3:6], y[6]), x[3:7])
        angles = 2 * turn[:3] / ca.if_else(turn[3] < 0, ca.fmin(turn[3], -0.1), ca.fmax(turn[3], 0.1))
        return ca.vertcat(to_body @ (x[:3] - y[:3]), angles, to_body @ (x[7:10] - y[7:10]), x[10:] - y[10:])

    def residual_inputs(self, x: ca.SX, p: Mapping[str, ca.SX]) -> ca.SX:
        return _rotation(x[3:7]).T @ (x[7:10] - p["wind"]) / AIRSPEED

    def residual_partners(self, equation: int) -> list[int]:
        return []

    def features(self, x: ca.SX) -> ca.SX:
        to_body = _rotation(x[3:7]).T
        return ca.vertcat(to_body @ x[7:10] / AIRSPEED, x[10:13] / 2, 5 * (x[16] - self.home[16]), to_body[0, :2].T)

    def frame(self, x: ca.SX, link: str | None) -> tuple[ca.SX, ca.SX]:
        return _rotation(x[3:7]), x[:3]

    def outline(self, x: ca.SX) -> list[ca.SX]:
        angles = np.linspace(0, 2 * np.pi, 25)
        rotor = 0.75 * np.array([np.cos(angles), np.sin(angles), 0 * angles + 0.25])
        boom = np.array([[0.3, -1.3], [0, 0], [0, 0]])
        return [ca.repmat(x[:3], 1, line.shape[1]) + _rotation(x[3:7]) @ line for line in (rotor, boom)]

    def braking(self, state: Array, dt: float) -> Array:
        """The stop begins with the acceleration that the present tilt gives, so the helicopter rolls out smoothly."""
        velocity, up = state[7:10], np.array(_rotation(ca.DM(state[3:7]))[:, 2].nonzeros(), float)
        level = GRAVITY * up * [1, 1, 0] / max(up[2], 0.5)
        duration = dt * np.ceil(np.clip(1.5 * np.linalg.norm(velocity) / BRAKING, 0.5, 10) / dt)
        times, zero = np.arange(0, duration + 2.5 * dt, dt).clip(max=duration), np.zeros(4)
        ends = [[np.r_[velocity, state[12]], np.r_[level, 0]], [zero, zero]]
        speeds = BPoly.from_derivatives([0, duration], ends)
        moved = speeds.antiderivative()(times)
        path = state[:3] + moved[:, :3], speeds(times)[:, :3], speeds(times, 1)[:, :3]
        return self._along(*path, self.yaw(state) + moved[:, 3], dt)

    def from_motion(self, motion: Motion) -> Array:
        attitude = Rotation.from_quat(motion.quaternion)
        return np.concatenate([motion.position, attitude.as_quat(), attitude.apply(motion.linear), motion.angular])

    def to_motion(self, state: Array) -> Motion:
        attitude = Rotation.from_quat(state[3:7])
        return Motion(state[:3], attitude.as_quat(), attitude.apply(np.array(state[7:10]), inverse=True), state[10:13])

    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        return {
            "thrust at full collective [m/s²]": float(p["thrust"][0]),
            "wind [m/s]": float(np.linalg.norm(p["wind"])),
            "rotor lag [ms]": 1e3 * float(p["lag"].mean()),
            "drag, or damping [1/s]": [*p["drag"].tolist(), *p["damping"].tolist()],
            "gain [1/s²]": [0.0, 0.0, *p["thrust"].tolist(), *p["gain"].tolist()],
        }


class AutopilotHelicopter(Helicopter):
    """Its inputs are body rates [rad/s], which an autopilot follows, and a thrust from 0 to 1.

    The equations are the same, with the gain and the damping both the bandwidth of the autopilot's loop.
    """

    inputs = ("roll_rate", "pitch_rate", "yaw_rate", "thrust")
    blocks = BLOCKS | {
        "gain": Block.of([8.0] * 3, 3.0),
        "damping": Block.of([8.0] * 3, 3.0),
        "torque_bias": Block.of([0.0] * 3, 0.1),
        "centre_of_gravity": Block.of([0.0] * 3, 0.003),
    }
    most, least = np.array([6.0, 6.0, 6.0, 1.0]), np.array([-np.inf] * 3 + [LEAST_THRUST])
