"""A helicopter's tasks: hover, the nose-in funnel, and a user's path. A path is rows of x, y, z and yaw."""

import numpy as np
from scipy.interpolate import BPoly, CubicSpline, make_interp_spline

from robot_learning.arrays import Array, smooth_step
from robot_learning.control.course import Course
from robot_learning.control.rig import Rig
from robot_learning.control.task import LESSON_PACE, Task, onward, ramped
from robot_learning.errors import InputError
from robot_learning.records.reference import Reference, Waypoints
from robot_learning.robots.helicopter import BRAKING, Helicopter
from robot_learning.robots.mechanism import GRAVITY
from robot_learning.tasks.files import check_waypoints, curve_through, read_motion

RADIUS, PERIOD, RAMP = 5.0, 5.0, 2.5
"""Of the funnel, as published [m], [s]; and the time in which it gets up to speed [s]."""
AT_REST, END = 0.05, 0.5
"""A path that ends slower than this [m/s, or rad/s] needs no run-out; and how much of it is its end [s]."""
JOIN_SPEED, FASTEST_TURN = 1.5, 6.0
"""Of the move to a pass's start [m/s, or rad/s], and the most that a path may turn the body [rad/s]."""


def random_path(rng: np.random.Generator, home: Array, duration: float, dt: float) -> Array:
    """Return a brisk, smooth path from rest at `home`, a position and a yaw, and back."""
    times = np.linspace(0, duration, max(round(duration / 2), 2) + 1)
    waypoints = rng.uniform(-1, 1, (len(times), 4)) * [7, 7, 1.5, 1.5]
    waypoints[[0, -1]] = 0
    still = [(order, np.zeros(4)) for order in (1, 2, 3)]
    curve = make_interp_spline(times, waypoints, k=7, bc_type=(still, still))
    steps = dt * np.arange(round(duration / dt) + 1)
    hardest = np.abs(curve(steps, 2)).max(axis=0)
    return home + curve(steps) * np.minimum([6, 6, 2, 3] / hardest, 1)


def _paced(path: Array, pace: float) -> Array:
    rows = np.linspace(0, len(path) - 1, round(len(path) / pace))
    return path if pace == 1 else CubicSpline(np.arange(len(path)), path)(rows)


