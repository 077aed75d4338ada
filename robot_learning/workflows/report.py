"""One offline HTML file that says what a run did and learned."""

from pathlib import Path

import jinja2

from robot_learning.control.rig import Rig
from robot_learning.files import write_atomically
from robot_learning.runs.run import Run
from robot_learning.workflows import plots
from robot_learning.workflows.evaluate import Evaluation
from robot_learning.workflows.summary import certified, learned, lesson_name, meaning, taught, verdict


def _column(rig: Rig, values: list[float]) -> list[str]:
    """Return a cell for each coordinate, of values that are for all of them or for those with a motor."""
    rows = range(len(values)) if len(values) == len(rig.robot.coordinates) else rig.robot.direct
    cells = {row: f"{value:.3f}" for row, value in zip(rows, values, strict=True)}
    return [cells.get(row, "") for row in range(len(rig.robot.coordinates))]


def write_report(run: Run, evaluation: Evaluation) -> Path:
    """Write `report.html` in the run folder, and return its path."""
    rig, updates, version = run.rig, run.updates, run.version(evaluation.figures["version"])
    episodes, described = run.driven()[: evaluation.figures["episodes"]], rig.robot.describe(version.model)
    decisions = {update.episode: update for update in updates}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html").render(
        name=run.folder.resolve().name,
        figures=evaluation.figures,
        verdict=verdict(rig, evaluation.figures),
        meanings={name: meaning(rig, name) for name in evaluation.trials},
        unit=rig.robot.error_unit,
        units=rig.robot.units,
        certified=certified(rig, evaluation.figures["certificate"]),
        governed=bool(rig.robot.objective),
        has_goal=rig.goal is not None,
        has_urdf=bool(rig.setup.urdf) and rig.config.robot.physics,
        learned=learned(rig, version),
        tried=any(episode.streams["version"][-1] == version.number for episode in episodes),
        coordinates=rig.robot.coordinates,
        parameters={name: _column(rig, values) for name, values in described.items() if isinstance(values, list)},
        waves=int(version.model["residual_amplitude"].any(axis=-1).sum()),
        tube=rig.config.control.tube,
        episodes=[(episode, rig.rms_error(episode), decisions.get(episode.number)) for episode in episodes],
        taught=taught(rig, evaluation.figures["teaching"]),
        lesson_name=lesson_name,
        plots=plots.draw(rig, episodes, updates, evaluation) | plots.draw_takeovers(run, episodes, version),
    )
    write_atomically(path := run.folder / "report.html", page.encode())
    return path
