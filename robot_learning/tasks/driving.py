"""A car's tasks: follow the centre line at one speed, or race on a line of its own. Both are paced by its grip."""

import copy

import numpy as np
from scipy.interpolate import BPoly
from scipy.spatial import KDTree

from robot_learning.arrays import Array, smooth_step, travelled
from robot_learning.control.course import Course
from robot_learning.control.rig import Rig
from robot_learning.control.task import LESSON_PACE, Task
from robot_learning.errors import InputError
from robot_learning.records.reference import Reference, Waypoints
from robot_learning.robots.car import Car
from robot_learning.robots.mechanism import GRAVITY
from robot_learning.tasks.files import LONGEST_REFERENCE, check_waypoints
from robot_learning.tasks.pacing import Pacing
from robot_learning.tasks.track import (
    SPACING,
    Line,
    Route,
    Track,
    generate_track,
    racing_line,
    read_track,
)

HALF_WIDTH = 0.155
"""Of the car's body [m]."""
PROBING_GRIP, PROBING_SPEED = 0.3, 3.0
"""Until the friction is measured, the car uses this many g, and at most this speed [m/s]."""
STOPS, STOP_DECELERATION, STOP_SPEED = 3, 8.0, 0.35
"""The first lap's hard stops, which measure the friction: how many, as planned [m/s²], to what share of the speed."""
WIDENINGS, TYPICAL_GRIP = (-1.0, 0.0, 0.5), 0.7
"""Racing lines from a short one to a round one are tried, and the quickest at this many g is kept."""
NEAR, LARGEST_TURN = 0.5, 0.6
"""How far from a user's path the car may stand [m], and how far turned from any line [rad]."""
EDGE, RUN_UP = 0.1, 15.0
"""What a bend leaves to the track's edge [m]; and a flying lap's run-up [m]."""
LEAD = 2.0
"""A lap is assessed from this far into its course [s], when the car has gathered speed."""


