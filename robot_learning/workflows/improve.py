"""Judge a run's policies by its logs, and improve on them, without moving the robot."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.operating import SKILLS
from robot_learning.control.measures import unit
from robot_learning.control.program import Program
from robot_learning.control.rig import Rig
from robot_learning.control.skill import build_skill
from robot_learning.control.teachers import FunctionTeacher
from robot_learning.errors import InputError, RunError
from robot_learning.learning.assessment import Assessment, Assessor, interval
from robot_learning.learning.experience import latest_episodes
from robot_learning.methods.offline.constrained import constrained_policies
from robot_learning.records.seeds import Stream, generator
from robot_learning.runs.run import Run
from robot_learning.runs.writer import RunWriter
from robot_learning.tasks.build import build_task

CHECKED, DIFFERENT = 8, 1.003
"""At most so many candidates are assessed in full, each this many times slower than the last."""
Candidate = tuple[Mapping[str, Array], dict[str, float]]
"""A policy, with its time and the upper ends of its measures."""


def build_assessor(run: Run, rig: Rig) -> Assessor:
    last = run.last_update()
    if not last.version:
        raise InputError(f"{run.folder}: nothing is learned yet. Run an episode, or import a log.")
    return Assessor(rig, build_task(rig), run.version(last.version), latest_episodes(run, last.episode), run.seed)


def figures_of(rig: Rig, assessment: Assessment, skill: Mapping[str, Array] | None = None) -> dict[str, Any]:
    """Return an assessment as `assess --json` prints it; with its text, if it is of a program."""
    limits, measures = rig.config.constraints.limits, dict[str, dict[str, Any]]()
    for source, intervals in assessment.intervals.items():
        for name, own in intervals.items():
            measures.setdefault(name, {"unit": unit(rig, name)})[source] = own._asdict()
    for name in measures.keys() & limits:
        measures[name] |= {"limit": limits[name], "verdict": assessment.verdict(name, limits[name])}
    text = str(policy) if skill and isinstance(policy := build_skill(skill), Program) else None
    return {"measures": measures, "no_number": assessment.reasons, "program": text}


def assess(run: Run, rig: Rig, functions: Mapping[str, Callable[..., Any]]) -> dict[str, dict[str, Any]]:
    """Return the figures of the tracking policy, of any taught one, and of users' functions."""
    if functions and not rig.steerable:
        raise InputError("A function commands motion, and this robot cannot be steered. Use `evaluate --controller`.")
    teachers = {name: FunctionTeacher(rig, name, function) for name, function in functions.items()}
    assessor = build_assessor(run, rig)
    found = {"policy": assessor.tracking(assessor.version)}
    if (skill := assessor.version.part("skill")) and rig.config.teaching.sensors:
        found["taught"] = Assessment(reasons=dict.fromkeys(("logs", "model"), "it sees a scan or an image"))
    elif skill:
        found["taught"] = assessor.taught(skill)
    found |= {name: assessor.teacher(teacher) for name, teacher in teachers.items()}
    return {name: figures_of(rig, own, skill if name == "taught" else None) for name, own in found.items()}


def _programs(assessor: Assessor, seed: int) -> Iterable[Candidate]:
    import torch

    from robot_learning.methods.offline.propel import programs

    torch.set_num_threads(1)
    for weights in programs(assessor.rig, assessor.task, assessor.version, generator(seed, Stream.TEACHING)):
        for tried in assessor.tryouts(assessor.version.with_skill(weights), True, None, 1) or ():
            ends = {name: interval("model", name, mean) for name, mean in tried.means.items()}
            yield weights, {name: own.value if name == "time" else own.high for name, own in ends.items()}


def _choose(assessor: Assessor, candidates: list[Candidate]) -> tuple[Mapping[str, Array], Assessment]:
    """Return the quickest that keeps every limit, if possible of those that the logs cover; or raise."""
    limits = assessor.rig.config.constraints.limits
    if not candidates:
        raise RunError(
            "Every policy that was found is stopped by the guard in the model. "
            "Add logs in which the speed and the line vary. Nothing was changed."
        )

    def worst(own: Candidate) -> float:
        return max([own[1][name] / (limit + 1e-9) for name, limit in limits.items()], default=0)

    keeping = [own for own in candidates if worst(own) <= 1]
    keeping.sort(key=lambda own: (own[1].get("uncovered", False), own[1]["time"]))
    times = [0.0]
    for weights, figures in keeping:
        if times[-1] <= figures["time"] < DIFFERENT * times[-1] or len(times) > CHECKED:
            continue
        times.append(figures["time"])
        assessment = assessor.taught(weights)
        if "model" not in assessment.reasons and all(assessment.verdict(*own) == "kept" for own in limits.items()):
            return weights, assessment
    nearest = min(candidates, key=worst)[1]
    came = ", ".join(f"{name} up to {nearest[name]:.3g} for a limit of {limit:g}" for name, limit in limits.items())
    raise RunError(
        f"The constraints cannot be met, as far as these logs tell. The nearest policy has {came}. "
        "Relax a limit, or add logs of such driving. Nothing was changed."
    )


def best_program(assessor: Assessor, seed: int) -> tuple[Mapping[str, Array], Assessment]:
    return _choose(assessor, list(_programs(assessor, seed)))


def improve(run: Run, rig: Rig, program: bool) -> dict[str, Any]:
    """Put a new taught policy in force, with `rig`'s constraints; return its figures."""
    if not (rig.steerable and rig.pilot.rolls):
        raise InputError(f"{run.folder}: `improve` is for a car. `assess` takes any robot.")
    if rig.config.teaching.method in SKILLS:
        remedy = "Make a run without `teaching.method` from it, by `robot-learning inherit`."
        raise InputError(f"{run.folder}: its lessons teach a policy of their own. {remedy}")
    with closing(RunWriter(run.folder, run.rig)) as writer:
        assessor, last = build_assessor(run, rig), run.last_update()
        if program:
            weights, assessment = best_program(assessor, run.seed)
        elif doubt := assessor.doubt():
            raise InputError(f"{run.folder}: the logs are too few: {doubt}. Import more.")
        else:
            weights, assessment = _choose(assessor, list(constrained_policies(assessor)))
        version, writer.rig = assessor.version.with_skill(weights), rig
        taught = version.taught | {"fitted_after": np.array(version.fitted_after)}
        writer.store_setup()
        writer.add_version(replace(version, number=last.episode, taught=taught))
        writer.add_update(replace(last, lineage=[*last.lineage[:-1], last.episode]))
    return figures_of(rig, assessment, weights)
