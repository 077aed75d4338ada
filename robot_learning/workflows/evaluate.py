"""Compare controllers on paired references and noise that training never saw."""

import hashlib
import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import robot_learning
from robot_learning.control.design import cost_weights, full_bandwidth
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.files import cache_folder, write_atomically
from robot_learning.records.episode import Episode
from robot_learning.records.plant import Plant
from robot_learning.records.reference import Reference
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.version import Version
from robot_learning.robots.model import Model
from robot_learning.runs.run import Run
from robot_learning.workflows.baselines import Pid, nominal_with, oracle_with, tune_nominal, tune_oracle, tune_pid
from robot_learning.workflows.trials import Pass, Trial, run_guarded, run_trial

PASSES, LONGEST_TEST, LONGEST_TUNING = 3, 60.0, 10.0
"""Random passes scored, unless they would take longer than `LONGEST_TEST`; and the part of each that tunes [s]."""
Announce = Callable[[str], None]


@dataclass(frozen=True)
class Evaluation:
    """Each controller's trials, and the figures that `evaluate --json` prints."""

    trials: dict[str, list[Trial]]
    figures: dict[str, Any]


def score(rig: Rig, trials: list[Trial]) -> dict[str, float]:
    """Return one controller's figures."""
    errors, coordinates = np.vstack([trial.errors for trial in trials]), len(rig.robot.coordinates)
    worst = [np.abs(trial.errors[:, :coordinates]).max() for trial in trials]
    kept = [
        w <= rig.config.control.tube and not (t.stopped or t.broke_limits) for w, t in zip(worst, trials, strict=True)
    ]
    changes = np.vstack([np.diff(trial.commands, axis=0, prepend=trial.commands[:1]) for trial in trials])
    return {
        "cost": float(np.mean(errors**2 @ cost_weights(rig, full_bandwidth(rig, rig.dt))["error_weights"])),
        "rms_error": float(np.sqrt(np.mean(errors[:, :coordinates] ** 2))),
        "success_rate": float(np.mean(kept)),
        "max_error": float(max(worst)),
        "command_roughness": float(np.sqrt(np.mean((changes / rig.robot.limits.input) ** 2))),
        "filtered_share": float(np.mean([trial.changed for trial in trials])),
    }


def _tunings(run: Run, plant: Plant, truth: Model, passes: list[Pass], announce: Announce) -> dict[str, Any]:
    """Return the baselines' gains. Tuning is most of the work, and is cached by all that it depends on."""
    rig, setup = run.rig, run.rig.setup
    key = hashlib.sha256(repr((run.seed, setup.config, setup.urdf, setup.reference, truth.weights.tolist())).encode())
    for source in sorted(Path(robot_learning.__file__).parent.rglob("*.py")):
        key.update(source.read_bytes())
    path = cache_folder() / f"{key.hexdigest()}.json"
    if not path.exists():
        passes = [(Reference(whole.states[: round(LONGEST_TUNING / rig.dt)], rig.dt), noise) for whole, noise in passes]
        announce("Tuning the PID on the true plant")
        pid = tune_pid(rig, plant, truth, passes)
        announce("Tuning the nominal expert's observer")
        tunings: dict[str, Any] = {"pid": pid.tolist(), "nominal": tune_nominal(rig, plant, passes)}
        if truth.sensing:
            tunings["oracle"] = tune_oracle(rig, plant, truth, passes[0])
        write_atomically(path, json.dumps(tunings).encode())
    return dict(json.loads(path.read_bytes()))


def _simulated(run: Run, version: Version, announce: Announce) -> dict[str, list[Trial]]:
    from robot_learning.simulation.plants import build_plant
    from robot_learning.workflows.oracle import oracle_model

    rig, task, trials = run.rig, Task(run.rig), {}
    references = [task.draw(generator(run.seed, Stream.EVALUATION, i, 0)) for i in range(PASSES)]
    references = references[: 1 if task.file else max(int(LONGEST_TEST / references[0].duration), 1)]
    passes = [(reference, generator(run.seed, Stream.EVALUATION, i, 1)) for i, reference in enumerate(references)]
    with closing(build_plant(rig.setup, rig.robot, run.seed)) as plant:
        oracle = oracle_model(rig, plant.draw)
        truth = oracle or rig.model(version)
        tunings = _tunings(run, plant, truth, passes, announce)

        def guarded(version: Version, trust: float) -> Callable[[Reference, np.random.Generator], Trial]:
            return lambda reference, noise: run_guarded(rig, plant, version, trust, reference, noise)

        def pid(reference: Reference, noise: np.random.Generator) -> Trial:
            return run_trial(rig, plant, Pid(rig, reference, np.array(tunings["pid"]), truth.delay), reference, noise)

        controllers = {
            "pid": pid,
            "nominal": guarded(nominal_with(rig, *tunings["nominal"]), 0.0),
            "expert": guarded(version, 0.0),
            "policy": guarded(version, 1.0),
        }
        if oracle:
            controllers["oracle"] = guarded(oracle_with(rig, oracle, tunings["oracle"]), 0.0)
        for name, attempt in controllers.items():
            announce(f"Running {name}")
            trials[name] = [attempt(*one) for one in passes]
    return trials


def _measured(rig: Rig, episodes: list[Episode]) -> dict[str, list[Trial]]:
    """Return the last episode that each controller had to itself."""
    trials = {}
    for episode in episodes:
        streams = episode.streams
        name = {0.0: "expert", 1.0: "policy"}.get(streams["trust"].max()) if streams["version"].max() else "nominal"
        if name:
            (errors,) = rig.dynamics.difference(streams["state"], streams["desired"])
            broke = bool(rig.robot.limits.violated(streams["state"]).any())
            trials[name] = [Trial(errors, streams["sent"], broke, bool(episode.fault), float(episode.changed.mean()))]
    return trials


def evaluate(run: Run, announce: Announce = lambda _: None, episodes: int | None = None) -> Evaluation:
    """Score a simulated run on its plant, or give a real run's measured errors.

    With `episodes`, score the run as it was after that many.
    """
    rig, update = run.rig, run.update(episodes) if episodes else run.last_update()
    recorded = run.episodes[:episodes]
    trials = (
        _measured(rig, recorded) if run.origin == "real" else _simulated(run, run.version(update.version), announce)
    )
    figures = {
        "origin": run.origin,
        "version": update.version,
        "episodes": len(recorded),
        "robot_seconds": round(sum(episode.seconds for episode in recorded), 6),
        "limit_violations": sum(int(rig.robot.limits.violated(episode.streams["state"]).sum()) for episode in recorded),
        "aborts": sum(bool(episode.fault) for episode in recorded),
        "controllers": {name: score(rig, own) for name, own in trials.items()},
    }
    return Evaluation(trials, figures)
