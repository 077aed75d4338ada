"""The joint-space motions that a robot is asked to make: a user's file, or random smooth moves."""

import math

import numpy as np
from scipy.interpolate import BPoly, CubicSpline, make_interp_spline

from robot_learning.arrays import Array
from robot_learning.control.envelope import Envelope
from robot_learning.control.rig import Rig, Tracking
from robot_learning.control.task import Task
from robot_learning.errors import InputError
from robot_learning.records.reference import Reference
from robot_learning.robots.jointed import Jointed
from robot_learning.tasks.files import read_motion

REST = 0.2
"""A random move begins with this long at rest [s], in which the observer finds the load."""
WAYPOINT_PERIOD, REACH, SPEED = 0.8, 1.0, 1.5
"""Random moves: time between waypoints [s], and the most distance from home [rad] and speed [rad/s]."""
CAUTIOUS_SIZE = 0.7
"""Random moves are this much smaller until a model is learned."""
WIGGLE, WIGGLE_HZ = 0.1, (2.0, 4.5)
"""Two waves a joint probe the robot until a model is learned: their share of the acceleration limit, and their band."""


class JointTask(Task):
    """Moves the tracked joints within their limits, and refuses a file that does not. The others rest at home."""

    def __init__(self, rig: Rig) -> None:
        robot = rig.robot
        assert isinstance(robot, Jointed)
        self._robot = robot
        self._rig, self._n, self._envelope = rig, robot.pose_size, Envelope(robot, rig.dt)
        self._speed, self._moved = robot.limits.upper[self._n :], np.isin(np.arange(self._n), robot.tracked)
        self.file = None if rig.setup.reference is None else self._read()
        if self.file is None and (name := self._overloaded(np.array([robot.home] * 2), 0.8)):
            problem = f"holding it takes over 80% of the effort limit of `{name}`. Choose another, or check that limit."
            raise rig.setup.error("task.home", problem)
        self.start, self.passes = (self.file.states[0], 1) if self.file else (robot.home, self.passes)
        self.summary = f"a reference of {self.file.duration:.2f} s" if self.file else "random moves"

    def draw(self, rng: np.random.Generator, weights: Array | None = None) -> Reference:
        return self.file or Reference(self._random(rng), self._rig.dt)

    def episode(
        self, rng: np.random.Generator, rest: Array, start: float, probing: bool, weights: Array | None = None
    ) -> Reference:
        states, n = self.draw(rng).states, self._n
        if probing:
            states = states if self.file else states[0] + CAUTIOUS_SIZE * (states - states[0])
            states = states + self._wiggle(states, rng) * np.tile(self._moved, 2)
        # Continuous joints take the short way.
        offset = self._rig.dynamics.difference(rest, states[0])[0][:n] * self._moved
        if np.abs(offset).max() > 0.02 * self._rig.config.control.tube:
            states = np.vstack([self._join(np.r_[states[0, :n] + offset, rest[n:]], states[0])[:-1], states])
        return Reference(states, self._rig.dt, start)

    def _wiggle(self, states: Array, rng: np.random.Generator) -> Array:
        """Return a small, quick motion to add to `states`, within the room that they leave.

        In slow motion alone, inertia and delay can be mistaken for springs and damping, and a
        model that is wrong in those two is unstable under stiff feedback.
        """
        n, dt, envelope = self._n, self._rig.dt, self._envelope
        times = dt * np.arange(len(states))[:, None]
        rates = 2 * np.pi * (rng.permutation(np.linspace(*WIGGLE_HZ, 2 * n))).reshape(2, 1, n)
        fade = np.sin(np.pi / 2 * np.clip(np.minimum(times - REST, times[-1] - dt - times) / 0.4, 0, 1)) ** 2
        pose = fade * (np.sin(rates * times) / rates**2).sum(axis=0) * WIGGLE * self._robot.limits.acceleration
        wiggle = np.hstack([pose, np.gradient(pose, dt, axis=0)])
        room = np.maximum(np.where(wiggle > 0, envelope.upper - states, states - envelope.lower), 0)
        room = np.minimum(room / 2, np.r_[np.full(n, 0.02), 0.15 * self._speed])
        share = np.where(np.abs(wiggle) > room, room / np.maximum(np.abs(wiggle), 1e-12), 1).min(axis=0)
        return wiggle * np.tile(np.minimum(share[:n], share[n:]), 2)

    def _sample(self, curve: BPoly | CubicSpline, duration: float) -> Array:
        times = np.minimum(self._rig.dt * np.arange(math.ceil(duration / self._rig.dt - 1e-6) + 1), duration)
        return np.hstack([curve(times), curve.derivative()(times)])

    def _join(self, a: Array, b: Array) -> Array:
        """Return a minimum-jerk move between two states at rest, at a third of the limits."""
        n, dt = self._n, self._rig.dt
        distance = np.abs(b[:n] - a[:n])
        by_speed = 1.875 * distance / np.minimum(self._speed / 3, SPEED / 2)
        by_acceleration = np.sqrt(5.78 * distance / (self._robot.limits.acceleration / 3))
        duration = dt * math.ceil(max(by_speed.max(), by_acceleration.max(), REST) / dt)
        ends = [[state[:n], np.zeros(n), np.zeros(n)] for state in (a, b)]
        return self._sample(BPoly.from_derivatives([0, duration], ends), duration)

    def _overloaded(self, states: Array, share: float) -> str:
        """Return a joint whose effort, by the URDF, exceeds this share of its limit."""
        rig, robot = self._rig, self._robot
        if robot.objective:  # What the others do is for the governor to find, and the effort with it.
            return ""
        arguments = states[:-1], states[:-1], states[1:], rig.calm, rig.timing, robot.parameters.nominal
        load = np.abs(Tracking(*rig.dynamics.feedforward(*arguments)).feedforward).max(axis=0) / robot.limits.input
        return robot.inputs[load.argmax()] if load.max() > share else ""

    def _random(self, rng: np.random.Generator) -> Array:
        n, dt, home = self._n, self._rig.dt, self._robot.home
        duration = self._rig.config.task.duration - REST
        times = np.linspace(0, duration, max(round(duration / WAYPOINT_PERIOD), 2) + 1)
        above = np.clip(0.8 * (self._envelope.upper - home)[:n], 0, REACH)
        below = np.clip(0.8 * (home - self._envelope.lower)[:n], 0, REACH)
        waypoints = rng.uniform(-below, above, (len(times), n)) * self._moved
        waypoints[[0, -1]] = 0
        still = [(1, np.zeros(n)), (2, np.zeros(n))]
        move = self._sample(make_interp_spline(times, waypoints, k=5, bc_type=(still, still)), duration)
        move[-1] = 0
        usage = [
            move[:, :n].max(axis=0) / np.maximum(above, 1e-9),
            -move[:, :n].min(axis=0) / np.maximum(below, 1e-9),
            np.abs(move[:, n:]).max(axis=0) / np.minimum(0.6 * self._speed, SPEED),
            np.abs(np.diff(move[:, n:], axis=0)).max(axis=0) / dt / (0.5 * self._robot.limits.acceleration),
        ]
        move /= np.tile(np.maximum(np.max(usage, axis=0), 1), 2)
        while self._overloaded(home + move, 0.8):
            move *= 0.8
        return home + np.vstack([np.zeros((round(REST / dt), 2 * n)), move])

    def _read(self) -> Reference:
        rig, robot, n, name = self._rig, self._robot, self._n, self._rig.setup.reference_name
        curve = read_motion(rig.setup, robot.deviations, robot.wraps[robot.tracked])
        moved = self._sample(curve, curve.x[-1])
        states = np.tile(robot.home, (len(moved), 1))
        states[:, [*robot.tracked, *(n + i for i in robot.tracked)]] = moved
        # A file that starts or ends in motion gets a run-up and a run-out.
        mirror = np.repeat([1, -1], n)
        run_up = robot.decelerating(states[0] * mirror, rig.dt)[:0:-1] * mirror
        states = np.vstack([run_up, states, robot.decelerating(states[-1], rig.dt)[1:]])

        limits = robot.limits
        for row, column in np.argwhere((states < limits.lower) | (states > limits.upper))[:1]:
            what, joint = "speed" if column >= n else "position", robot.coordinates[column % n]
            found = f"the {what} of `{joint}` is {states[row, column]:.4g} at {(row - len(run_up)) * rig.dt:.2f} s"
            allowed = f"[{limits.lower[column]:g}, {limits.upper[column]:g}]"
            raise InputError(f"{name}: {found}, outside {allowed}. Shrink or slow the move; angles are in radians.")
        given = rig.setup.per_joint("limits.acceleration", robot.coordinates)
        peaks = np.abs(np.diff(states[:, n:], axis=0)).max(axis=0) / rig.dt
        for joint, peak, limit in zip(robot.coordinates, peaks, given, strict=True):
            if limit and peak > 1.001 * limit:
                raise InputError(
                    f"{name}: `{joint}` accelerates at {peak:.4g}, over its limit of {limit:g}. Slow the move."
                )
        if joint := self._overloaded(states, 1.0):
            raise InputError(f"{name}: `{joint}` needs more than its effort limit. Slow or smooth the move.")
        return Reference(states, rig.dt)
