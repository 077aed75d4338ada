"""Train and evaluate the helicopter, the car and the cart-pole over many seeds."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from common import (
    CERTIFICATE,
    Figures,
    certificate_figures,
    draw_curves,
    over_seeds,
    print_table,
    rig_of,
    seed_parser,
    trained,
)

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.records.reference import Reference
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.tasks.driving import HALF_WIDTH
from robot_learning.tasks.flight import random_path
from robot_learning.tasks.track import Track
from robot_learning.workflows.classical.pursuit import PredictingPursuit, Pursuit
from robot_learning.workflows.evaluate import evaluate, score, unseen_passes
from robot_learning.workflows.oracle import oracle_model
from robot_learning.workflows.robot_time import robot_seconds
from robot_learning.workflows.trials import Pass, Trial, run_guarded, run_trial

SAFE = {"limit violations and aborts": ("≤", 0), "share of the policy's steps changed": ("≤", 0.01), **CERTIFICATE}
FLIGHT = {
    "error: nominal / policy": ("≥", 1.7),
    "error: pid / policy": ("≥", 3),
    "cost: nominal / policy": ("≥", 3),
    "cost: policy / oracle": ("≤", 1.1),
}
TARGETS = {
    "helicopter": SAFE | FLIGHT | {f"new path, {name}": target for name, target in FLIGHT.items()},
    "car": SAFE
    | {
        "error: nominal / policy": ("≥", 2),
        "error: pid / policy": ("≥", 5),
        "error: pid_predicting / policy": ("≥", 1.5),
        "departures while learning": ("≤", 0),
    },
    "race": SAFE
    | {
        "policy, time saved on centre-line pursuit": ("≥", 0.12),
        "policy / true friction": ("≤", 1.1),
        "departures while learning": ("≤", 0),
    },
    "cartpole": SAFE | {"success": ("≥", 0.95)},
    "no-physics": SAFE | {"success": ("≥", 0.85)},
}
PURSUIT_GRIPS, LOOK_AHEADS = np.arange(0.7, 1.8, 0.025), (0.05, 0.1, 0.15, 0.2, 0.27, 0.35, 0.45)


def common_figures(figures: Figures) -> Figures:
    """Return the rows that every robot has."""
    return {
        "robot time [s]": figures["robot_seconds"],
        "limit violations and aborts": figures["limit_violations"] + figures["aborts"],
        "share of the policy's steps changed": figures["controllers"]["policy"]["filtered_share"],
    }


def comparison(figures: Figures, costs: bool) -> Figures:
    """Return each controller's error, and the ratios to the policy's."""
    error, cost = ({name: own[key] for name, own in figures["controllers"].items()} for key in ("rms_error", "cost"))
    rows = {f"{name} [mm]": 1e3 * value for name, value in error.items() if name != "expert"}
    rows |= {
        f"error: {name} / policy": error[name] / error["policy"] for name in error if name.startswith(("n", "pid"))
    }
    ratios = {"nominal / policy": cost["nominal"] / cost["policy"], "policy / oracle": cost["policy"] / cost["oracle"]}
    return rows | {f"cost: {name}": ratio for name, ratio in ratios.items() if costs}


def curves(run: Run, figures: Figures, key: str, scale: float) -> Figures:
    """Return the policy's figure on the test passes after each episode, beside the baselines'."""
    rig, times = run.rig, np.cumsum(robot_seconds(run.rig, run.episodes))
    with closing(build_plant(rig.setup, rig.robot, run.seed)) as plant:
        passes = unseen_passes(build_task(rig), run.seed, run.model, oracle_model(rig, plant) or run.model)
        versions = [run.version(update.version) for update in run.updates]
        values = [score(rig, [run_guarded(rig, plant, v, 1.0, one) for one in passes])[key] for v in versions]
    others = {name: own[key] for name, own in figures["controllers"].items() if name not in ("expert", "policy")}
    lines = {"policy": values} | {name: [value] * len(times) for name, value in others.items()}
    return {name: np.c_[times, scale * np.array(line)].tolist() for name, line in lines.items()}


def helicopter(seed: int) -> Figures:
    """The funnel, and then a random path of 15 s that neither the robot nor the policy has seen."""
    with trained(rig := rig_of("helicopter"), seed) as run:
        figures = evaluate(run).figures
        path = random_path(np.random.default_rng([seed, 1]), np.r_[rig.robot.home[:3], 0], 15.0, rig.dt)
        rows = [",".join(map(repr, [k * rig.dt, *row])) for k, row in enumerate(path.tolist())]
        task = build_task(rig.following(Path("path.csv"), "\n".join(["time,x,y,z,yaw", *rows]).encode()))
        other = evaluate(run, task=task).figures
        new = comparison(other, True) | {"steps changed": other["controllers"]["policy"]["filtered_share"]}
        return (
            comparison(figures, True)
            | {f"new path, {name}": value for name, value in new.items()}
            | common_figures(figures)
            | certificate_figures(figures)
            | curves(run, figures, "rms_error", 1e3)
        )


def placed(track: Track, states: Array) -> tuple[Array, bool]:
    """Return how far along the centre line each state has come, and whether the car's body ever left the track."""
    nearest = np.linalg.norm(states[:, None, :2] - track.points, axis=2).argmin(axis=1)
    away, normals = states[:, :2] - track.points[nearest], track.normals[nearest]
    along = track.distances[nearest] + away[:, 0] * normals[:, 1] - away[:, 1] * normals[:, 0]
    left = (away * normals).sum(axis=1)
    off = (np.c_[-left, left] + HALF_WIDTH > track.widths[nearest]).any()
    gone = np.unwrap(along, period=track.length)
    return gone - gone[0], bool(off)


