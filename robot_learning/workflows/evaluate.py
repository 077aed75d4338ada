"""Compare controllers on paired references and noise that training never saw."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from robot_learning.control.rig import Rig
from robot_learning.control.scoring import succeeded
from robot_learning.control.task import Task
from robot_learning.errors import InputError
from robot_learning.learning.certificate import certify
from robot_learning.records.episode import Episode
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.version import Version
from robot_learning.robots.model import Model
from robot_learning.runs.run import Run
from robot_learning.tasks.build import build_task
from robot_learning.workflows import baselines
from robot_learning.workflows.lessons import teaching_figures
from robot_learning.workflows.outside import Factory, run_outside
from robot_learning.workflows.robot_time import robot_seconds
from robot_learning.workflows.trials import Pass, Trial, mean_cost, run_guarded, run_trial

LONGEST_TEST = 60.0
"""No more passes are scored than fit in this time [s]."""
Announce = Callable[[str], None]


@dataclass(frozen=True)
class Evaluation:
    """Each controller's trials, and the figures that `evaluate --json` prints."""

    trials: dict[str, list[Trial]]
    figures: dict[str, Any]


def score(rig: Rig, trials: list[Trial]) -> dict[str, float]:
    """Return one controller's figures."""
    deviations = np.vstack([rig.deviations(trial.states, trial.desired) for trial in trials])
    kept = [succeeded(rig, t.states, t.desired) and not (t.stopped or t.broke_limits) for t in trials]
    changes = np.vstack([np.diff(trial.commands, axis=0, prepend=trial.commands[:1]) for trial in trials])
    return {
        "cost": float(np.average([mean_cost(rig, t) for t in trials], weights=[len(t.states) for t in trials])),
        "rms_error": float(np.sqrt(np.mean(deviations**2))),
        "success_rate": float(np.mean(kept)),
        "max_error": float(np.abs(deviations).max()),
        "command_roughness": float(np.sqrt(np.mean((changes / rig.robot.limits.input) ** 2))),
        "filtered_share": float(np.mean([trial.changed for trial in trials])),
        "pass_seconds": rig.dt * float(np.mean([len(trial.states) for trial in trials])),
    }


def unseen_passes(task: Task, seed: int, learned: Model, truth: Model) -> list[Pass]:
    """Return the passes that test a run of this seed."""
    passes, seconds = list[Pass](), 0.0
    for i in range(task.passes):
        target = task.unseen(generator(seed, Stream.EVALUATION, i, 0), learned.weights, truth.weights)
        if (seconds := seconds + target.duration) > LONGEST_TEST + 1e-6 and passes:
            break
        passes.append(Pass(target, generator(seed, Stream.EVALUATION, i, 1), task.settling))
    return passes


def _simulated(
    run: Run, version: Version, task: Task, outside: Mapping[str, Factory], announce: Announce, parallel: bool
) -> dict[str, list[Trial]]:
    from robot_learning.simulation.plants import build_plant
    from robot_learning.workflows import tuning
    from robot_learning.workflows.oracle import oracle_model, true_sensing

    rig, trials = run.rig, {}
    with closing(build_plant(rig.setup, rig.robot, run.seed)) as plant:
        oracle, learned, sensing = oracle_model(rig, plant), rig.model(version), true_sensing(plant)
        truth = oracle or learned
        passes = unseen_passes(task, run.seed, learned, truth)
        for name, factory in outside.items():  # First, so that a mistake in it shows at once.
            announce(f"Running {name}")
            trials[name] = [run_outside(rig, plant, factory, one) for one in passes]
        tunings = tuning.tunings(run, truth, bool(oracle), passes, announce, parallel)

        def classical(name: str, one: Pass) -> Trial:
            family = baselines.classical(rig)[name](rig, truth)
            return run_trial(rig, plant, family.controller(one.target, np.array(tunings[name])), one)

        def tuned(name: str, model: Model) -> Callable[[Pass], Trial]:
            return partial(run_guarded, rig, plant, baselines.tuned_version(rig, model, sensing, tunings[name]), 0.0)

        controllers: dict[str, Callable[[Pass], Trial]] = {
            **{name: partial(classical, name) for name in baselines.classical(rig)},
            "nominal": tuned("nominal", baselines.nominal_model(rig)),
            "expert": partial(run_guarded, rig, plant, version, 0.0),
            "policy": partial(run_guarded, rig, plant, version, 1.0),
            **({"oracle": tuned("oracle", oracle)} if oracle else {}),
        }
        for name, attempt in controllers.items():
            announce(f"Running {name}")
            trials[name] = [attempt(one) for one in passes]
    return {name: trials[name] for name in (*controllers, *outside)}


def _measured(rig: Rig, episodes: list[Episode]) -> dict[str, list[Trial]]:
    """Return the last episode that each controller had to itself."""
    trials = {}
    for episode in (episode for episode in episodes if not episode.lesson):
        streams = {name: stream[episode.own] for name, stream in episode.streams.items()}
        name = {0.0: "expert", 1.0: "policy"}.get(streams["trust"].max()) if streams["version"].max() else "nominal"
        if name:
            broke, changed = (
                bool(rig.robot.limits.violated(streams["state"]).any()),
                float(episode.changed[episode.own].mean()),
            )
            motion = streams["state"], streams["desired"], streams["sent"]
            trials[name] = [Trial(*motion, broke, bool(episode.fault), changed)]
    return trials


def evaluate(
    run: Run,
    announce: Announce = lambda _: None,
    episodes: int | None = None,
    outside: Mapping[str, Factory] | None = None,
    task: Task | None = None,
    parallel: bool = False,
) -> Evaluation:
    """Score a simulated run on its plant, or give a real run's measured errors.

    With `episodes`, score the run as it was after that many. `outside` are further controllers by
    name, and `task` replaces the run's own. With `parallel`, other processes tune the baselines.
    """
    rig, update = run.rig, run.update(episodes) if episodes else run.last_update()
    recorded = run.driven(episodes or np.inf)
    if run.origin == "simulated":
        trials = _simulated(
            run, run.version(update.version), task or build_task(rig), outside or {}, announce, parallel
        )
    elif outside or task:
        raise InputError(f"{run.folder}: is a real robot's run, and has no simulator to try anything else in.")
    else:
        trials = _measured(rig, recorded)
    figures = {
        "origin": run.origin,
        "version": update.version,
        "episodes": len(recorded),
        "robot_seconds": round(float(sum(robot_seconds(rig, recorded))), 6),
        "limit_violations": sum(int(rig.robot.limits.violated(episode.streams["state"]).sum()) for episode in recorded),
        "aborts": sum(bool(episode.fault) for episode in recorded),
        "certificate": asdict(certificate) if (certificate := certify(run, recorded)) else None,
        "teaching": teaching_figures(run, run.version(update.version), task or build_task(rig), recorded),
        "controllers": {name: score(rig, own) for name, own in trials.items()},
    }
    return Evaluation(trials, figures)
