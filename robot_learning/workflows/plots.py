"""The report's figures, as SVG text."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Fault
from robot_learning.records.update import Update
from robot_learning.records.version import Version
from robot_learning.runs.run import Run
from robot_learning.workflows.evaluate import Evaluation
from robot_learning.workflows.picture import draw_motion
from robot_learning.workflows.robot_time import robot_seconds
from robot_learning.workflows.takeover_plots import draw_map, draw_timeline

STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "svg.fonttype": "none",
    "text.parse_math": False,
}
COLOURS = {"pid": "#d55e00", "nominal": "#777777", "expert": "#009e73", "policy": "#0072b2", "oracle": "#cc79a7"}
MOST_POINTS = 2000


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def _peaks(times: np.ndarray, values: Array) -> tuple[Array, Array]:
    """Thin a long series, keeping the largest value of each stretch."""
    stretches = np.array_split(np.arange(len(values)), min(len(values), MOST_POINTS))
    kept = [stretch[np.abs(values[stretch]).argmax()] for stretch in stretches]
    return times[kept], values[kept]


def _plain_log(axis: matplotlib.axis.Axis) -> None:
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def _learning_curve(rig: Rig, episodes: Sequence[Episode], updates: Sequence[Update], evaluation: Evaluation) -> str:
    figure = Figure((9, 3.2))
    axes = figure.add_subplot(xlabel="robot time [s]", ylabel=f"RMS error [{rig.robot.error_unit}]", yscale="log")
    ends = np.cumsum(robot_seconds(rig, episodes))
    errors = np.array([np.nan if e.lesson else 1e3 * rig.rms_error(e) for e in episodes])
    axes.plot(ends, errors, "o-", color=COLOURS["policy"], label="episodes, as measured")
    rolled_back = {update.episode for update in updates if update.decision == "rolled back"}
    if undone := [i for i, episode in enumerate(episodes) if episode.number in rolled_back]:
        axes.plot(ends[undone], errors[undone], "x", color="red", markersize=11, label="rolled back")
    for name, figures in evaluation.figures["controllers"].items():
        if name in ("pid", "nominal", "oracle") and evaluation.figures["origin"] == "simulated":
            axes.axhline(1e3 * figures["rms_error"], linestyle="--", color=COLOURS[name], label=name)
    axes.set_xlim(left=0)
    _plain_log(axes.yaxis)
    figure.legend(loc="outside upper center", ncols=5)
    return _svg(figure)


def _tracking(rig: Rig, evaluation: Evaluation) -> str:
    names, robot = rig.robot.deviations, rig.robot
    after = "policy" if "policy" in evaluation.trials else "expert"
    figure = Figure((9, 1.6 + 0.95 * len(names)))
    grid = figure.subplots(len(names), 2, sharex=True, squeeze=False)
    for i, (together, alone) in enumerate(grid):
        for name in filter(evaluation.trials.__contains__, ("nominal", "pid", after)):
            trial = evaluation.trials[name][0]
            errors = 1e3 * robot.deviation(rig.dynamics.difference(trial.states, trial.desired)[0], trial.desired)[:, i]
            series = _peaks(rig.dt * np.arange(len(errors)), errors)
            together.plot(*series, color=COLOURS[name], label=None if i else name)
            if name == after:
                alone.plot(*series, color=COLOURS[name])
        together.set_ylabel(names[i][-22:])
    grid[0, 0].set_title(f"Error before and after [{robot.error_unit}]")
    grid[0, 1].set_title("After, on its own scale")
    for axes in grid[-1]:
        axes.set_xlabel("time [s]")
    figure.legend(loc="outside upper center", ncols=3)
    return _svg(figure)


def _safety(episodes: Sequence[Episode]) -> str:
    figure = Figure((9, 4.2))
    value, control = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    starts = np.cumsum([0] + [episode.seconds for episode in episodes])
    times = np.concatenate(
        [s + e.streams["stamp"] - e.streams["stamp"][0] for s, e in zip(starts, episodes, strict=False)]
    )
    lyapunov, trust, filtered = (
        np.concatenate([e.streams[n] for e in episodes]) for n in ("lyapunov", "trust", "filtered")
    )
    limited = np.concatenate([episode.changed for episode in episodes]) & (filtered == 0)
    value.plot(
        *_peaks(times, np.where(lyapunov > 1e-12, lyapunov, np.nan)), color=COLOURS["policy"], label="Lyapunov value"
    )
    value.axhline(1, color="red", linestyle="--", label="tube")
    value.set(yscale="log", ylabel="V")
    _plain_log(value.yaxis)
    control.plot(*_peaks(times, trust), color=COLOURS["expert"], drawstyle="steps-post", label="policy's share")
    for label, steps, heights, colour in (
        ("filter", filtered > 0, filtered, "red"),
        ("limits", limited, np.full(len(times), 0.5), COLOURS["pid"]),
    ):
        marks = _peaks(times[steps], heights[steps]) if steps.any() else ([], [])
        control.plot(*marks, "|", color=colour, label=f"changed by the {label}: {steps.sum()} steps")
    control.set(xlabel="time in episodes [s]", ylabel="share", ylim=(-0.1, 1.1))
    figure.legend(loc="outside upper center", ncols=5)
    return _svg(figure)


def draw(rig: Rig, episodes: Sequence[Episode], updates: Sequence[Update], evaluation: Evaluation) -> dict[str, str]:
    """Return the figures by name; those of episodes only if there are any."""
    with matplotlib.rc_context(STYLE):
        figures = {"tracking": _tracking(rig, evaluation)} if evaluation.trials else {}
        if episodes:
            figures |= {"curve": _learning_curve(rig, episodes, updates, evaluation), "safety": _safety(episodes)}
            if picture := draw_motion(rig, episodes[-1]):
                figures["motion"] = _svg(picture)
    return figures


def draw_takeovers(run: Run, episodes: Sequence[Episode], version: Version) -> dict[str, str]:
    """Return the timeline and the map, if a person or a teacher has had a hand in any episode."""
    opinions, excluded = run.opinions, run.excluded
    if (
        not run.rig.steerable
        or not (opinions.episodes or any(e.lesson or e.takeovers or e.fault == Fault.STOP_BUTTON for e in episodes))
        or not episodes
    ):
        return {}
    notes = {e.number: "discarded" if e.number in excluded else opinions.of(e.number) for e in episodes}
    with matplotlib.rc_context(STYLE):
        return {"timeline": _svg(draw_timeline(episodes, notes)), "map": _svg(draw_map(run.rig, episodes, version))}
