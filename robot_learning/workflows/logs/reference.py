"""An episode's motion as a file for `task.reference`: how a demonstration becomes the task."""

import csv
import io

import numpy as np
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array, travelled
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller
from robot_learning.robots.car import Car
from robot_learning.robots.helicopter import Helicopter
from robot_learning.robots.jointed import Jointed
from robot_learning.tasks.build import build_task
from robot_learning.tasks.driving import HALF_WIDTH

PERIOD, SMOOTHING, SPACING = 0.02, 0.08, 0.4
"""Of the rows, and the time over which a hand's tremor is taken out [s]; between a track's points [m]."""
PACES, CLOSING = (1.0, 0.8, 0.6, 0.4), 1.0
"""A motion that breaks a limit is tried at each of these; and a lap ends within this distance of its start [m]."""


def _text(columns: list[str], rows: Array) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *rows.round(6).tolist()])
    return text.getvalue().encode()


def _lap(rig: Rig, points: Array) -> bytes:
    """The track is as wide as the car and its tube, for no more is known to be free."""
    lengths = travelled(points)
    away = np.where(lengths > 5 * CLOSING, np.linalg.norm(points - points[0], axis=1), np.inf)
    if away.min() > 2 * CLOSING:
        raise InputError("a car's reference is a closed lap, and this motion does not come back to its start")
    back = np.flatnonzero(away <= away.min() + CLOSING / 2)
    end = min(np.split(back, np.flatnonzero(np.diff(back) > 1) + 1)[0], key=away.__getitem__)
    even = np.arange(0, lengths[end] - SPACING / 2, SPACING)
    line = np.column_stack([np.interp(even, lengths, own) for own in points.T])
    width = HALF_WIDTH + rig.config.control.tube + 0.1
    return _text(
        ["x", "y", "right", "left"],
        np.c_[gaussian_filter1d(line, 1.0, axis=0, mode="wrap"), np.full((len(line), 2), width)],
    )


def reference_file(rig: Rig, episode: Episode) -> tuple[bytes, float]:
    """Return a file that the robot can follow, and the share of the episode's speed that it is at."""
    robot, streams = rig.robot, episode.streams
    rows = np.flatnonzero(streams["controller"] != Controller.HOLD)
    if len(rows) * rig.dt < 0.5:
        raise InputError(f"Episode {episode.number} has under half a second of motion. Choose another.")
    states, stamps = streams["state"][rows], np.maximum.accumulate(streams["stamp"][rows] - streams["stamp"][rows[0]])
    if isinstance(robot, Jointed):
        columns, poses = (
            robot.deviations,
            np.where(robot.wraps, np.unwrap(states, axis=0)[:, : robot.pose_size], states[:, : robot.pose_size])[
                :, robot.tracked
            ],
        )
    elif isinstance(robot, Helicopter):
        columns, poses = ["x", "y", "z", "yaw"], np.c_[states[:, :3], np.unwrap(robot.yaw(states))]
    else:
        columns, poses = [], states[:, :2]
    smoothing = SMOOTHING * (1 if isinstance(robot, Jointed) else 3)
    times = np.arange(-4 * smoothing, stamps[-1] + 4 * smoothing, PERIOD)
    poses = gaussian_filter1d(
        np.column_stack([np.interp(times, stamps, own) for own in poses.T]), smoothing / PERIOD, axis=0, mode="nearest"
    )
    for pace in PACES:
        try:
            data = (
                _lap(rig, poses)
                if isinstance(robot, Car)
                else _text(["time", *columns], np.c_[(times - times[0]) / pace, poses])
            )
            build_task(rig.following(rig.setup.path.with_name("the reference"), data))
            return data, pace
        except InputError as error:
            problem = str(error).removeprefix(str(rig.setup.path.absolute().parent) + "/")
    raise InputError(f"Episode {episode.number} cannot be a reference: {problem.rstrip('.')}.")
