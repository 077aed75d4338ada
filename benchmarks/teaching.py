"""Takeovers and imitation, with the scripted operator. Name parts to run only those."""

import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from common import Figures, rig_of, run_parts, trained
from gail import gail

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.control.skill import Skill
from robot_learning.learning.drill import Drill
from robot_learning.methods.build import build_learner
from robot_learning.methods.teaching.fail import drill_of, fail
from robot_learning.methods.teaching.shown import in_hindsight
from robot_learning.records.reference import Reference
from robot_learning.records.seeds import Stream, generator
from robot_learning.runs.run import Run
from robot_learning.runs.writer import RunWriter
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.tasks.moves import Moves
from robot_learning.workflows.lessons import mean_score, try_lesson
from robot_learning.workflows.scripted.wishes import draw_wishes
from robot_learning.workflows.train import train
from robot_learning.workflows.trials import Pass, run_guarded

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "docs"))
MODEL, CAR, OPERATOR = {"learning": {"episodes": 2}}, {"task": {"speed": 3.0}}, {"sim": {"operator": True}}
CLEAN, MOST_EPISODES, MOST_IMAGINED = 5, 20, 20_000
GAIL = {"batch": 32, "spread": 0.2, "step": 0.04, "ridge": 0.05}
"""The best of a grid, on a seed of its own."""


