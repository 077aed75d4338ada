"""A run's episodes and logs as decisions along the task's course, whoever made them and whatever for.

The action is the motion that the pilot would have needed to move the robot as it moved. So the commands may have
been raw ones, or another controller's.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.course import LOOKS, Course, costs, decision_steps
from robot_learning.control.measures import SMOOTHING, smooth, step_measures
from robot_learning.control.rig import Rig
from robot_learning.control.road import BENDS
from robot_learning.control.task import Task
from robot_learning.learning.regression import breaks
from robot_learning.records.episode import Episode
from robot_learning.records.version import Version
from robot_learning.robots.pilots import PointPilot
from robot_learning.runs.run import Run

LONGEST, SHORTEST, SKIP = 1800.0, 0.5, 1.0
"""Of the latest motion the first is used; the second is the briefest stretch; away from the course, that is looked
for again after the third [s]."""
ROLLING, HARDEST = 0.3, 3.0
"""A car's steering shows only above this speed [m/s]; no decision is beyond this many times the greatest motion."""
Driver = Callable[[Course, Array, np.ndarray], Array]
"""From a course, consecutive decisions' states and their rows on it, to motions."""


@dataclass(frozen=True)
class Stretch:
    """Consecutive decisions on one course. The last has no action, and is only where the one before it led."""

    course: Course
    states: Array
    rows: np.ndarray
    scenery: Array
    situations: Array
    actions: Array
    measures: dict[str, Array]

    def framed(self, motions: Array) -> Array:
        """Return motions along the course's axes, in place of the robot's."""
        pilot, count = self.course.pilot, len(motions)
        motions = motions.clip(-HARDEST * pilot.most, HARDEST * pilot.most)
        if not isinstance(pilot, PointPilot):
            return motions
        states, rows = self.states[:count], self.rows[:count]
        return pilot.commanding(_beside(self.course, states, rows), pilot.velocities(states, motions))


def filtered(rig: Rig, states: Array) -> Array:
    """Return smooth states. It filters the changes from step to step, which suits a pose on a manifold too."""
    (changes,) = rig.dynamics.difference(states[1:], states[:-1])
    path = np.vstack([0 * changes[:1], np.cumsum(changes, axis=0)])
    return rig.dynamics.retract(states, smooth(rig, path) - path)[0]


def _beside(course: Course, states: Array, rows: np.ndarray) -> Array:
    """Return the course's nearest states, between its rows."""
    rig, nearest = course.rig, course.rows(rows)
    velocities, away = (own[:, rig.robot.tracked] for own in (nearest[:, rig.robot.pose_size :], states - nearest))
    later = (away * velocities).sum(axis=1) / ((velocities**2).sum(axis=1) + 1e-6)
    return rig.dynamics.drift(nearest, later.clip(-rig.dt, rig.dt)[:, None])[0]


def _seen(course: Course, states: Array, rows: np.ndarray, changes: Array) -> tuple[Array, Array]:
    """Return what lies ahead on the course; and the robot's error beside it, its motion and its acceleration."""
    if not isinstance(pilot := course.pilot, PointPilot):
        road = course.road(states, rows)
        return road[:, BENDS.start :], np.c_[road[:, : BENDS.start], pilot.motion(states), changes]
    (here, velocities), (there, _) = pilot.points(states), pilot.points(nearest := _beside(course, states, rows))
    errors = here - there - math.tau * pilot.wraps * np.round((here - there) / math.tau)
    ahead = [pilot.motion(course.rows(rows + round(look / course.rig.dt))) for look in LOOKS[::2]]
    return np.hstack(ahead), np.hstack([pilot.commanding(nearest, own) for own in (errors, velocities, changes)])


def _follow(rig: Rig, course: Course, states: Array) -> np.ndarray:
    """Return the rows of consecutive decisions, for as long as they keep near the course and it lasts."""
    rows, every = [np.zeros(1, int)], decision_steps(rig)
    if not rig.pilot.rolls:  # A log may begin anywhere along it.
        away = np.linalg.norm(rig.tracked_errors(course.states, states[0]), axis=1)
        away += rig.pilot.lead * np.linalg.norm(rig.pilot.motion(course.states) - rig.pilot.motion(states[:1]), axis=1)
        rows[0] += np.argmax(away < away.min() + rig.config.control.tube)
    while len(rows) < len(states) and rows[-1][0] < course.last:
        rows.append(course.nearest(states[len(rows)][None], rows[-1], every))
    off = np.abs(rig.tracked_errors(states[: len(rows)], course.rows(found := np.concatenate(rows)))).max(axis=1)
    return found[np.logical_and.accumulate(off < rig.config.control.abort_error)]


