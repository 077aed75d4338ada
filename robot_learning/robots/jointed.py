"""What all robots share whose state is (positions, velocities), as a `JointState` gives them."""

from collections.abc import Mapping

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.robots.base import Robot
from robot_learning.robots.objective import Objective


class Jointed(Robot):
    """Each coordinate is a joint, which may be continuous."""

    wraps: np.ndarray
    """Which joints are continuous."""
    residual_units: Array
    """Of each entry of the state, such that a motion spans a few."""

    def pose_of(self, setup: Setup, key: str, default: Array, bounds: Array) -> Array:
        """Return the state at rest in the pose that the config gives under `key`, inside `bounds` (2, n)."""
        given = setup.per_joint(key, self.coordinates)
        pose = [usual if own is None else own for own, usual in zip(given, default, strict=True)]
        for name, value, (lower, upper) in zip(self.coordinates, pose, bounds.T, strict=True):
            if not lower < value < upper:
                raise setup.error(key, f"`{name}` is at {value:g}. Move it inside ({lower:g}, {upper:g}).")
        return np.r_[pose, np.zeros(len(pose))]

    def plan_for(self, setup: Setup) -> None:
        """Set an objective that scales with the limits: to reach `task.goal`, or else to move the tracked joints."""
        n, limit, task = self.pose_size, self.limits.input, setup.config.task
        if task.goal is not None:
            bounds = np.array([self.limits.lower[:n], self.limits.upper[:n]])
            goal, self.tracked = self.pose_of(setup, "task.goal", self.home[:n], bounds), list(range(n))
            slides = np.array(self.units) == "m"
            errors = np.r_[np.where(slides, 20.0, 10.0), np.zeros(n)]
            steadiness = np.r_[np.zeros(n), np.where(slides, 0.5, 0.1)]
            self.objective = Objective(
                errors=errors,
                steadiness=steadiness,
                holding=errors + steadiness,
                inputs=10 / limit**2,
                horizon=min(task.duration, 3.0),
                cruise=goal,
                probing=limit * (0.3 if setup.config.robot.physics else 1.0),
                probing_period=0.2,
                reserve=0.2,
                goal=goal,
            )
            return
        asked = np.isin(np.arange(n), self.tracked) / (0.2 * setup.config.control.tube) ** 2
        errors, steadiness = np.r_[asked, 0.003 * asked], np.tile(asked == 0, 2) * 1e-6 * asked.max()
        self.objective = Objective(
            errors=errors,
            steadiness=steadiness,
            holding=errors + 1e4 * steadiness,
            inputs=4 / limit**2,
            horizon=1.0,
            cruise=self.home,
            probing=0.15 * limit,
            probing_period=0.1,
            adrift=np.tile(asked == 0, 2),
            thrift=0.02,
        )

    def difference(self, x: ca.SX, y: ca.SX) -> ca.SX:
        e = x - y
        for i in np.flatnonzero(self.wraps).tolist():
            e[i] -= 2 * np.pi * ca.floor(e[i] / (2 * np.pi) + 0.5)
        return e

    def residual_inputs(self, x: ca.SX, p: Mapping[str, ca.SX]) -> ca.SX:
        return x / self.residual_units

    def periodic_inputs(self, count: int) -> np.ndarray:
        return np.r_[self.wraps, np.zeros(self.rate_size, bool)]

    def residual_partners(self, equation: int) -> list[int]:
        return [equation, self.pose_size + equation]

    def features(self, x: ca.SX) -> ca.SX:
        z = x / self.residual_units
        return ca.vertcat(ca.sin(z[: self.pose_size]), ca.cos(z[: self.pose_size]), z[self.pose_size :])

    def decelerating(self, state: Array, dt: float) -> Array:
        """Return states, `dt` apart, in which each joint slows to rest at its acceleration limit."""
        q, v = state[: self.pose_size], state[self.pose_size :]
        stopping = np.abs(v) / self.limits.acceleration
        t = np.minimum(dt * np.arange(int(min(stopping.max(), 10) / dt) + 2)[:, None], stopping)
        slowing = np.sign(v) * self.limits.acceleration
        states = np.hstack([q + v * t - slowing * t**2 / 2, v - slowing * t])
        states[-1, self.pose_size :] = 0
        return states

    def braking(self, state: Array, dt: float) -> Array:
        states = self.decelerating(state, dt)
        for i in self.settling:
            turns = np.round((state[i] - self.home[i]) / (2 * np.pi)) * self.wraps[i]
            states[:, i], states[:, self.pose_size + i] = self.home[i] + 2 * np.pi * turns, 0
        return states

    @property
    def settling(self) -> list[int]:
        """The joints that can rest only at home: those without a motor of their own."""
        return [i for i in range(self.pose_size) if i not in self.direct]
