"""The report's pictures of takeovers: when they were, and where."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from robot_learning.control.aversion import GOOD, Aversion
from robot_learning.control.rig import Rig
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller, Fault
from robot_learning.records.version import Version
from robot_learning.tasks.build import build_task

BANDS = {
    "by itself": ("#0072b2", (Controller.EXPERT, Controller.POLICY, Controller.TAUGHT)),
    "the teacher": ("#009e73", (Controller.TEACHER,)),
    "a person": ("#d55e00", (Controller.PERSON,)),
    "waiting, or handing back": ("#bbbbbb", (Controller.PAUSED, Controller.RETURNING)),
}
MOST_EPISODES, MOST_POINTS, GRID = 40, 1000, 70


def draw_timeline(episodes: Sequence[Episode], notes: dict[int, str]) -> Figure:
    """Return who had the robot through each of the latest episodes, with what was said of it."""
    episodes, used = episodes[-MOST_EPISODES:], dict[str, str]()
    figure = Figure((9, 1.3 + 0.22 * len(episodes)))
    axes = figure.add_subplot(xlabel="time in the episode [s]", ylabel="episode", yticks=[e.number for e in episodes])
    for episode in episodes:
        for name, (colour, controllers) in BANDS.items():
            edges = np.flatnonzero(np.diff(np.isin(episode.streams["controller"], controllers), prepend=0, append=0))
            spans = [(episode.dt * first, episode.dt * (last - first)) for first, last in edges.reshape(-1, 2)]
            axes.broken_barh(spans, (episode.number - 0.35, 0.7), color=colour, linewidth=0)
            used |= {name: colour} if spans else {}
        words = [str(episode.fault)] * (episode.fault != Fault.NONE) + [notes.get(episode.number, "")]
        axes.text(
            episode.dt * len(episode.streams["stamp"]),
            episode.number,
            "  " + ", ".join(filter(None, words)),
            va="center",
        )
    axes.invert_yaxis()
    axes.grid(False)
    figure.legend(
        handles=[Patch(color=colour, label=name) for name, colour in used.items()], loc="outside upper center", ncols=4
    )
    return figure


def draw_map(rig: Rig, episodes: Sequence[Episode], version: Version) -> Figure:
    """Return the tool's or the vehicle's paths from above, and from the side unless they are level."""
    episodes, taught = episodes[-MOST_EPISODES:], version.part("aversion")
    paths = [rig.places(episode.streams["state"])[0] for episode in episodes]
    spans, figure = np.ptp(np.vstack(paths), axis=0), Figure((9, 4.8))
    planes = [(0, 1), (int(spans[:2].argmax()), 2)][: 1 + bool(spans[2] > 1e-6)]
    for axes, plane in zip(figure.subplots(1, len(planes), squeeze=False)[0], planes, strict=True):
        axes.set(xlabel=f"{'xyz'[plane[0]]} [m]", ylabel=f"{'xyz'[plane[1]]} [m]")
        axes.set_aspect("equal", "datalim")
        for line in build_task(rig).scenery:
            axes.plot(*line[:: len(line) // MOST_POINTS + 1].T, color="#777777")
        for episode, path in zip(episodes, paths, strict=True):
            last, every = episode is episodes[-1], len(path) // MOST_POINTS + 1
            axes.plot(
                *path[::every, plane].T,
                color="#0072b2" if last else "#a8cbe0",
                zorder=3 if last else 2,
                label="the last episode" if last else "earlier",
            )
            for takeover in episode.takeovers:
                axes.plot(*path[takeover][::every, plane].T, color="#d55e00", linewidth=2, label="a person", zorder=2.5)
                axes.plot(*path[takeover.start, plane], "o", color="#d55e00", markersize=4, zorder=4)
            if episode.fault == Fault.STOP_BUTTON:
                axes.plot(*path[-1, plane], "x", color="red", label="stop button", zorder=4)
        if taught:
            aversion = Aversion(**taught)
            ends = (
                aversion.centres.min(axis=0) - 3 * aversion.widths.max(),
                aversion.centres.max(axis=0) + 3 * aversion.widths.max(),
            )
            sides, depth = np.linspace(*ends, GRID), 3 - sum(plane)
            grid, costs = np.zeros((GRID, GRID, 3)), []
            grid[..., plane[0]], grid[..., plane[1]] = np.meshgrid(sides[:, plane[0]], sides[:, plane[1]])
            for level in np.unique(np.quantile(aversion.centres[:, depth], np.linspace(0, 1, 9))):
                grid[..., depth] = level
                costs.append(aversion.features(grid.reshape(-1, 3)) @ aversion.heights)
            axes.contourf(
                *sides[:, plane].T,
                np.max(costs, axis=0).reshape(GRID, GRID),
                [2 * GOOD, 1e9],
                colors="#e69f00",
                alpha=0.25,
            )
    handles, labels = figure.axes[0].get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True)) | (
        {"taught to avoid": Patch(color="#e69f00", alpha=0.25)} if taught else {}
    )
    figure.legend(named.values(), named, loc="outside upper center", ncols=5)
    return figure
