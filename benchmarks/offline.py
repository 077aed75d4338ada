"""Judging and improving policies from scripted drivers' logs, and starting from earlier runs."""

import itertools
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np
import scipy.stats
from common import Figures, rig_of, run_parts, trained
from drivers import POLICIES, logged_run
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from robot_learning.control.measures import reported, step_measures
from robot_learning.control.rig import Rig
from robot_learning.control.teachers import FunctionTeacher
from robot_learning.learning.assessment import Assessor
from robot_learning.learning.tryout import Tryout
from robot_learning.methods.offline.propel import programs
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.tasks.flight import random_path
from robot_learning.tasks.track import Track
from robot_learning.workflows.evaluate import score, unseen_passes
from robot_learning.workflows.improve import best_program, build_assessor, improve
from robot_learning.workflows.inherit import inherit
from robot_learning.workflows.robot_time import robot_seconds
from robot_learning.workflows.train import train
from robot_learning.workflows.trials import Pass, run_guarded

LIMITS, TRACKS, KNOTS, NEAR = {"error": 0.1, "acceleration": 1.6}, 5, 120, 1.1
KINDS = ("arm", "helicopter", "car")
MEASURES = ("cost", "error", "acceleration", "effort", "time")


def truth(rig: Rig, plant: Any, version: Version, teacher: FunctionTeacher | None = None, count: int = 1) -> Figures:
    """Return the measures of passes on the simulator; none if one was stopped."""
    task, rng = build_task(rig), np.random.default_rng(1)
    tried = [Tryout(rig, task, plant, version, rng).steering(teacher) for _ in range(count)]
    return {n: float(reported(n, np.mean([one.means[n] for one in tried]))) for n in MEASURES} if all(tried) else {}


def evaluation(kind: str, seed: int) -> Figures:
    """A policy that gets no number counts as infinitely wrong, and as the worst."""
    with tempfile.TemporaryDirectory() as folder:
        run = logged_run(Path(folder), kind, seed)
        rig, assessor = run.rig, build_assessor(run, run.rig)
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        teachers = [FunctionTeacher(rig, "", own) for own in POLICIES[kind]]
        truths = [truth(rig, plant, assessor.version, own, 1 + (kind != "car")) for own in teachers]
    found = [(assessor.teacher(own).intervals, true) for own, true in zip(teachers, truths, strict=True) if true]
    figures = {"policies that finish": len(found)}
    for source in ("logs", "model"):
        true = np.array([[own[name] for name in MEASURES] for _, own in found])
        nothing = dict.fromkeys(MEASURES, (np.inf,) * 3)
        value, low, high = np.array([[own.get(source, nothing)[n] for n in MEASURES] for own, _ in found]).T
        numbered, errors = np.isfinite(value[0]), np.median(np.abs(value.T / true - 1), axis=0)
        figures[f"{source}: share with a number"] = numbered.mean()
        figures[f"{source}: rank correlation of the cost"] = scipy.stats.spearmanr(value[0], true[:, 0]).statistic
        figures |= {f"{source}: median error of {name}": own for name, own in zip(MEASURES, errors, strict=True)}
        figures[f"{source}: intervals that cover"] = ((true >= low.T) & (true <= high.T))[numbered].mean()
    return figures


def _optimal_lap(track: Track, error: float, acceleration: float) -> tuple[Track, np.ndarray]:
    """Return the line and the speeds of a point mass's quickest lap under the limits."""
    at, problem = np.linspace(0, len(track.points), KNOTS, endpoint=False).astype(int), ca.Opti()
    offsets, times = problem.variable(KNOTS), problem.variable(KNOTS)

    def onward(rows: ca.MX) -> ca.MX:
        return ca.vertcat(rows[1:, :], rows[0, :])

    points = track.points[at] + ca.repmat(offsets, 1, 2) * track.normals[at]
    velocities, between = (onward(points) - points) / ca.repmat(times, 1, 2), (times + onward(times)) / 2
    problem.minimize(lap := ca.sum1(times))
    problem.subject_to(ca.sum1(ca.sum2((onward(velocities) - velocities) ** 2) / between) <= acceleration**2 * lap)
    problem.subject_to([ca.dot(onward(offsets) ** 2, between) <= error**2 * lap, times >= 0.02])
    problem.set_initial(times, 0.15)
    problem.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    found = problem.solve()
    speeds = np.linalg.norm(found.value(velocities), axis=1)
    return Track.through(found.value(points), track.widths[at]), np.c_[found.value(times) * speeds, speeds]