class FlightTask(Task):
    """The funnel circles the robot's home and faces it, and each pass takes it up where the last one left off."""

    settling = 3.0

    def __init__(self, rig: Rig) -> None:
        robot = rig.robot
        assert isinstance(robot, Helicopter)
        self._rig, self._robot, task = rig, robot, rig.config.task
        if task.kind not in ("funnel", "hover"):
            raise rig.setup.error("task.kind", "a helicopter's is `funnel` or `hover`; or give `task.reference`.")
        self._file = None
        if rig.setup.reference is not None:
            self._file = self._rounded(read_motion(rig.setup, ["x", "y", "z", "yaw"], np.arange(4) == 3))
        self.steady, self._funnel = self._file is None, self._file is None and task.kind == "funnel"
        states = self._states(self._path(0.0))
        self.start, self.summary = states[0], f"a {task.kind if self._file is None else 'path'}"
        self._check(states, f"{rig.setup.path}: the {task.kind}" if self._file is None else rig.setup.reference_name)

    def _path(self, bearing: float) -> Array:
        dt, task, home = self._rig.dt, self._rig.config.task, self._robot.home
        if not self._funnel:
            hover = np.tile([*home[:3], 0.0], (round(task.duration / dt) + 1, 1))
            return hover if self._file is None else self._file
        times = dt * np.arange(round((task.laps * PERIOD + RAMP) / dt) + 1)
        angles = np.cumsum(smooth_step(np.minimum(times, times[-1] - times) / RAMP))
        angles = bearing + 2 * np.pi * task.laps * angles / angles[-1]
        return np.c_[home[:3] - RADIUS * np.c_[np.cos(angles), np.sin(angles), 0 * angles], angles]

    def _path_from(self, state: Array) -> Array:
        towards = self._robot.home[:2] - state[:2]
        return self._path(float(np.arctan2(towards[1], towards[0])))

    def _states(self, path: Array) -> Array:
        """Return the path's states; the first and the last are exactly at rest."""
        states = self._robot.flight(path[:, :3], path[:, 3], self._rig.dt)
        for end in (0, -1):
            states[end] = self._robot.flight(path[[end, end], :3], path[[end, end], 3], self._rig.dt)[0]
        return states

    def _between(self, first: list[Array], last: list[Array], duration: float) -> Array:
        """Return the smoothest path between two ends, each a pose with its first two derivatives."""
        steps = max(round(duration / self._rig.dt), 1)
        return BPoly.from_derivatives([0, steps * self._rig.dt], [first, last])(self._rig.dt * np.arange(steps + 1))

    def _rounded(self, curve: CubicSpline) -> Array:
        """Return a user's path, with a run-up and a run-out if it starts or ends in motion."""
        dt = self._rig.dt
        if np.abs(curve(curve.x[[0, -1]], 1)).max() < 1e-9:
            return curve(np.arange(0, curve.x[-1] + dt - 1e-6, dt).clip(max=curve.x[-1]))
        times, zero = dt * np.arange(int(curve.x[-1] / dt + 1e-6) + 1), np.zeros(4)
        ends = []
        for time, sign in ((0, -1), (times[-1], 1)):
            # A file's rounding would swamp the slopes at its very last row.
            near = times[np.abs(times - time) <= END] if curve.x[1] < END / 3 else time - sign * np.arange(4) * 1e-3
            _, speed, bend, _ = np.polynomial.polynomial.polyfit(near - time, curve(near), 3)
            moving = [curve(time), sign * speed, 2 * bend]
            fastest = float(np.abs(moving[1]).max())
            duration = min(max(1.5 * fastest / BRAKING, 1.0), 60.0)
            rest = moving[0] + moving[1] * duration / 2 + moving[2] * duration**2 / 12
            ends.append(self._between(moving, [rest, zero, zero], duration)[1 : None if fastest > AT_REST else 1])
        return np.vstack([ends[0][::-1], curve(times), ends[1]])

    def _check(self, states: Array, name: str) -> None:
        limits, dt = self._robot.limits, self._rig.dt
        for row, axis in np.argwhere((states < limits.lower) | (states > limits.upper))[:1]:
            found = f"`{'xyz'[axis]}` is {states[row, axis]:.4g} m after {row * dt:.2f} s"
            allowed = f"[{limits.lower[axis]:g}, {limits.upper[axis]:g}]"
            raise InputError(f"{name}: {found}, outside {allowed}. Move the path, or set `limits.position`; z is up.")
        for broken, problem in (
            (np.gradient(states[:, 9], dt) < -0.8 * GRAVITY, "falls too fast to stay upright"),
            (np.abs(states[:, 10:13]).max(axis=1) > FASTEST_TURN, f"turns the body at over {FASTEST_TURN:g} rad/s"),
            ((np.abs(states[:, 13:]) > 0.85 * limits.input).any(axis=1), "needs over 85% of an input"),
        ):
            if broken.any():
                remedy = "Slow or smooth it; it is in metres, radians and seconds."
                raise InputError(f"{name}: after {broken.argmax() * dt:.2f} s the path {problem}. {remedy}")

    def draw(self, rng: np.random.Generator, weights: Array | None = None) -> Reference:
        return Reference(self._states(self._path(0.0)), self._rig.dt)

    def practice(self, rng: np.random.Generator, weights: Array) -> Reference:
        if rng.random() < 0.5:
            return self.draw(rng)
        path = random_path(rng, np.r_[self._robot.home[:3], 0], 10.0, self._rig.dt)
        return Reference(self._states(path), self._rig.dt)

    def episode(self, rng: np.random.Generator, rest: Array, probing: bool, weights: Array, pace: float) -> Array:
        path = _paced(self._path_from(rest), pace)
        if probing and self._funnel:  # Turning as it goes, the helicopter meets the air from every side.
            laps, progress = self._rig.config.task.laps, (path[:, 3] - path[0, 3]) / np.ptp(path[:, 3])
            path[:, 3] -= 2 * np.pi * np.ceil(laps) * progress
        return self._joined(rest, path)

    def course_of(self, states: Array, weights: Array) -> Course:
        """Nobody was shown the move to its start."""
        own = self._states(_paced(self._path_from(states[0]), LESSON_PACE))
        return Course(self._rig, own, len(own) - 1)

    def judged(self, course: Course) -> range:
        """Of the funnel, that is from a second after it is up to speed until it slows."""
        speeds = np.linalg.norm(course.states[:, 7:10], axis=1)
        cruising = np.flatnonzero(speeds >= 0.999 * np.median(speeds[speeds >= 0.9 * speeds.max()]))
        return range(cruising[0] + round(1 / self._rig.dt), cruising[-1]) if self._funnel else range(course.last)

    def following(self, given: Waypoints, origin: Array, weights: Array) -> Array:
        """Poses whose stamps do not rise are flown at the speed of a move to a start."""
        check_waypoints(given, timed := bool(np.ptp(given.times)))
        stop, poses = self._robot.braking(origin, self._rig.dt), np.c_[given.poses[:, :3], np.unwrap(given.poses[:, 3])]
        times = given.times - given.times[0]
        if not timed:
            lengths = np.r_[0, np.cumsum(np.linalg.norm(np.diff(poses, axis=0), axis=1) + 1e-3)]
            ramp = np.minimum(lengths, lengths[-1] - lengths).clip(max=2.0)  # It speeds up, and slows, over this far.
            times = np.r_[0, np.cumsum(np.diff(lengths) / (JOIN_SPEED * np.sqrt((ramp[1:] + ramp[:-1] + 0.2) / 4.2)))]
            check_waypoints(given._replace(times=times))
        still = len(poses) == 1
        path = poses[[0, 0]] if still else self._rounded(curve_through(times, poses, np.arange(4) == 3))
        states = np.vstack([stop[:-1], self._joined(stop[-1], path)])
        self._check(states, "the path")
        return states

    def _path_of(self, states: Array) -> Array:
        return np.c_[states[:, :3], np.unwrap(self._robot.yaw(states))]

    def rejoin(self, origin: Array, ahead: Array, within: int, weights: Array) -> Array:
        first = onward(np.linalg.norm(ahead[:within, :3] - origin[:3], axis=1))
        path = self._path_of(np.vstack([ahead[first:], ahead[-1:]]))
        ramp = max(1.5 * np.linalg.norm(ahead[:within, 7:10], axis=1).max() / BRAKING, 1.0)
        return self._joined(origin, CubicSpline(np.arange(len(path)), path)(ramped(len(path), ramp / self._rig.dt)))

    def bent(self, states: Array, offsets: Array, weights: Array) -> Array:
        """It is slowed until it accelerates little more than it did, or than in a stop."""
        path = self._path_of(states) + np.c_[offsets, np.zeros(len(states))]
        before, after = (np.linalg.norm(np.diff(own[:, :3], 2, axis=0), axis=1).max() for own in (states, path))
        bent = self._states(_paced(path, min(np.sqrt(1.1 * max(before, BRAKING * self._rig.dt**2) / after), 1)))
        self._check(bent, "the bent path")
        return bent

    def _joined(self, rest: Array, path: Array) -> Array:
        """Return the states of a path, after a gentle move to its start."""
        here, zero = np.r_[rest[:3], self._robot.yaw(rest)], np.zeros(4)
        path = path + np.r_[0, 0, 0, 2 * np.pi * np.round((here[3] - path[0, 3]) / (2 * np.pi))]
        if (distance := np.abs(path[0] - here).max()) > 0.1 * self._rig.config.control.tube:
            join = self._between([here, zero, zero], [path[0], zero, zero], 1.5 + 1.875 * distance / JOIN_SPEED)
            path = np.vstack([join[:-1], path])
        return self._states(path)
