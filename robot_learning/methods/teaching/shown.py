"""The one data set of teaching: stretches of decisions, from lessons and from logs alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array
from robot_learning.control.course import Course, decision_steps, observe
from robot_learning.control.features import mirror_order
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller

MOVING, SMOOTHING = 0.03, 0.04
"""A robot moves above this share of its greatest motion, when that is smoothed over this time [s]."""
PAUSE, AFTERWARDS, SHORTEST = 0.5, 1.5, 0.3
"""A rest of the first length ends a move, which keeps up to the second of it; the last is the briefest move [s]."""


class Shown(NamedTuple):
    """Consecutive decisions. A label is NaN where nobody said what to do."""

    observations: Array
    labels: Array
    corrected: np.ndarray
    """Which labels are of a person who took over from the taught policy."""


def moves(rig: Rig, episode: Episode) -> Iterator[slice]:
    """Yield the steps of each move of a demonstration, from its onset until a while after it has ended.

    A reach that is cut off in motion shows no goal, and is left out.
    """
    motions = gaussian_filter1d(rig.pilot.motion(episode.streams["state"]), SMOOTHING / rig.dt, axis=0, mode="nearest")
    moving = np.flatnonzero((np.abs(motions) > MOVING * rig.pilot.most).any(axis=1))
    stretches = np.split(moving, np.flatnonzero(np.diff(moving) * rig.dt > PAUSE) + 1) if len(moving) else []
    for own, following in zip(stretches, [own[0] for own in stretches[1:]] + [len(motions)], strict=False):
        goal_unknown = rig.setup.urdf and rig.setup.reference is None and own[-1] == len(motions) - 1
        if len(own) * rig.dt >= SHORTEST and not goal_unknown:
            yield slice(own[0], min(own[-1] + round(AFTERWARDS / rig.dt), following))


def _recorded(episode: Episode) -> Shown:
    streams = episode.streams
    rows = np.isfinite(streams["observation"]).all(axis=1)
    corrected = (streams["controller"] == Controller.PERSON) & (streams["controller"] == Controller.TAUGHT).any()
    return Shown(streams["observation"][rows], streams["label"][rows], corrected[rows])


class Hindsight(NamedTuple):
    """A demonstration as its states alone tell it: the course that it was along, and where it began."""

    shown: Shown
    course: Course
    start: Array


def in_hindsight(rig: Rig, task: Task, weights: Array, episode: Episode) -> Iterator[Hindsight]:
    """Yield each move, or each lap of one. A log has no sticks, so its labels are the motions that followed."""
    every, states = decision_steps(rig), episode.streams["state"]
    for move in moves(rig, episode):
        steps = np.arange(move.start, move.stop, every)
        later = rig.pilot.aiming(
            states[steps], states.take(steps + round(rig.pilot.lead / rig.dt), axis=0, mode="clip")
        )
        labels = later if episode.source else episode.streams["motion"][steps]
        while len(steps) * every * rig.dt >= SHORTEST:
            course, rows = task.course_of(states[steps], weights), [np.zeros(1, int)]
            while len(rows) < len(steps) and (rows[-1][0] < course.last or len(course.states) == 1):
                rows.append(course.nearest(states[steps[len(rows)]][None], rows[-1], every))
            count, own = len(rows), states[steps[: len(rows)]]
            seen = observe(rig, course, own, np.ravel(rows))
            yield Hindsight(Shown(seen, labels[:count], np.zeros(count, bool)), course, own[0])
            steps, labels = steps[count:], labels[count:]


def shown(rig: Rig, task: Task, weights: Array, episode: Episode) -> list[Shown]:
    """Return what a lesson or a log shows. Where a person led, the goal is where they went."""
    led = episode.source or not np.isin(episode.streams["controller"], (Controller.TEACHER, Controller.TAUGHT)).any()
    if led and not rig.config.teaching.sensors:
        return [one.shown for one in in_hindsight(rig, task, weights, episode)]
    section, recorded = rig.config.teaching, [one for one in [_recorded(episode)] if len(one.labels)]
    if task.symmetric and section.teacher == "expert" and section.sights == section.sensors and not episode.takeovers:
        # A lap turns mostly one way. The expert has no side, so its mirror image teaches the other.
        return recorded + [Shown(o[:, mirror_order(rig)], labels * [1, -1], own) for o, labels, own in recorded]
    return recorded
