"""Motion as a person or a taught policy commands it, and the smooth states that follow from it within the limits.

A motion is an arm's joint velocities; a car's speed and steering; a helicopter's velocity forwards, left and
up, and its yaw rate. A pilot's memory holds the pose with enough derivatives that a change of motion never
jolts. All arrays have a first axis of rows, so the same pilot steers the robot and imagined ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.kernels.kernel import Kernel
from robot_learning.robots.arm import Arm
from robot_learning.robots.base import Robot
from robot_learning.robots.car import BRAKING, Car
from robot_learning.robots.helicopter import Helicopter
from robot_learning.robots.mechanism import GRAVITY

STILL = 0.01
"""With centred sticks, a motion below this share of the greatest becomes rest."""


def _within(rows: Array, bounds: Array | float) -> Array:
    """Scale each row down to the bounds, keeping its direction."""
    return rows / np.maximum(np.abs(rows) / bounds, 1).max(axis=1, keepdims=True)


def _aims(rows: Array, kept: float) -> Array:
    """Return what each row was aiming at, if the next kept this share of its distance from that."""
    return rows + np.diff(rows, axis=0, append=rows[-1:]) / (1 - kept)


class Pilot(ABC):
    """`bandwidth` [rad/s] is that with which the speed follows the motion."""

    names: tuple[str, ...]
    most: Array
    """The greatest motion."""
    bandwidth: float
    kept: Array | float = 0.0
    """Which entries of a motion stay as they are while it brakes."""
    rolls = False
    """Whether a plan can take it over in motion."""
    grip = np.inf
    """The most acceleration that the ground gives [m/s²]."""

    @property
    def lag(self) -> float:
        """How long the robot's motion is behind the one that is commanded [s]."""
        return 1 / self.bandwidth

    @property
    def lead(self) -> float:
        """How far ahead `aiming` looks [s]."""
        return min(self.lag, 0.3)

    def aiming(self, states: Array, later: Array) -> Array:
        """Return the motions to command in `states`, so as to move as `later` do after `lead` seconds."""
        return self.motion(later)

    def adopt(self, p: Mapping[str, Array] | None) -> None:  # noqa: B027
        """Take the learned weights; None until there are any."""

    @abstractmethod
    def seize(self, states: Array, changes: Array) -> Array:
        """Return the memory that goes on from `states`, whose entries are changing at the rates `changes`."""

    @abstractmethod
    def advance(self, memory: Array, motions: Array, dt: float) -> Array:
        """Return the memory `dt` later."""

    @abstractmethod
    def states(self, memory: Array) -> Array:
        """Return the robot's states."""

    @abstractmethod
    def motion(self, states: Array) -> Array:
        """Return the motions that these states are making."""

    def anchored(self, memory: Array, states: Array) -> Array:
        """Return the memory with whatever it takes from the real robot at each step."""
        return memory

    @abstractmethod
    def hindsight(self, states: Array, dt: float) -> tuple[Array, Array]:
        """Return the accelerations along smooth states `dt` apart, and the motions that would have led through them."""

    def _unchased(self, v: Array, dt: float) -> tuple[Array, Array]:
        """Return the accelerations along these speeds, and what `_chase` must have wanted."""
        a = np.diff(v, axis=0, prepend=v[:1]) / dt
        return a, v - _aims(a, np.exp(-4 * self.bandwidth * dt)) * dt / np.expm1(-self.bandwidth * dt)

    def _chase(self, v: Array, a: Array, wanted: Array, most: Array | float, dt: float) -> tuple[Array, Array]:
        """Return the next speeds and accelerations. The response is critically damped."""
        aim = _within(-np.expm1(-self.bandwidth * dt) / dt * (wanted - v), most)
        a = aim + (a - aim) * np.exp(-4 * self.bandwidth * dt)
        v, small = v + a * dt, STILL * self.most[: v.shape[1]]
        moving = (wanted.any(axis=1) | (np.abs(v) + np.abs(a) / self.bandwidth > small).any(axis=1))[:, None]
        return v * moving, a * moving


class PointPilot(Pilot):
    """For a robot that can go any way at once, like a point mass in each of its coordinates."""

    wraps: np.ndarray
    """Which of those are angles that go round."""

    @abstractmethod
    def points(self, states: Array) -> tuple[Array, Array]:
        """Return those coordinates and their velocities."""

    def commanding(self, states: Array, velocities: Array) -> Array:
        """Return velocities as motions."""
        return velocities

    def velocities(self, states: Array, motions: Array) -> Array:
        """Return motions as velocities."""
        return motions

    def motion(self, states: Array) -> Array:
        return self.commanding(states, self.points(states)[1])

    def aiming(self, states: Array, later: Array) -> Array:
        now, then = self.points(states)[1], self.points(later)[1]
        return self.commanding(states, now + self.lag / self.lead * (then - now))

    def hindsight(self, states: Array, dt: float) -> tuple[Array, Array]:
        accelerations, wanted = self._unchased(self.points(states)[1], dt)
        return accelerations, self.commanding(states, wanted)

    def _short_of(self, wanted: Array, poses: Array, lower: Array, upper: Array, braking: Array | float) -> Array:
        """Scale speeds down to those from which the bounds are approached, and not crossed."""
        room = np.maximum(np.where(wanted > 0, upper - poses, poses - lower), 0)
        return _within(wanted, np.minimum(0.7 * np.sqrt(braking * room), self.bandwidth / 3 * room) + 1e-12)


