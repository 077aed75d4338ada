"""A picture of the robot through one episode."""

import casadi as ca
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.records.episode import Episode
from robot_learning.robots.vehicle import Vehicle
from robot_learning.tasks.build import build_task

POSES, MOST_POINTS = 24, 2000


def outlines(rig: Rig, states: Array) -> list[list[Array]]:
    """Return, for each state, lines that picture the robot, each as columns of world positions."""
    x = ca.SX.sym("x", rig.robot.state_size)
    outline = ca.Function("outline", [x], rig.robot.outline(x))
    return [[line.full() for line in outline.call([state])] for state in states]


def view(rig: Rig, poses: list[list[Array]]) -> tuple[int, int]:
    """Return the world's axes to draw: from above for a vehicle, and else from the side that shows the most."""
    across = int(np.ptp(np.hstack([line for pose in poses for line in pose])[:2], axis=1).argmax())
    return (0, 1) if isinstance(rig.robot, Vehicle) else (across, 2)


def draw_motion(rig: Rig, episode: Episode) -> Figure | None:
    """Return the robot at even times; None if it has no shape."""
    states = episode.streams["state"]
    rows = np.unique(np.linspace(0, len(states) - 1, POSES).astype(int))
    if not (poses := outlines(rig, states[rows]))[0]:
        return None
    figure, (first, second) = Figure((9, 4.8)), view(rig, poses)
    axes = figure.add_subplot(xlabel=f"{'xyz'[first]} [m]", ylabel=f"{'xyz'[second]} [m]")
    axes.set_aspect("equal", "datalim")
    for line in build_task(rig).scenery:
        axes.plot(*line[:: len(line) // MOST_POINTS + 1].T, color="#777777")
    if second == 1:
        axes.plot(*episode.streams["desired"][:: len(states) // MOST_POINTS + 1, :2].T, "k:", label="target")
        axes.legend()
    times = matplotlib.cm.ScalarMappable(matplotlib.colors.Normalize(0, episode.seconds), "viridis")
    for row, pose in zip(rows, poses, strict=True):
        for line in pose:
            axes.plot(line[first], line[second], color=times.to_rgba(row * rig.dt), linewidth=1.6)
    # With this few bands the bar is drawn, and not embedded as an image.
    figure.colorbar(times, ax=axes, label="time [s]", boundaries=np.linspace(0, episode.seconds, POSES), format="%.1f")
    return figure