class DrivingTask(Task):
    """A pass is whole laps from a standstill to a standstill. On generated tracks, evaluation has others."""

    rejoins_moving = steady = True

    def __init__(self, rig: Rig) -> None:
        robot = rig.robot
        assert isinstance(robot, Car)
        self._rig, self._robot, setup, task = rig, robot, rig.setup, rig.config.task
        if task.kind not in ("line", "race"):
            raise setup.error("task.kind", "a car's is `line` or `race`.")
        self._racing, self._given = task.kind == "race", setup.reference is not None
        own, self.pacing = np.random.default_rng(task.track), Pacing(robot, rig.dt, self._racing)
        self._lay(generate_track(own) if setup.reference is None else read_track(setup.reference_name, setup.reference))
        self.passes = 1 if self._given or self._racing else self.passes
        self.summary = f"{'a race on' if self._racing else 'the centre line of'} a track of {self.track.length:.0f} m"

    def _lay(self, track: Track) -> None:
        self.track, self.line = track, self.line_on(track)
        self._check()
        self.scenery = tuple(np.vstack([edge, edge[:1]]) for edge in track.edges)
        self.start = self._probing_lap(0.0)[0]
        self.symmetric = not self._racing and bool(np.abs(np.diff(track.widths)).max() < EDGE)

    def line_on(self, track: Track) -> Track:
        """Return the line to drive. A racing line keeps the car's body and its whole tube on the track."""
        if not self._racing:
            return track
        lines = [racing_line(track, HALF_WIDTH + self._rig.config.control.tube, widening) for widening in WIDENINGS]
        return min(lines, key=lambda line: len(self.laps(line, TYPICAL_GRIP, 2.0)))

    def _check(self) -> None:
        setup, line, task = self._rig.setup, self.line, self._rig.config.task
        name = setup.reference_name if self._given else f"{setup.path}: the track"
        if self._robot.drive_for(0.0, task.speed) > 0.85 * self._robot.limits.input[0]:
            raise setup.error("task.speed", "is over 85% of the greatest speed that may be commanded. Lower it.")
        self.pacing.check_bends(line, name, "Smooth it, or use `task.kind: race`.")
        narrowest = self.track.widths.min(axis=1).argmin()
        if (room := self.track.widths[narrowest].min() - HALF_WIDTH) < self._rig.config.control.tube:
            found = f"leaves the car {room:.2f} m near {self.track.points[narrowest].round(1).tolist()}"
            raise InputError(f"{name}: {found}, which is less than `control.tube`. Lower that, or widen the track.")
        if task.laps * line.length / min(task.speed, PROBING_SPEED) > LONGEST_REFERENCE:
            raise setup.error("task.laps", f"would take over {LONGEST_REFERENCE:g} s. Drive fewer, or a shorter track.")

    def laps(self, line: Line, grip: float, laps: float | None = None, first: float = 0.0) -> Array:
        """Return the states of laps that use this many g, from the distance `first` along the line."""
        task = self._rig.config.task
        steady = np.sqrt(grip * GRAVITY / max(np.abs(line.curvatures).max(), 1e-9))
        speed = task.speed if self._racing else min(task.speed, steady)
        return self.pacing.states(line, *self.pacing.profile(line, first, laps or task.laps, grip, speed), 0.1)

    def _grip(self, weights: Array | None) -> float:
        """A friction that is only the given one has not been measured, and is not trusted."""
        share, layout = self._rig.config.task.grip, self._robot.parameters
        given, friction = (
            layout.named(own)["friction"][0] for own in (layout.nominal, layout.nominal if weights is None else weights)
        )
        return float(max(share * friction * (friction != given), min(share, PROBING_GRIP)))

    def _probing_lap(self, first: float) -> Array:
        """Return a slow lap with a stop at the fastest place in each part of it, which is the straightest."""
        task = self._rig.config.task
        grip, speed = min(PROBING_GRIP, task.grip), min(PROBING_SPEED, task.speed)
        distances, speeds = self.pacing.profile(self.line, first, 1.0, grip, speed)
        bends = np.abs(np.interp(distances + 0.3, self.line.distances, self.line.curvatures, period=self.line.length))
        for part in np.array_split(np.arange(len(speeds)), STOPS):
            at = part[np.argmax(speeds[part] - bends[part] - 10 * (np.arange(len(part)) < len(part) / 4))]
            slowest = STOP_SPEED * speeds[at]
            beyond = distances - distances[at] - (speeds[at] ** 2 - slowest**2) / (2 * STOP_DECELERATION)
            rates = np.where(beyond < 0, -2 * STOP_DECELERATION, grip * GRAVITY)
            speeds = np.minimum(speeds, np.sqrt(slowest**2 + rates * beyond))
        return self.pacing.states(self.line, distances, speeds, 0.03)

    def probes(self, states: Array) -> Array:
        """In each stop the brakes get all there is, so that the tyres set the deceleration."""
        decelerations = -np.gradient(np.hypot(states[:, 3], states[:, 4]), self._rig.dt)
        return np.outer((decelerations > STOP_DECELERATION / 2) * self._robot.locking(states), [1, 0])

    def draw(self, rng: np.random.Generator, weights: Array | None = None) -> Reference:
        return Reference(self.laps(self.line, self._grip(weights)), self._rig.dt)

    def unseen(self, rng: np.random.Generator, learned: Array, true: Array) -> Reference:
        """A race is at the pace that was learned. A line is at its share of the true grip, whoever drives."""
        if self._racing:
            return self.draw(rng, learned)
        return Reference(self.laps(self.line if self._given else generate_track(rng), self._grip(true)), self._rig.dt)

    def practice(self, rng: np.random.Generator, weights: Array) -> Reference:
        line = self.line if self.line.length < 100 and rng.random() < 0.3 else generate_track(rng)
        return Reference(self.laps(line, self._grip(weights) * rng.uniform(0.6, 1.1), 1.0), self._rig.dt)

    def episode(self, rng: np.random.Generator, rest: Array, probing: bool, weights: Array, pace: float) -> Array:
        """It begins at the nearest place on the line, and eases onto the line over the first metres."""
        line, nearest = self.line, self._nearest(rest)
        first = line.distances[nearest] + (rest[:2] - line.points[nearest]) @ (line.normals[nearest, ::-1] * [1, -1])
        grip = max(pace * self._grip(weights), self._grip(None))
        states = self._probing_lap(first) if probing else self.laps(line, grip, first=first)
        return self._eased(states, rest)

    def _nearest(self, state: Array) -> int:
        facing = self.line.normals @ [-np.sin(state[2]), np.cos(state[2])] > 0
        return int(np.argmin(np.linalg.norm(self.line.points - state[:2], axis=1) + ~facing))

    def refusal(self, state: Array) -> str:
        line, nearest = self.line, self._nearest(state)
        off = np.linalg.norm(line.points[nearest] - state[:2]) > line.widths[nearest].max()
        if off or line.normals[nearest] @ [-np.sin(state[2]), np.cos(state[2])] < np.cos(LARGEST_TURN):
            return f"the car must stand on the track, facing along it, as near {line.points[nearest].round(1).tolist()}"
        return ""

    def _eased(self, states: Array, rest: Array) -> Array:
        offset, dt = rest[:2] - states[0, :2], self._rig.dt
        covered = dt * np.cumsum(np.hypot(states[:, 3], states[:, 4]))
        eased = np.outer(1 - smooth_step(covered / (2 + 6 * np.linalg.norm(offset))), offset)
        states[:, :2] += eased
        states[:, 3:5] += np.gradient(eased, dt, axis=0)
        return states

    def rejoin(self, origin: Array, ahead: Array, within: int, weights: Array) -> Array:
        """The car goes on as it is heading, and eases onto the line over a few metres."""
        nearest = np.linalg.norm(ahead[:within, :2] - origin[:2], axis=1).argmin()
        points, speeds = self.pacing.evenly(ahead[nearest:])
        if not len(points):
            return ahead[:0]
        (speed, _), normal = self._rig.pilot.motion(origin[None])[0], (points[1] - points[0]) @ [[0, 1], [-1, 0]]
        course = origin[2] + self._robot.slip(origin[5] * speed / (speed**2 + 0.1))
        turn = (course - np.arctan2(-normal[0], normal[1]) + np.pi) % (2 * np.pi) - np.pi
        offset = origin[:2] - points[0]
        if speed < 0 or abs(turn) > LARGEST_TURN or np.linalg.norm(offset) > self.track.widths.max():
            raise InputError("the car is off its track, or turned from it")
        length = min(1.5 + 0.5 * speed + 3 * np.linalg.norm(offset), SPACING * (len(points) - 1))
        slope = np.array([np.cos(course), np.sin(course)]) - (points[1] - points[0]) / np.linalg.norm(normal)
        easing = BPoly.from_derivatives([0, length], [[offset, slope, 0 * offset], [0 * offset] * 3])
        points += easing(np.minimum(SPACING * np.arange(len(points)), length))
        return self.pacing.redriven(points, speeds, speed, self._grip(weights))

    def bent(self, states: Array, offsets: Array, weights: Array) -> Array:
        """The car's body stays on the track, whatever it was shown."""
        track, offsets = self.track, offsets[:, :2]
        nearest = KDTree(track.points).query(states[:, :2])[1]
        left, more = (
            ((own * track.normals[nearest]).sum(axis=1)) for own in (states[:, :2] - track.points[nearest], offsets)
        )
        room = np.where(more > 0, track.widths[nearest, 1] - left, track.widths[nearest, 0] + left) - HALF_WIDTH - EDGE
        share = min(float((np.maximum(room, 0) / (np.abs(more) + 1e-9))[np.abs(more) > 0.01].min(initial=1)), 1)
        return self.pacing.redriven(*self.pacing.evenly(states, share * offsets), 0.0, self._grip(weights))

    def course(self, rng: np.random.Generator, rest: Array, weights: Array) -> Course:
        """The laps are flying ones, since a policy that sees only its surroundings cannot know where they end."""
        line, laps, first = self.line, self._rig.config.task.laps, self.line.distances[self._nearest(rest)]
        states = self.laps(line, LESSON_PACE * self._grip(weights), laps + 2 * RUN_UP / line.length, first - RUN_UP)
        covered = travelled(states[:, :2])
        begin, end = np.searchsorted(covered, [RUN_UP, RUN_UP + laps * line.length]).tolist()
        return Course(self._rig, states[begin:], end - begin)

    def judged(self, course: Course) -> range:
        return range(lead := round(LEAD / self._rig.dt), lead + course.last)

    def elsewhere(self, rng: np.random.Generator) -> Task:
        config = self._rig.config
        if self._given or "place" in config.teaching.sights or config.constraints.zone:  # Places are of this track.
            return self
        other = copy.copy(self)
        other._lay(generate_track(rng))
        return other

    def following(self, given: Waypoints, origin: Array, weights: Array) -> Array:
        """The car brakes, then drives forwards from the nearest place on the path, as fast as it would a track."""
        check_waypoints(given._replace(poses=given.poses[:, :2]), timed=False)
        stop = self._robot.braking(origin, self._rig.dt)
        rest, route = stop[-1], Route.ahead_of(given.poses[:, :2], stop[-1, :2])
        heading = route.curve(0, 1) @ [np.cos(rest[2]), np.sin(rest[2])]
        if np.linalg.norm(route.points[0] - rest[:2]) > NEAR or heading < np.cos(LARGEST_TURN):
            raise InputError(f"the path must pass within {NEAR:g} m of where the car stops, in the way that it faces")
        self.pacing.check_bends(route, "the path", "Smooth it.")
        if route.length / min(self._rig.config.task.speed, PROBING_SPEED) > LONGEST_REFERENCE:
            raise InputError(f"the path would take over {LONGEST_REFERENCE:g} s")
        return np.vstack([stop[:-1], self._eased(self.laps(route, self._grip(weights), 1.0), rest)])
