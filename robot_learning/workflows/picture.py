"""A picture of the robot through one episode."""

import casadi as ca
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from robot_learning.control.rig import Rig
from robot_learning.records.episode import Episode
from robot_learning.robots.vehicle import Vehicle
from robot_learning.tasks.build import build_task

POSES, MOST_POINTS = 24, 2000


def draw_motion(rig: Rig, episode: Episode) -> Figure | None:
    """Return the robot at even times, from above if it is a vehicle and else from the side; None if it has no shape."""
    x, states = ca.SX.sym("x", rig.robot.state_size), episode.streams["state"]
    if not (lines := rig.robot.outline(x)):
        return None
    outline, rows = ca.Function("outline", [x], lines), np.unique(np.linspace(0, len(states) - 1, POSES).astype(int))
    poses = [[line.full() for line in outline.call([state])] for state in states[rows]]
    figure, above = Figure((9, 4.8)), isinstance(rig.robot, Vehicle)
    across = int(np.ptp(np.hstack([line for pose in poses for line in pose])[:2], axis=1).argmax())
    first, second = (0, 1) if above else (across, 2)
    axes = figure.add_subplot(xlabel=f"{'xyz'[first]} [m]", ylabel=f"{'xyz'[second]} [m]")
    axes.set_aspect("equal", "datalim")
    for line in build_task(rig).scenery:
        axes.plot(*line[:: len(line) // MOST_POINTS + 1].T, color="#777777")
    if above:
        axes.plot(*episode.streams["desired"][:: len(states) // MOST_POINTS + 1, :2].T, "k:", label="target")
        axes.legend()
    times = matplotlib.cm.ScalarMappable(matplotlib.colors.Normalize(0, episode.seconds), "viridis")
    for row, pose in zip(rows, poses, strict=True):
        for line in pose:
            axes.plot(line[first], line[second], color=times.to_rgba(row * rig.dt), linewidth=1.6)
    # With this few bands the bar is drawn, and not embedded as an image.
    figure.colorbar(times, ax=axes, label="time [s]", boundaries=np.linspace(0, episode.seconds, POSES), format="%.1f")
    return figure