@contextmanager
def going_on(run: Run, rig: Rig, again: bool = False) -> Iterator[Run]:
    """Yield a copy of a run that has gone on under another config; with `again`, from a new fit of its last lesson."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(run.folder, folder, dirs_exist_ok=True)
        with closing(RunWriter(folder, run.rig)) as writer:
            writer.rig = rig
            writer.store_setup()
            if again:
                build_learner(writer).reconsider()
        for _ in train(Run(folder).rig, Path(folder)):
            pass
        yield Run(folder)


def tried(run: Run, courses: int, teacher: bool = False) -> dict[str, float]:
    rig, task = run.rig, build_task(run.rig)
    with closing(build_plant(rig.setup, rig.robot, run.seed)) as plant:
        return mean_score(
            rig, [try_lesson(rig, task, plant, run.version(), run.seed, i, teacher) for i in range(courses)]
        )


def until_clean(rig: Rig, seed: int, name: str) -> Figures:
    """Return what it took to have `CLEAN` episodes running that ended by themselves, with no takeover."""
    wishes, seconds, clean, violations = draw_wishes(rig, build_task(rig), seed), 0.0, list[float](), 0
    with tempfile.TemporaryDirectory() as folder, closing(train(rig, Path(folder), seed, MOST_EPISODES)) as episodes:
        for episode, _ in episodes:
            seconds += episode.operator_seconds
            violations += int(rig.robot.limits.violated(episode.streams["state"]).sum())
            watched = (
                rig.config.teaching.method == "eil"
                or episode.number
                > rig.config.episodes - rig.config.teaching.lessons + rig.config.teaching.demonstrations
            )
            intrusion = wishes.intrusion(rig.places(episode.streams["state"])[0])
            clean = [*clean, intrusion] if watched and not (episode.takeovers or episode.fault) else []
            if len(clean) == CLEAN:
                break
    return {
        f"{name}: operator's time [s]": seconds,
        f"{name}: five clean episodes": float(len(clean) == CLEAN),
        f"{name}: episodes before them": episode.number - len(clean),
        f"{name}: deepest into the zone in them [radii]": max(clean, default=0.0),
        f"{name}: limit violations": violations,
    }


def interventions(seed: int) -> Figures:
    arm = rig_of("arm", **OPERATOR).following(HERE / "sweep.csv", (HERE / "sweep.csv").read_bytes())
    figures = until_clean(arm, seed, "arm") | until_clean(rig_of("helicopter", **OPERATOR), seed, "helicopter")
    figures |= until_clean(rig_of("car", **CAR, **OPERATOR), seed, "car")
    lessons = {"method": "hg_dagger", "demonstrations": 2, "rounds": MOST_EPISODES}
    figures |= until_clean(rig_of("car", **CAR, **MODEL, **OPERATOR, teaching=lessons), seed, "HG-DAgger")
    return figures | {
        "car / HG-DAgger": figures["car: operator's time [s]"] / figures["HG-DAgger: operator's time [s]"]
    }


def sensors(seed: int) -> Figures:
    figures = {}
    with trained(rig_of("car", **CAR, **MODEL), seed) as model:
        for sensor, (method, shown, rounds) in itertools.product(
            ("scan", "camera"), (("dagger", 1, 3), ("cloning", 4, 0))
        ):
            teaching = {"method": method, "sees": [sensor], "demonstrations": shown, "rounds": rounds}
            with going_on(model, rig_of("car", **CAR, **MODEL, teaching=teaching)) as run:
                score = tried(run, 4)
            figures[f"{sensor}, {method}: finished"] = score["finished"]
            figures[f"{sensor}, {method}: error [mm]"] = 1e3 * score["rms_error"]
    return figures


def compounding(seed: int) -> Figures:
    """A policy that sees its own motion beside the scan can learn to repeat that. Each method has two laps."""
    figures = {}
    with trained(rig_of("car", **CAR, **MODEL), seed) as model:
        for method, rounds in (("cloning", 0), ("dagger", 1)):
            teaching = {"method": method, "sees": ["motion", "scan"], "demonstrations": 2 - rounds, "rounds": rounds}
            with going_on(model, rig_of("car", **CAR, **MODEL, teaching=teaching)) as run:
                score = tried(run, 3)
            figures |= {f"{method}: finished": score["finished"], f"{method}: error [mm]": 1e3 * score["rms_error"]}
    return figures


def poor_teacher(seed: int) -> Figures:
    costs, variants = (
        {},
        {
            "DAgger": {"method": "dagger"},
            "AggreVaTe": {"method": "aggrevate"},
            "AggreVaTeD": {"method": "aggrevated"},
            "AggreVaTeD, plain": {"method": "aggrevated", "natural_gradient": False},
            "AggreVaTeD, recurrent on the course alone": {"method": "aggrevated", "memory": True, "sees": ["course"]},
        },
    )
    with trained(rig_of("car", **CAR, **MODEL), seed) as model:
        for name, keys in variants.items():
            teaching = {
                "teacher": "my_teacher:pursue",
                "demonstrations": 1,
                "rounds": 2 if name == "DAgger" else 1,
            } | keys
            with going_on(model, rig_of("car", **CAR, **MODEL, teaching=teaching)) as run:
                costs |= {} if costs else {"teacher": tried(run, 2, teacher=True)["cost"]}
                costs[name] = tried(run, 2)["cost"]
    ratios = {f"{name} / AggreVaTeD": costs[name] / costs["AggreVaTeD"] for name in ("teacher", "DAgger")}
    return {f"cost: {name}": cost for name, cost in costs.items()} | ratios


def inverse(seed: int) -> Figures:
    """Each style makes the same new moves on the robot, and is charged the demonstrator's own weights."""

    def rig_for(method: str) -> Rig:
        return rig_of(
            "arm", **MODEL, **OPERATOR, teaching={"method": method, "teacher": "person", "demonstrations": 10}
        )

    with trained(rig := rig_for("maxent"), seed) as run, going_on(run, rig_for("apprenticeship"), again=True) as other:
        task, version, rng = build_task(rig), run.version(), generator(seed, Stream.EVALUATION)
        true, rests = draw_wishes(rig, task, seed).style, [task.start]
        styles = {"maximum entropy": version.taught["style"], "apprenticeship": other.version().taught["style"]}
    for _ in range(4):
        rests.append(task.course(rng, rests[-1], rig.model(version).weights).states[0])

    def cost(style: Array | None, plant: Any) -> float:
        total, every = 0.0, round(0.04 / rig.dt)
        for start, goal in itertools.pairwise(rests[1:]):
            one = Pass(Reference(Moves(rig).join(start, goal, style), rig.dt), np.random.default_rng(0), 0.3)
            e, v = np.split(run_guarded(rig, plant, version, 1.0, one).states[::every] - goal, 2, axis=1)
            total += (true * np.stack([e**2, v**2, (np.diff(v, axis=0, append=0) / 0.04) ** 2], axis=2)).sum()
        return total

    with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        best = cost(true, plant)
        return {
            f"{name} / demonstrator": cost(own, plant) / best for name, own in (styles | {"untaught": None}).items()
        }