class ArmPilot(PointPilot):
    """The memory is [positions, velocities, accelerations]. The arm stops short of itself and of the workspace."""

    bandwidth = 10.0
    LEVER, DAMPING = 0.1, 0.03
    """In a twist a radian counts as this far, and singular values below the second are damped [m]."""

    def __init__(self, robot: Arm) -> None:
        n, limits, self._robot = robot.pose_size, robot.limits, robot
        self.names, self.wraps, self.most = robot.coordinates, robot.wraps, np.minimum(0.6 * limits.upper[n:], 1.5)
        margin = 0.01 * np.where(robot.wraps, 0, limits.upper[:n] - limits.lower[:n])
        self._ends, self._acceleration = (
            (limits.lower[:n] + margin, limits.upper[:n] - margin),
            0.7 * limits.acceleration,
        )
        x, twist = ca.SX.sym("x", robot.state_size), ca.SX.sym("twist", 6)
        turn, place = robot.frame(x, None)
        spins = [ca.inv_skew(ca.reshape(ca.jacobian(turn, x[i]), 3, 3) @ turn.T) for i in range(n)]
        J = ca.vertcat(ca.jacobian(place, x[:n]), self.LEVER * ca.horzcat(*spins))
        scaled = ca.vertcat(twist[:3], self.LEVER * twist[3:])
        self._resolve = Kernel([x, twist], [], [J.T @ ca.solve(J @ J.T + self.DAMPING**2 * ca.SX.eye(6), scaled)])

    def resolve(self, states: Array, twists: Array) -> Array:
        """Return the joint velocities nearest to a twist of the tool, in the root link's axes."""
        return self._resolve(states, twists)[0]

    def seize(self, states: Array, changes: Array) -> Array:
        return np.hstack([states, changes[:, self._robot.pose_size :]])

    def advance(self, memory: Array, motions: Array, dt: float) -> Array:
        q, v, a = np.split(memory, 3, axis=1)
        wanted = self._short_of(_within(motions, self.most), q, *self._ends, self._acceleration)
        if wanted.any() and (clearance := self._robot.clearance):
            ahead = 3 / self.bandwidth + (np.maximum(np.abs(wanted), np.abs(v)) / self._acceleration).max(axis=1)
            wanted = wanted * clearance.way(q, q + wanted * ahead[:, None])[:, None]
        later, a = self._chase(v, a, wanted, self._acceleration, dt)
        return np.hstack([q + (v + later) / 2 * dt, later, a])

    def states(self, memory: Array) -> Array:
        return memory[:, : self._robot.state_size]

    def points(self, states: Array) -> tuple[Array, Array]:
        return states[:, : self._robot.pose_size], states[:, self._robot.pose_size :]


class CarPilot(Pilot):
    """The memory is [x, y, course, speed, acceleration, curvature]. Steering is cut to what the tyres can give."""

    names, bandwidth, kept, rolls = ("speed", "steering"), 4.0, np.array([0.0, 1.0]), True
    STEERING, PUSH, UNKNOWN_GRIP, GRIP_SHARE = 15.0, 2.0, 0.35, 0.9
    """The steering's bandwidth [rad/s], the most acceleration [m/s²], and the g before and after it is measured."""

    def __init__(self, robot: Car, speed: float) -> None:
        self._robot, self.most = robot, np.array([speed, 0.9 * robot.limits.input[1]])
        self.adopt(None)

    def adopt(self, p: Mapping[str, Array] | None) -> None:
        self.grip = GRAVITY * max(self.GRIP_SHARE * p["friction"][0] if p else 0.0, self.UNKNOWN_GRIP)

    @property
    def lag(self) -> float:
        """That of the steering, with the car's own."""
        return 0.2

    def seize(self, states: Array, changes: Array) -> Array:
        speed, steering = self.motion(states).T
        curvature = np.tan(steering) / self._robot.wheelbase
        push = np.cos(states[:, 2]) * changes[:, 3] + np.sin(states[:, 2]) * changes[:, 4]
        return self.anchored(np.c_[states[:, :3], speed, push, curvature], states)

    def anchored(self, memory: Array, states: Array) -> Array:
        """A driver steers, and does not ask for a place."""
        return np.c_[states[:, :2], states[:, 2] + self._robot.slip(memory[:, 5]), memory[:, 3:]]

    def advance(self, memory: Array, motions: Array, dt: float) -> Array:
        grip, motions = self.grip, motions.clip(-self.most, self.most)
        v, a, curvature = memory[:, 3:4], memory[:, 4:5], memory[:, 5:]
        tightest = grip / (v**2 + 1e-9)
        wanted = np.clip(np.tan(motions[:, 1:]) / self._robot.wheelbase, -tightest, tightest)
        curvature = wanted + (curvature - wanted) * np.exp(-self.STEERING * dt)
        spare = np.sqrt(np.maximum(grip**2 - (v**2 * curvature) ** 2, 1.0))
        most = np.minimum(spare, np.where((motions[:, :1] - v) * v < 0, BRAKING, self.PUSH))
        later, a = self._chase(v, a, motions[:, :1], most, dt)
        distance = (v + later) / 2 * dt
        middle = memory[:, 2:3] + curvature * distance / 2
        moved = np.hstack([distance * np.cos(middle), distance * np.sin(middle), curvature * distance])
        return np.hstack([memory[:, :3] + moved, later, a, curvature])

    def states(self, memory: Array) -> Array:
        return self._robot.moving(memory[:, :2], memory[:, 2], memory[:, 5], memory[:, 3], memory[:, 4])

    def motion(self, states: Array) -> Array:
        speed = np.cos(states[:, 2]) * states[:, 3] + np.sin(states[:, 2]) * states[:, 4]
        return np.c_[speed, np.arctan(self._robot.wheelbase * states[:, 5] * speed / (speed**2 + 0.1))]

    def hindsight(self, states: Array, dt: float) -> tuple[Array, Array]:
        speed, steering = self.motion(states).T
        push, wanted = self._unchased(speed, dt)
        return push[:, None], np.c_[wanted, np.arctan(_aims(np.tan(steering), np.exp(-self.STEERING * dt)))]


