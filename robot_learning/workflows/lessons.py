"""Try a taught policy, and its teacher, on courses that training never had."""

from contextlib import closing
from typing import Any

import numpy as np

from robot_learning.control.course import costs, decision_steps
from robot_learning.control.lesson import Lesson
from robot_learning.control.rig import Rig
from robot_learning.control.style import TERMS
from robot_learning.control.task import Task
from robot_learning.control.teachers import build_teacher
from robot_learning.learning.tryout import SETTLING
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller
from robot_learning.records.plant import Plant
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.version import Version
from robot_learning.runs.run import Run

COURSES, FIRST_NUMBER = 5, 10**6
"""How many an evaluation has; and where the numbers of its noise begin, clear of any episode's."""


def score_lesson(rig: Rig, episode: Episode) -> dict[str, float]:
    """Return a lesson's figures. It is finished if it got to the end of its course, or within the tube of its goal."""
    streams, every = episode.streams, decision_steps(rig)
    steered = np.isin(streams["controller"], (Controller.TEACHER, Controller.TAUGHT))
    states, desired, motions = (streams[name][steered][::every] for name in ("state", "desired", "motion"))
    deviations, reaching = rig.deviations(states, desired), not np.ptp(desired, axis=0).any()
    changes = np.diff(motions / rig.pilot.most, 2, axis=0) / (every * rig.dt) ** 2
    return {
        "finished": float(not (episode.fault or (reaching and np.abs(deviations[-1]).max() > rig.config.control.tube))),
        "cost": float(np.mean(costs(rig, states, desired))),
        "rms_error": float(np.sqrt(np.mean(deviations[-1:] ** 2 if reaching else deviations**2))),
        "jerk": float(np.sqrt(np.mean(changes**2))) if len(changes) else 0.0,
    }


def try_lesson(
    rig: Rig, task: Task, plant: Plant, version: Version, seed: int, index: int, teacher: bool = False
) -> Episode:
    """Return one lesson in new surroundings, with nobody at the pad."""
    from robot_learning.workflows.rehearsal import Rehearsal

    rng = generator(seed, Stream.EVALUATION, index, 2)
    task = task.elsewhere(rng)
    rehearsal = Rehearsal(rig, task, plant, version, task.start, seed, FIRST_NUMBER + index, operator=False)
    recorder = rehearsal.recorder
    while rehearsal.ticks * rig.dt < SETTLING:
        rehearsal.step()
    recorder.teach(rng, teacher)
    assert isinstance(recorder.activity, Lesson)
    recorder.activity.swayed = False
    recorder.finished = False
    while not recorder.finished:
        rehearsal.step()
    return Episode.from_steps(index, rig.origin, rig.dt, recorder.steps)


def mean_score(rig: Rig, episodes: list[Episode]) -> dict[str, float]:
    scores = [score_lesson(rig, episode) for episode in episodes]
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}


def teaching_figures(run: Run, version: Version, task: Task, episodes: list[Episode]) -> dict[str, Any]:
    """Return what was taught, the operator's time, and how it does: in simulation, or else in its last round."""
    rig, takeovers = run.rig, [len(episode.takeovers) for episode in episodes]
    figures: dict[str, Any] = {
        "takeovers": sum(takeovers),
        "operator_seconds": round(sum(episode.operator_seconds for episode in episodes), 6),
        "episodes_since_takeover": int(np.argmax(np.r_[takeovers[::-1], 1] > 0)),
    }
    if "style" in version.taught:
        rows = zip(rig.robot.coordinates, version.taught["style"].tolist(), strict=True)
        figures["style"] = {name: dict(zip(TERMS, weights, strict=True)) for name, weights in rows}
    if version.part("skill") and run.origin == "simulated":
        from robot_learning.simulation.plants import build_plant

        with closing(build_plant(rig.setup, rig.robot, run.seed)) as plant:
            for name in ("taught", "teacher")[: 1 + bool(build_teacher(rig, version))]:
                tries = [try_lesson(rig, task, plant, version, run.seed, i, name == "teacher") for i in range(COURSES)]
                figures[name] = mean_score(rig, tries)
    elif rounds := [episode for episode in episodes if (episode.streams["controller"] == Controller.TAUGHT).any()]:
        figures["taught"] = score_lesson(rig, rounds[-1])
    return figures
