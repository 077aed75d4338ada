"""The joint-space motions that a robot is asked to make: a user's file, or random smooth moves."""

import numpy as np
from scipy.interpolate import make_interp_spline

from robot_learning.arrays import Array
from robot_learning.control.course import Course, reach
from robot_learning.control.envelope import Envelope
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task, onward
from robot_learning.errors import InputError
from robot_learning.records.reference import Reference, Waypoints
from robot_learning.robots.jointed import Jointed
from robot_learning.tasks.moves import Moves

REST = 0.2
"""A random move begins with this long at rest [s], in which the observer finds the load."""
WAYPOINT_PERIOD, REACH, SPEED = 0.8, 1.0, 1.5
"""Random moves: time between waypoints [s], and the most distance from home [rad] and speed [rad/s]."""
CAUTIOUS_SIZE = 0.7
"""Random moves are this much smaller until a model is learned."""
TRIES = 6
"""Of a random move that meets an obstacle."""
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
        self._moves = Moves(rig)
        self.file = None if rig.setup.reference is None else Reference(self._moves.read(), rig.dt)
        if self.file is None and (name := self._moves.overloaded(np.array([robot.home] * 2), 0.8)):
            problem = f"holding it takes over 80% of the effort limit of `{name}`. Choose another, or check that limit."
            raise rig.setup.error("task.home", problem)
        self.start, self.passes = (self.file.states[0], 1) if self.file else (robot.home, self.passes)
        self.refusal(self.start)  # Compiles.
        self.summary = f"a reference of {self.file.duration:.2f} s" if self.file else "random moves"

    def draw(self, rng: np.random.Generator, weights: Array | None = None) -> Reference:
        return self.file or Reference(self._random(rng), self._rig.dt)

    def episode(self, rng: np.random.Generator, rest: Array, probing: bool, weights: Array, pace: float) -> Array:
        if self.file:
            states = self.file.states if pace == 1 else self._moves.slowed(self.file.states, pace)
        else:
            states = self._random(rng, min(pace, CAUTIOUS_SIZE if probing else 1.0))
        if probing:
            states = states + self._wiggle(states, rng) * np.tile(self._moved, 2)
        return np.vstack([self._moves.join(rest, states[0], self.style)[:-1], states])

    def following(self, given: Waypoints, origin: Array, weights: Array) -> Array:
        return self._moves.following(given, origin, self.style)

    def rejoin(self, origin: Array, ahead: Array, within: int, weights: Array) -> Array:
        """A person goes by the tool, so the joints count only where that does not move."""
        rig = self._rig
        apart = rig.places(ahead[:within])[0] - rig.places(origin)[0], 0.03 * rig.tracked_errors(ahead[:within], origin)
        states = self._moves.resumed(ahead[onward(np.linalg.norm(np.hstack(apart), axis=1)) :])
        if problem := self._blocked(join := self._moves.join(origin, states[0], self.style)):
            raise InputError(problem)
        return np.vstack([join[:-1], states])

    def bent(self, states: Array, offsets: Array, weights: Array) -> Array:
        return self._moves.bent(states, offsets)

    def course(self, rng: np.random.Generator, rest: Array, weights: Array) -> Course:
        """Without a file, a lesson is to reach a pose: the furthest of a random move to which the way is clear."""
        if self.file:
            return super().course(rng, rest, weights)
        poses = self._random(rng)[:: round(WAYPOINT_PERIOD / 2 / self._rig.dt)] * np.repeat([1, 0], self._n)
        goals = sorted(poses, key=lambda pose: -np.linalg.norm(pose - rest))
        goal = next((pose for pose in goals if not self._blocked(self._moves.join(rest, pose))), rest)
        return reach(self._rig, goal)

    def course_of(self, states: Array, weights: Array) -> Course:
        if self.file:
            return super().course_of(states, weights)
        return reach(self._rig, states[-1] * np.repeat([1, 0], self._n))

    def refusal(self, state: Array) -> str:
        problem = self._blocked(self._moves.join(state, self.start, self.style))
        remedy = f"move the robot nearer to {self.start[: self._n].round(2).tolist()}"
        return problem and f"on the way to the task's start, {problem}; {remedy}"

    def _blocked(self, states: Array) -> str:
        return self._robot.clearance.blocked(states) if self._robot.clearance else ""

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

    def _random(self, rng: np.random.Generator, size: float = 1.0) -> Array:
        """Return the first of several moves that is clear of obstacles, or the one that needs the least shrinking."""
        home, best, largest = self._robot.home, np.zeros(0), 0.0
        for _ in range(TRIES):
            move, share = size * self._wander(rng), 1.0
            while share > max(largest, 1e-3) and self._blocked(home + share * move):
                share *= 0.8
            if share > largest:
                best, largest = share * move, share
            if largest > 0.7:
                break
        return home + best

    def _wander(self, rng: np.random.Generator) -> Array:
        """Return a smooth move within the limits, less the home."""
        n, dt, home = self._n, self._rig.dt, self._robot.home
        duration = self._rig.config.task.duration - REST
        times = np.linspace(0, duration, max(round(duration / WAYPOINT_PERIOD), 2) + 1)
        above = np.clip(0.8 * (self._envelope.upper - home)[:n], 0, REACH)
        below = np.clip(0.8 * (home - self._envelope.lower)[:n], 0, REACH)
        waypoints = rng.uniform(-below, above, (len(times), n)) * self._moved
        waypoints[[0, -1]] = 0
        still = [(1, np.zeros(n)), (2, np.zeros(n))]
        move = self._moves.sample(make_interp_spline(times, waypoints, k=5, bc_type=(still, still)), duration)
        move[-1] = 0
        usage = [
            move[:, :n].max(axis=0) / np.maximum(above, 1e-9),
            -move[:, :n].min(axis=0) / np.maximum(below, 1e-9),
            np.abs(move[:, n:]).max(axis=0) / np.minimum(0.6 * self._speed, SPEED),
            np.abs(np.diff(move[:, n:], axis=0)).max(axis=0) / dt / (0.5 * self._robot.limits.acceleration),
        ]
        move /= np.tile(np.maximum(np.max(usage, axis=0), 1), 2)
        while self._moves.overloaded(home + move, 0.8):
            move *= 0.8
        return np.vstack([np.zeros((round(REST / dt), 2 * n)), move])
