"""An animation of one unseen pass, before and after learning."""

import io
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.workflows.evaluate import Evaluation
from robot_learning.workflows.picture import outlines, view
from robot_learning.workflows.plots import COLOURS
from robot_learning.workflows.trials import Trial

SIDES = {
    "nominal": ("Before: the given model", COLOURS["pid"]),
    "policy": ("After {:.0f} s of motion", COLOURS["policy"]),
}
FRAME, MOST_FRAMES = 0.06, 120
"""A frame lasts this long [s]; a longer pass is played faster."""
VISIBLE = 0.15
"""Errors are magnified until the worst is about this share of the picture."""


def _errors(rig: Rig, trial: Trial) -> Array:
    return rig.dynamics.difference(trial.states, trial.desired)[0]


def _magnified(rig: Rig, trial: Trial, factor: float) -> Array:
    errors = _errors(rig, trial)
    errors[:, rig.robot.tracked] *= factor
    return trial.states if factor == 1 else rig.dynamics.retract(trial.desired, errors)[0]


def _scene(axes: Axes, rig: Rig, states: Array, desired: Array, rows: np.ndarray, colour: str) -> Callable[[int], None]:
    """Draw the target's path, and return a function that shows the robot and its target in a frame."""
    targets, poses = outlines(rig, desired[rows]), outlines(rig, states[rows])
    shown = list(view(rig, targets))
    path = rig.places(states)[0][:, shown].T
    axes.plot(*rig.places(desired)[0][:, shown].T, color="#bbbbbb", linewidth=3)
    axes.update_datalim(np.hstack([line[shown] for pose in poses + targets for line in pose]).T)
    axes.autoscale_view()
    ghosts = [axes.plot([], color="#dddddd", linewidth=6, solid_capstyle="round")[0] for _ in poses[0]]
    lines = [axes.plot([], color=colour, linewidth=3, solid_capstyle="round")[0] for _ in poses[0]]
    (trail,) = axes.plot([], color=colour, linewidth=1)

    def show(frame: int) -> None:
        trail.set_data(*path[:, : rows[frame] + 1])
        for artist, line in zip(ghosts + lines, targets[frame] + poses[frame], strict=True):
            artist.set_data(*line[shown])

    return show


def animate(rig: Rig, evaluation: Evaluation) -> bytes:
    """Return a GIF of the first pass, by the expert on the unlearned model and by the learned policy."""
    if not set(SIDES) <= set(evaluation.trials):
        raise InputError("There is nothing to compare yet: the policy has had no episode to itself.")
    if not (at_home := outlines(rig, rig.robot.home[None])[0]):
        raise InputError("This robot has no shape to draw. Give its class an `outline`.")
    trials = [evaluation.trials[name][0] for name in SIDES]
    places, wanted = (rig.places(states)[0] for states in (trials[0].states, trials[0].desired))
    size = max(np.ptp(wanted, axis=0).max(), np.ptp(np.hstack(at_home), axis=1).max())
    room = VISIBLE * size / max(np.linalg.norm(places - wanted, axis=1).max(), 1e-9)
    factor = 1.0 if rig.goal is not None else float(f"{max(room, 1):.0e}")
    steps = min(len(trial.states) for trial in trials)
    rows = np.linspace(0, steps - 1, min(round(steps * rig.dt / FRAME) + 1, MOST_FRAMES)).astype(int)

    canvas = FigureCanvasAgg(figure := Figure((7.6, 4.6), 90, layout="constrained"))
    panels = figure.subplot_mosaic([list(SIDES), ["error"] * 2], height_ratios=(3, 1))
    panels["policy"].sharex(panels["nominal"])
    panels["policy"].sharey(panels["nominal"])
    scenes, graph = [], panels["error"]
    for (name, (title, colour)), trial in zip(SIDES.items(), trials, strict=True):
        error = f"{1e3 * evaluation.figures['controllers'][name]['rms_error']:.2g} {rig.robot.error_unit}"
        panels[name].set_title(f"{title.format(evaluation.figures['robot_seconds'])}\nRMS error {error}", color=colour)
        panels[name].set(aspect="equal", xticks=[], yticks=[], frame_on=False)
        scenes.append(_scene(panels[name], rig, _magnified(rig, trial, factor), trial.desired, rows, colour))
        deviations = rig.robot.deviation(_errors(rig, trial), trial.desired)[:steps]
        graph.plot(rig.dt * np.arange(steps), 1e3 * np.abs(deviations).max(axis=1), color=colour, linewidth=1)
    drawn = f"; errors above are drawn {factor:g} times their size" * (factor > 1)
    graph.set(xlabel=f"time [s], {evaluation.figures['origin']}{drawn}", ylabel=f"worst [{rig.robot.error_unit}]")
    graph.spines[["top", "right"]].set_visible(False)
    cursor, frames = graph.axvline(0, color="#555555", linewidth=1), list[Image.Image]()
    for frame, row in enumerate(rows):
        for show in scenes:
            show(frame)
        cursor.set_xdata([row * rig.dt])
        canvas.draw()
        figure.set_layout_engine("none")
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        frames.append(image.quantize(64, palette=frames[0] if frames else None, dither=Image.Dither.NONE))
    frames[0].save(file := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:], duration=1e3 * FRAME, loop=0)
    return file.getvalue()