def departures(run: Run) -> int:
    track = build_task(run.rig).track
    return sum(placed(track, episode.streams["state"])[1] for episode in run.episodes)


def car(seed: int) -> Figures:
    """Three tracks that it has not driven, at the speed that takes 90% of the true grip in the tightest bend."""
    with trained(rig_of("car"), seed) as run:
        figures = evaluate(run).figures
        rows = comparison(figures, False) | common_figures(figures) | {"departures while learning": departures(run)}
        return rows | certificate_figures(figures) | curves(run, figures, "rms_error", 1e3)


def race(seed: int) -> Figures:
    """A flying lap. Pure pursuit knows the true friction, and gets its fastest pace and look-ahead."""
    rig = rig_of("car", task={"kind": "race", "speed": 15, "track": seed})
    with trained(rig, seed) as run, closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        task, truth, friction = build_task(rig), oracle_model(rig, plant), run.version().model["friction"][0]

        def two_laps(line: Track, grip: float) -> Pass:
            return Pass(Reference(task.laps(line, grip, 2.0), rig.dt), np.random.default_rng(seed), task.settling)

        def lap_time(states: Array) -> float:
            gone, off = placed(task.track, states)
            marks = np.array([0.5, 1.5]) * task.track.length
            times = np.interp(marks, np.maximum.accumulate(gone), rig.dt * np.arange(len(gone)))
            return np.inf if off or gone.max() < marks[1] else float(times[1] - times[0])

        def fastest(line: Track, drivers: list[Callable[[Pass], Trial]]) -> float:
            """Each driver goes faster for as long as it stays on track, from the best pace so far."""
            best, pace = np.inf, 0
            for drive in drivers:
                for stride in (4, 1):
                    while pace + stride < len(PURSUIT_GRIPS):
                        time = lap_time(drive(two_laps(line, PURSUIT_GRIPS[pace + stride] * plant.friction)).states)
                        if not time < best:
                            break
                        best, pace = time, pace + stride
            return best

        def pursuer(family: type[Pursuit], *gains: float) -> Callable[[Pass], Trial]:
            return lambda one: run_trial(rig, plant, family(rig, truth).controller(one.target, np.array(gains)), one)

        drivers = [pursuer(Pursuit, 0.2, ahead, 1.0) for ahead in LOOK_AHEADS]
        drivers += [pursuer(PredictingPursuit, 0.2, ahead, 1.0, 0.0, 0.1) for ahead in LOOK_AHEADS[:5]]
        trial = run_guarded(rig, plant, run.version(), 1.0, two_laps(task.line, rig.config.task.grip * friction))
        policy, centre = lap_time(trial.states), fastest(task.track, drivers)
        same = fastest(task.line, drivers)
        task.pacing.wheels = 0.0, 100.0  # Each axle at the true friction, with no margin for its inner wheel.
        ideal = lap_time(two_laps(task.line, plant.friction).target.states)
        centre = min(centre, fastest(task.track, drivers))
        return {
            "policy [s]": policy,
            "centre-line pursuit [s]": centre,
            "pursuit on the same line [s]": same,
            "true friction [s]": ideal,
            "policy, time saved on centre-line pursuit": 1 - policy / centre,
            "policy / true friction": policy / ideal,
            "friction found / true": friction / plant.friction,
            "robot time [s]": sum(robot_seconds(rig, run.episodes)),
            "limit violations and aborts": sum(bool(episode.fault) for episode in run.episodes),
            "departures while learning": departures(run),
            "share of the policy's steps changed": trial.changed,
        }


def swing_up(rig: Rig, seed: int, episodes: int) -> Figures:
    with trained(rig, seed) as run:
        figures = evaluate(run, episodes=episodes).figures
        rates = {name: own["success_rate"] for name, own in figures["controllers"].items()}
        rows = {"success": rates["policy"]} | {f"success of {name}": rates[name] for name in ("pid", "nominal")}
        return rows | common_figures(figures) | curves(run, figures, "success_rate", 1)


def cartpole(seed: int) -> Figures:
    """Twenty tries by the policy alone, after one episode on physics that is up to 50% wrong."""
    return swing_up(rig_of("cartpole"), seed, 1)


def no_physics(seed: int) -> Figures:
    """The same after three episodes with no model, on exactly MC-PILCO's cart-pole."""
    rig = rig_of("cartpole", robot={"physics": False}, sim={"mass": 1, "size": 1}, learning={"episodes": 5})
    return swing_up(rig, seed, 3)


def main() -> None:
    """Print a table for each robot."""
    jobs = {"helicopter": helicopter, "car": car, "race": race, "cartpole": cartpole, "no-physics": no_physics}
    parser = seed_parser(__doc__)
    parser.add_argument("names", nargs="*", help=f"of: {', '.join(jobs)} (default: all)")
    arguments, panels = parser.parse_args(), {}
    for name in arguments.names or jobs:
        print(f"\n{name}: {jobs[name].__doc__}\n")
        print_table(rows := over_seeds(jobs[name], arguments), TARGETS[name], arguments)
        if "policy" in rows[0]:
            panels[name, "robot time [s]", "share of tries" if "success" in rows[0] else "RMS error [mm]"] = rows
    if arguments.curves:
        draw_curves(panels, arguments.curves)


if __name__ == "__main__":
    main()