class HelicopterPilot(PointPilot):
    """The memory is x, y, z and yaw, then their first three derivatives."""

    names, bandwidth, wraps = ("forward", "left", "up", "yaw"), 1.5, np.arange(4) == 3
    ACCELERATION, MARGIN, NUDGE = np.array([5.0, 5.0, 2.5, 3.0]), 0.5, 1e-3
    """The most [m/s², rad/s²]; the distance kept from the position limits [m]; a time to difference over [s]."""

    def __init__(self, robot: Helicopter) -> None:
        self._robot, self.most, limits = robot, np.array([7.0, 7.0, 2.5, 2.0]), robot.limits
        margin = np.minimum(self.MARGIN, (limits.upper[:3] - limits.lower[:3]) / 4)
        self._ends = np.r_[limits.lower[:3] + margin, -np.inf], np.r_[limits.upper[:3] - margin, np.inf]

    @staticmethod
    def _turned(rows: Array, yaws: Array) -> Array:
        level = (rows[:, 0] + 1j * rows[:, 1]) * np.exp(1j * yaws)
        return np.c_[level.real, level.imag, rows[:, 2:]]

    def seize(self, states: Array, changes: Array) -> Array:
        return np.hstack([*self.points(states), changes[:, 7:10], np.zeros((len(states), 5))])

    def advance(self, memory: Array, motions: Array, dt: float) -> Array:
        pose, v, a, _ = np.split(memory, 4, axis=1)
        wanted = self._turned(motions.clip(-self.most, self.most), pose[:, 3])
        for axis, (lower, upper) in enumerate(zip(*self._ends, strict=True)):  # It slides along a wall.
            own = slice(axis, axis + 1)
            wanted[:, own] = self._short_of(wanted[:, own], pose[:, own], lower, upper, self.ACCELERATION[2])
        later, accelerating = self._chase(v, a, wanted, self.ACCELERATION, dt)
        jerk = (accelerating - a) / dt * later.any(axis=1, keepdims=True)
        return np.hstack([pose + (v + later) / 2 * dt, later, accelerating, jerk])

    def states(self, memory: Array) -> Array:
        (pose, v, a, jerk), robot = np.split(memory, 4, axis=1), self._robot
        attitudes = robot.attitudes(a[:, :3], pose[:, 3])
        nudged = robot.attitudes((a + self.NUDGE * jerk)[:, :3], (pose + self.NUDGE * v)[:, 3])
        rates = (attitudes.inv() * nudged).as_rotvec() / self.NUDGE * v.any(axis=1, keepdims=True)
        return robot.posed(pose[:, :3], v[:, :3], a[:, :3], attitudes, rates)

    def points(self, states: Array) -> tuple[Array, Array]:
        (x, y, z, w), (p, q, r) = states[:, 3:7].T, states[:, 10:13].T
        turning = r + (p * (x * z - w * y) + q * (y * z + w * x)) / (z**2 + w**2 + 1e-9)  # Of the heading, when tilted.
        return np.c_[states[:, :3], self._robot.yaw(states)], np.c_[states[:, 7:10], turning]

    def commanding(self, states: Array, velocities: Array) -> Array:
        return self._turned(velocities, -self._robot.yaw(states))

    def velocities(self, states: Array, motions: Array) -> Array:
        return self._turned(motions, self._robot.yaw(states))


def build_pilot(robot: Robot, speed: float) -> Pilot | None:
    """Return the robot's pilot, if a person can steer it. `speed` is the most for a car [m/s]."""
    if isinstance(robot, Car):
        return CarPilot(robot, speed)
    if isinstance(robot, Helicopter):
        return HelicopterPilot(robot)
    return ArmPilot(robot) if isinstance(robot, Arm) and not robot.objective else None