def drilled_success(weights: dict[str, Array], drill: Drill) -> float:
    skill, count = Skill(weights), 48
    drill.begin(count, np.random.default_rng(0))
    skill.begin(np.zeros((count, len(weights["most"]))))
    for _ in range(50):
        drill.step(skill.act(drill.observe(), drill.time)[0], 2)
    return float(
        np.mean(np.abs(drill.states - drill.course.rows(drill.rows))[:, : len(weights["most"])].max(axis=1) < 0.05)
    )


def states_alone(seed: int) -> Figures:
    """The episodes are imagined, and counted until 90% of new imagined reaches succeed."""
    teaching = {"method": "fail", "demonstrations": 25, "rounds": 0}
    with trained(rig := rig_of("arm", **MODEL, teaching=teaching), seed) as run:
        task, version, rng = build_task(rig), run.version(), generator(seed, Stream.EVALUATION)
        lessons = [episode for episode in run.episodes if episode.lesson]
        told = [one for episode in lessons for one in in_hindsight(rig, task, rig.model(version).weights, episode)]
        figures = {"FAIL: success on the robot": tried(run, 10)["finished"]}
    data, test = [one.shown.observations for one in told], Drill.drawn(rig, task, version, rng)
    for pairs in (12, 18, 24, 48, 96, 192):
        if drilled_success(fail(data, drill := drill_of(rig, version, told), rng, pairs), test) >= 0.9:
            break
    figures["FAIL: episodes"] = drill.episodes
    for i, weights in enumerate(gail(data, drill := drill_of(rig, version, told), rng, **GAIL)):
        if drill.episodes >= MOST_IMAGINED or (i % 2 and drilled_success(weights, test) >= 0.9):
            break
    return figures | {"GAIL: episodes": drill.episodes, "GAIL / FAIL": drill.episodes / figures["FAIL: episodes"]}


def smoothness(seed: int) -> Figures:
    def rig_for(method: str) -> Rig:
        teaching = {"method": method, "teacher": "person", "demonstrations": 2, "rounds": 0}
        return rig_of("car", **CAR, **MODEL, **OPERATOR, teaching=teaching)

    with trained(rig_for("simile"), seed) as run, going_on(run, rig_for("cloning"), again=True) as other:
        scores = {"SIMILE": tried(run, 2), "cloning": tried(other, 2)}
    figures = {f"{name}: {key}": own[key] for key in ("finished", "jerk") for name, own in scores.items()}
    figures |= {f"{name}: error [mm]": 1e3 * own["rms_error"] for name, own in scores.items()}
    return figures | {
        f"{key}: SIMILE / cloning": scores["SIMILE"][own] / scores["cloning"][own]
        for key, own in (("jerk", "jerk"), ("error", "rms_error"))
    }


PARTS = {
    own.__name__: own for own in (interventions, sensors, compounding, poor_teacher, inverse, states_alone, smoothness)
}
TARGETS = {
    **{f"{name}: operator's time [s]": ("≤", 60) for name in ("arm", "helicopter", "car")},
    **{f"{name}: five clean episodes": ("≥", 1) for name in ("arm", "helicopter", "car", "HG-DAgger")},
    "car / HG-DAgger": ("≤", 0.5),
    "scan, dagger: finished": ("≥", 0.95),
    "camera, dagger: finished": ("≥", 0.8),
    "teacher / AggreVaTeD": (">", 1),
    "DAgger / AggreVaTeD": (">", 1),
    "maximum entropy / demonstrator": ("≤", 1.05),
    "apprenticeship / demonstrator": ("≤", 1.05),
    "FAIL: success on the robot": ("≥", 0.9),
    "GAIL / FAIL": (">", 1),
    "jerk: SIMILE / cloning": ("≤", 0.5),
    "error: SIMILE / cloning": ("≤", 1),
}


if __name__ == "__main__":
    run_parts(__doc__, PARTS, TARGETS)
