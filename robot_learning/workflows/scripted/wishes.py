"""What the scripted operator wants: the robot out of a ball that lies on the task's way, and a style of its own."""

from typing import NamedTuple

import numpy as np

from robot_learning.arrays import Array, travelled
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.records.seeds import Stream, generator
from robot_learning.robots.car import Car

BERTH, AIM = 1.8, 10
"""It passes the ball at this many radii; and a way's points are this many to the distance that it steers for."""


class Habits(NamedTuple):
    radius: float
    foresight: float
    """How far ahead it guesses [s]."""
    swerve: float
    """The length over which it leaves the way [m]."""
    aim: float
    """How far ahead it steers for [m]."""


HABITS = {
    "arm": Habits(0.06, 0.7, 0.12, 0.06),
    "car": Habits(0.25, 1.0, 1.3, 1.3),
    "helicopter": Habits(0.8, 1.3, 3.0, 2.0),
}


class Wishes(NamedTuple):
    """One seed's."""

    centre: Array
    radius: float
    style: Array
    """The weights by which it moves an arm from rest to rest."""

    def intrusion(self, places: Array) -> float:
        """Return how deep the places go into the ball, as a share of its radius."""
        return max(1 - float(np.linalg.norm(places - self.centre, axis=1).min()) / self.radius, 0.0)


def draw_wishes(rig: Rig, task: Task, seed: int) -> Wishes:
    """The ball is in the middle half of a pass, on the way but not centred on it, and far from the pass's ends."""
    rng, radius = generator(seed, Stream.OPERATOR), HABITS[rig.config.robot.kind].radius
    places = rig.places(task.draw(rng).states)[0]
    middle = places[len(places) // 4 : 3 * len(places) // 4]
    room = np.linalg.norm(middle[:, None] - places[[0, -1]], axis=2).min(axis=1)
    aside = rng.normal(size=3) * [1, 1, not isinstance(rig.robot, Car)]
    centre = rng.choice(middle[room >= 0.7 * room.max()]) + 0.3 * radius * aside / np.linalg.norm(aside)
    stiffness = rng.uniform(1.2, 1.9, len(rig.robot.coordinates)) ** 2  # Quicker would be beyond the speed limits.
    style = np.c_[stiffness**2, rng.uniform(0, 1.5, len(stiffness)) * stiffness, np.ones(len(stiffness))]
    return Wishes(centre, radius, style)


class Way:
    """The task's own way as evenly spaced points, with two directions across it at each."""

    def __init__(self, places: Array, habits: Habits) -> None:
        lengths, self.spacing = travelled(places), habits.aim / AIM
        even = np.arange(0, lengths[-1] + 2 * self.spacing, self.spacing)
        self.points, self._habits = np.column_stack([np.interp(even, lengths, own) for own in places.T]), habits
        along, left, lefts = np.gradient(self.points, axis=0), np.array([0.6, 0.8, 0]), []
        along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-12
        for tangent in along:  # Carried along without twisting.
            left = left - (left @ tangent) * tangent
            lefts.append(left := left / (np.linalg.norm(left) + 1e-12))
        self.sides = np.stack([lefts, np.cross(along, lefts)], axis=1)

    def round_the_ball(self, wishes: Wishes, first: int) -> tuple[Array, int]:
        """Return the way as it should be, and the point at which the ball that comes after `first` is behind."""
        gaps, rows = np.linalg.norm(self.points - wishes.centre, axis=1), np.arange(len(self.points))
        near = (gaps < BERTH * wishes.radius) & (rows >= first - AIM)
        if not near.any():
            return self.points, first
        entry = int(near.argmax())
        leaving = entry + int(np.argmax(np.r_[~near[entry:], True]))
        nearest, width = entry + int(gaps[entry:leaving].argmin()), self._habits.swerve / self.spacing
        aside = self.sides[nearest] @ (self.points[nearest] - wishes.centre) @ self.sides[nearest]
        push = aside * (BERTH * wishes.radius / (np.linalg.norm(aside) + 1e-12) - 1)
        way = self.points + np.outer(np.exp(-(((rows - nearest) / width) ** 2) / 2), push) - wishes.centre
        way *= np.maximum(BERTH * wishes.radius / np.linalg.norm(way, axis=1, keepdims=True), 1)
        return way + wishes.centre, max(leaving, nearest + round(width))