def online(rig: Rig, version: Version, seed: int, steady: bool) -> Figures:
    """The policy that `train` learned on the robot tracks the best lap that the limits allow.

    If `steady`, that is of those that its task can ask for: the centre line, at one speed.
    """
    line, steps = _optimal_lap((task := build_task(rig)).track, *LIMITS.values())
    if steady:
        speed = np.sqrt(LIMITS["acceleration"] / np.sqrt(np.mean(task.track.curvatures**2)))
        line, steps = task.track, np.tile([task.track.length / KNOTS, speed], (KNOTS, 1))
    middles, distances = np.cumsum(steps[:, 0]) - steps[:, 0] / 2, np.linspace(0, 2 * line.length, 2 * len(line.points))
    speeds = CubicSpline(np.r_[middles, middles[0] + line.length], steps[[*range(KNOTS), 0], 1], bc_type="periodic")
    ramps = np.sqrt(3 * np.minimum(distances, distances[-1] - distances))
    states = task.pacing.states(line, distances, np.minimum(speeds(distances), ramps), 0.03)
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        trial = run_guarded(rig, plant, version, 1.0, Pass(Reference(states, rig.dt), np.random.default_rng(0), 1.0))
    gone = rig.dt * np.cumsum(np.hypot(*trial.desired[:, 3:5].T)) / line.length
    states, commands = (own[(gone > 0.5) & (gone <= 1.5)] for own in (trial.states, trial.commands))
    nearest = KDTree(task.track.points).query(states[:, :2])[1]
    offsets = ((states[:, :2] - task.track.points[nearest]) * task.track.normals[nearest]).sum(axis=1)
    squares = {"error": offsets**2, "acceleration": step_measures(rig, states, states, commands)["acceleration"]}
    return {"time": len(states) * rig.dt} | {name: np.sqrt(own.mean()) for name, own in squares.items()}


