"""Judging and improving policies from logs of scripted drivers, and starting from earlier runs. Name parts to run those."""

import itertools
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np
import scipy.stats
import torch
from common import Figures, over_seeds, print_table, rig_of, seed_parser, trained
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
from robot_learning.tasks.track import Track
from robot_learning.workflows.evaluate import score, unseen_passes
from robot_learning.workflows.improve import best_program, build_assessor, improve
from robot_learning.workflows.inherit import inherit
from robot_learning.workflows.robot_time import robot_seconds
from robot_learning.workflows.train import train
from robot_learning.workflows.trials import Pass, run_guarded

LIMITS, TRACKS, KNOTS, NEAR = {"error": 0.1, "acceleration": 1.6}, 5, 120, 1.1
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
        truths = [truth(rig, plant, assessor.version, own, 1 + 2 * (kind != "car")) for own in teachers]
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


def online(seed: int) -> Figures:
    """The policy that `train` learns on the robot tracks the best lap that the limits allow."""
    with trained(rig := rig_of("car"), seed) as run:
        version, task = run.version(), build_task(rig)
    line, steps = _optimal_lap(task.track, *LIMITS.values())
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
            laps = {"ours": truth(rig, plant, run.version(), count=2), "online": online(seed)}
    laps["driver"] = {name: float(reported(name, own.mean())) for name, own in measures.items()}
    figures = {f"{who}: {name}": own[name] for name in ("time", *LIMITS) for who, own in laps.items()}
    ratios = {f"time: ours / {who}": laps["ours"]["time"] / laps[who]["time"] for who in ("driver", "online")}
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


NEW_TASKS = {
    "arm": lambda: (
        rig_of("arm").following(path := Path(__file__).with_name("sweep.csv"), path.read_bytes()),
        rig_of("arm"),
    ),
    "helicopter": lambda: (rig_of("helicopter", task={"kind": "hover"}), rig_of("helicopter")),
    "car": lambda: (rig_of("car"), rig_of("car", task={"track": 7})),
}


def _curve(run: Run, seed: int, passes: list[Pass]) -> list[tuple[float, float]]:
    """Return the robot time and the policy's error, for each version in force."""
    rig, curve = run.rig, []
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        for update in run.updates:
            trials = [run_guarded(rig, plant, run.version(update.version), 1.0, one) for one in passes]
            curve.append((sum(robot_seconds(rig, run.driven(update.episode))), score(rig, trials)["rms_error"]))
    return curve


def earlier(seed: int) -> Figures:
    """The robot time until the policy's error is within a tenth of the last that it has from scratch."""
    figures = {}
    for name, tasks in NEW_TASKS.items():
        old, new = tasks()
        with trained(old, seed) as first, trained(new, seed) as scratch, tempfile.TemporaryDirectory() as folder:
            inherit(new.setup, first, Path(folder), same=True)
            for _ in train(new, Path(folder), episodes=2):
                pass
            passes = unseen_passes(build_task(new), seed, scratch.model, scratch.model)[:1]
            curves = {"from scratch": _curve(scratch, seed, passes), "inherited": _curve(Run(folder), seed, passes)}
        aim = NEAR * curves["from scratch"][-1][1]
        times = {how: next((time for time, error in own if error <= aim), np.inf) for how, own in curves.items()}
        figures |= {f"{name}, {how} [s]": own for how, own in times.items()}
        figures[f"{name}: inherited / from scratch"] = times["inherited"] / times["from scratch"]
    return figures


PARTS = {kind: partial(evaluation, kind) for kind in POLICIES} | {
    own.__name__: own for own in (constrained, program, earlier)
}
TARGETS = {
    **{f"{source}: rank correlation of the cost": ("≥", 0.9) for source in ("logs", "model")},
    **{f"{source}: median error of {name}": ("≤", 0.1) for source in ("logs", "model") for name in MEASURES},
    **{f"{source}: intervals that cover": ("≥", 0.9) for source in ("logs", "model")},
    **{f"ours: {name}": ("≤", limit) for name, limit in LIMITS.items()},
    **{f"{name}: inherited / from scratch": ("≤", 0.5) for name in NEW_TASKS},
    "time: ours / driver": ("≤", 1),
    "time: ours / online": ("≤", 1.05),
    "learning [s]": ("≤", 180),
    "finished, of 20": ("≥", 20),
    "time saved on the starting program": ("≥", 0.15),
}


def main() -> None:
    parser = seed_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.parts:
        print(f"\n{name}\n")
        print_table(over_seeds(PARTS[name], arguments), TARGETS, arguments)


if __name__ == "__main__":
    main()