def _stretches(rig: Rig, task: Task, version: Version, streams: dict[str, Array]) -> Iterator[Stretch]:
    """Yield those of steps without a break."""
    pilot, every, states = rig.pilot, decision_steps(rig), filtered(rig, streams["state"])
    (rates, motions), period = pilot.hindsight(states, rig.dt), every * rig.dt
    motions = np.mean([np.roll(motions, -k, axis=0) for k in range(every)], axis=0)
    usable = (np.abs(motions) < HARDEST * pilot.most).all(axis=1)
    usable &= pilot.motion(states)[:, 0] > ROLLING if pilot.rolls else True
    each = step_measures(rig, streams["state"], streams["state"], streams["sent"])
    steps = np.arange(edge := round(3 * SMOOTHING / rig.dt), len(states) - edge, every)
    while len(steps := steps[np.logical_or.accumulate(usable[steps])]) * period >= SHORTEST:
        own = steps[np.logical_and.accumulate(usable[steps])]
        course = task.course_of(states[own], rig.model(version).weights)
        rows, judged = _follow(rig, course, states[own]), task.judged(course)
        steps = steps[max(len(rows) - 1, round(SKIP / period)) :]
        kept = np.flatnonzero(pilot.rolls | (rows >= judged.start) & (rows <= judged.stop))
        if len(kept) * period < SHORTEST:
            continue
        own, rows = own[kept], rows[kept]
        along, changes, desired = states[own], rates[own], course.rows(rows[:-1])
        measures = {
            "cost": costs(rig, along[:-1], desired, eased=False),
            "time": np.diff(rows) / (len(judged) * period),
        }
        measures |= {name: values[own[:-1]] for name, values in each.items()}
        measures["error"] = (rig.deviations(along[:-1], desired) ** 2).mean(axis=1)
        yield Stretch(course, along, rows, *_seen(course, along, rows, changes), motions[own[:-1]], measures)


class Experience:
    """Arrays with a row for each decision. A situation ends in the robot's motion and its rate."""

    def __init__(self, rig: Rig, task: Task, version: Version, episodes: Sequence[Episode]) -> None:
        self.period, self.stretches = decision_steps(rig) * rig.dt, list[Stretch]()
        for episode in episodes:
            streams = episode.streams
            if len(stamps := streams["stamp"]) * rig.dt < SHORTEST:
                continue
            cuts = np.flatnonzero(breaks(rig, stamps, streams["state"]) | (np.diff(stamps) <= 0)) + 1
            for rows in np.split(np.arange(len(stamps)), cuts):
                if len(rows) * rig.dt >= SHORTEST:
                    self.stretches += _stretches(rig, task, version, episode.part(rows).streams)
        self.seconds = self.period * sum(len(one.actions) for one in self.stretches)
        if self.stretches:
            self.situations, self.following = self.paired([one.situations for one in self.stretches])
            self.scenery, self.following_scenery = self.paired([one.scenery for one in self.stretches])
            self.actions = np.vstack([one.framed(one.actions) for one in self.stretches])
            names = self.stretches[0].measures
            self.measures = {name: np.concatenate([one.measures[name] for one in self.stretches]) for name in names}

    @staticmethod
    def paired(values: Sequence[Array]) -> tuple[Array, Array]:
        """Return, of values in each stretch's states, those at each decision and those where it led."""
        return np.concatenate([own[:-1] for own in values]), np.concatenate([own[1:] for own in values])

    def answers(self, driver: Driver) -> tuple[Array, Array]:
        """Return what another would have done at each decision, and where that led."""
        return self.paired([one.framed(driver(one.course, one.states, one.rows)) for one in self.stretches])


def latest_episodes(run: Run, last: int) -> list[Episode]:
    """Return the episodes up to number `last` in which the robot moved by its motors, back to `LONGEST`."""
    episodes, excluded, seconds = list[Episode](), run.excluded, 0.0
    for number in range(last, 0, -1):
        if seconds < LONGEST and number not in excluded and not run.header(number).get("demonstration"):
            episodes.insert(0, run.episode(number))
            seconds += episodes[0].seconds
    return episodes