def constrained(seed: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        run, began = logged_run(Path(folder), "car", seed, constraints=LIMITS), time.perf_counter()
        improve(run, rig := run.rig, program=False)
        seconds, measures = time.perf_counter() - began, build_assessor(run, rig).experience.measures
        with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
            laps = {"ours": truth(rig, plant, run.version(), count=2)}
    with trained(rig_of("car"), seed) as run:
        laps |= {who: online(run.rig, run.version(), seed, who == "online") for who in ("online", "best lap")}
    laps["driver"] = {name: float(reported(name, own.mean())) for name, own in measures.items()}
    figures = {f"{who}: {name}": own[name] for name in ("time", *LIMITS) for who, own in laps.items()}
    ratios = {f"time: ours / {who}": laps["ours"]["time"] / laps[who]["time"] for who in list(laps)[1:]}
    return figures | ratios | {"learning [s]": seconds}


def program(seed: int) -> Figures:
    """One model is learned, on the first track. Each track then has a program, which is tried on the others."""
    rigs = [rig_of("car", task={"track": TRACKS * seed + i}, learning={"episodes": 2}) for i in range(TRACKS)]
    with trained(rigs[0], seed) as run:
        version, episodes = run.version(), run.episodes
    assessors = [Assessor(rig, build_task(rig), version, episodes, seed) for rig in rigs]
    firsts = [next(programs(own.rig, own.task, version, np.random.default_rng(0))) for own in assessors]
    lasts, laps = [best_program(own, seed)[0] for own in assessors], []
    with closing(build_plant(rigs[0].setup, rigs[0].robot, seed)) as plant:
        for i, j in itertools.permutations(range(TRACKS), 2):
            laps.append(
                [truth(rigs[j], plant, version.with_skill(own[i])).get("time", np.nan) for own in (firsts, lasts)]
            )
    first, last = np.array(laps).T
    return {
        "finished, of 20": np.isfinite(last).sum(),
        "the starting program's, of 20": np.isfinite(first).sum(),
        "lap [s]": np.nanmean(last),
        "time saved on the starting program": 1 - np.nanmean(last / first),
    }


def _new_task(kind: str, seed: int) -> Rig:
    """Return the arm's sweep, a random path to fly, or another track."""
    if kind == "car":
        return rig_of(kind, task={"track": seed})
    rig, path = rig_of(kind), Path(__file__).with_name("sweep.csv")
    if kind == "arm":
        return rig.following(path, path.read_bytes())
    poses = random_path(np.random.default_rng(seed), np.r_[rig.robot.home[:3], 0], 15.0, rig.dt)
    rows = [",".join(map(str, [k * rig.dt, *pose])) for k, pose in enumerate(poses)]
    return rig.following(Path("path.csv"), "\n".join(["time,x,y,z,yaw", *rows]).encode())


def earlier(seed: int) -> Figures:
    """The robot time until the policy's error on a new task is within a tenth of the last that it has from scratch."""
    figures = {}
    for kind in KINDS:
        rig, times = _new_task(kind, seed), {}
        with ExitStack() as stack:
            old, scratch = (stack.enter_context(trained(own, seed)) for own in (rig_of(kind), rig))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            plant = stack.enter_context(closing(build_plant(rig.setup, rig.robot, seed)))
            (one, *_), first = (
                unseen_passes(build_task(rig), seed, scratch.model, scratch.model),
                inherit(rig.setup, old, folder, True),
            )
            error = partial(_error, rig, plant, one)
            aim, later = NEAR * error(scratch.version()), stack.enter_context(closing(train(rig, folder)))
            for how, run, updates in (
                ("from scratch", scratch, scratch.updates),
                ("inherited", Run(folder), itertools.chain([first], (update for _, update in later))),
            ):
                last = next((own.episode for own in updates if error(run.version(own.version)) <= aim), 0)
                times[how] = sum(robot_seconds(rig, run.driven(last))) if last else np.inf
        figures |= {f"{kind}, {how} [s]": own for how, own in times.items()}
        figures[f"{kind}: inherited / from scratch"] = times["inherited"] / times["from scratch"]
    return figures


def _error(rig: Rig, plant: Any, one: Pass, version: Version) -> float:
    return score(rig, [run_guarded(rig, plant, version, 1.0, one)])["rms_error"]


PARTS = {kind: partial(evaluation, kind) for kind in POLICIES} | {
    own.__name__: own for own in (constrained, program, earlier)
}
TARGETS = {
    **{f"{source}: rank correlation of the cost": ("≥", 0.9) for source in ("logs", "model")},
    **{f"{source}: median error of {name}": ("≤", 0.1) for source in ("logs", "model") for name in MEASURES},
    **{f"{source}: intervals that cover": ("≥", 0.9) for source in ("logs", "model")},
    **{f"ours: {name}": ("≤", limit) for name, limit in LIMITS.items()},
    **{f"{name}: inherited / from scratch": ("≤", 0.5) for name in KINDS},
    "time: ours / driver": ("≤", 1),
    "time: ours / online": ("≤", 1.05),
    "time: ours / best lap": ("≤", 1.05),
    "learning [s]": ("≤", 180),
    "finished, of 20": ("≥", 20),
    "time saved on the starting program": ("≥", 0.15),
}


if __name__ == "__main__":
    run_parts(__doc__, PARTS, TARGETS)
