"""The published methods, against their own peers and against the default."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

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
from trpo import Trpo

from robot_learning.control.rig import Rig
from robot_learning.methods.build import build_learner
from robot_learning.records.version import Version
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.evaluate import evaluate, score, unseen_passes
from robot_learning.workflows.train import train
from robot_learning.workflows.trials import run_guarded

UNFILTERED = {"control": {"tube": 5.0}, "limits": {"effort_rate": 1e4}}
"""The papers have no filter and no rate limit, so both are made too wide to matter."""
FIXED_COST = {"hover": 0.5, "funnel": 1.0}
STEPS = {
    "DPI": {"batch": 6, "policy_step": 1.0, "episodes": 72},
    "TRPO": {"batch": 6, "policy_step": 0.3, "episodes": 180},
}
"""Each one's best on seed 0, as `--sweep` prints them."""
SWEEP = [{"batch": batch, "policy_step": step, "episodes": 48} for batch in (3, 6) for step in (0.03, 0.1, 0.3, 1.0)]
TARGETS = {
    "DaCLyF after 20 / ours after 4": (">", 1),
    "TRPO's episodes / DPI's": (">", 1),
    "mean cost: one / robust": (">", 1),
    "worst cost: one / robust": (">", 1),
    "aborts": ("≤", 0),
    **CERTIFICATE,
}


def tested(rig: Rig, version: Version, seed: int, passes: int = 3) -> dict[str, float]:
    """Return the figures of a version's policy, alone and without noise, on the plant of a seed."""
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        chosen = unseen_passes(build_task(rig), seed, rig.model(version), rig.model(version))[:passes]
        return score(rig, [run_guarded(rig, plant, version, 1.0, one) for one in chosen])


def progress(rig: Rig, seed: int, every: int, key: str, **options: Any) -> Iterator[tuple[int, float, int]]:
    """Train, and yield the episodes so far, the policy's figure, and the aborts so far."""
    with tempfile.TemporaryDirectory() as folder:
        aborts = 0
        for episode, update in train(rig, Path(folder), seed, **options):
            aborts += bool(episode.fault)
            if episode.number % every == 0:
                yield episode.number, tested(rig, Run(folder).version(update.version), seed, 1)[key], aborts


def segway(epochs: int, seed: int) -> Figures:
    """The Segway's pitch error."""
    rig = rig_of("segway", learning={"method": "daclyf", "episodes": 20, "epochs": epochs}, **UNFILTERED)
    published = list(progress(rig, seed, 1, "rms_error"))
    with trained(ours := rig_of("segway"), seed) as run:
        figures = evaluate(run).figures
        own = [(u.episode, 1e3 * tested(ours, run.version(u.version), seed)["rms_error"]) for u in run.updates]
    errors = {name: 1e3 * own["rms_error"] for name, own in figures["controllers"].items()}
    return {
        "DaCLyF after 1, nearly its PD [mrad]": 1e3 * published[0][1],
        "DaCLyF after 20 [mrad]": 1e3 * published[-1][1],
        "DaCLyF at its best [mrad]": 1e3 * min(error for _, error, _ in published),
        **{f"{name} [mrad]": errors[name] for name in ("pid", "nominal", "policy", "oracle")},
        "DaCLyF after 20 / ours after 4": 1e3 * published[-1][1] / errors["policy"],
        "aborts": figures["aborts"] + figures["limit_violations"],
        "aborts of DaCLyF": published[-1][2],
        **certificate_figures(figures),
        "DaCLyF": [(number, 1e3 * error) for number, error, _ in published],
        "ours": own,
    }


def direct_rig(task: str, method: str, **learning: Any) -> Rig:
    learning = {"method": method, "expert_step": 10 * learning["policy_step"]} | learning
    return rig_of("helicopter", task={"kind": task, "laps": 1, "duration": 5}, learning=learning, **UNFILTERED)


def descent(task: str, name: str, steps: dict[str, Any], seed: int) -> list[tuple[int, float, int]]:
    learner = Trpo if name == "TRPO" else build_learner
    return list(progress(direct_rig(task, "local_dpi", **steps), seed, steps["batch"], "cost", learner_of=learner))


def episodes_needed(task: str, curve: list[tuple[int, float, int]]) -> int:
    """Return the episodes to the fixed cost; one more than were run, if it was never reached."""
    return next((number for number, cost, _ in curve if cost <= FIXED_COST[task]), curve[-1][0] + 1)


def against_trpo(task: str, seed: int) -> Figures:
    """Episodes to a fixed cost. The ratio is zero if DPI never gets there."""
    runs = {name: descent(task, name, steps, seed) for name, steps in STEPS.items()}
    needed = {name: episodes_needed(task, curve) for name, curve in runs.items()}
    return {
        **{f"{name}: episodes to a cost of {FIXED_COST[task]}": count for name, count in needed.items()},
        **{f"{name}: cost after {curve[-1][0]}": curve[-1][1] for name, curve in runs.items()},
        "TRPO's episodes / DPI's": needed["TRPO"] / needed["DPI"] * (needed["DPI"] <= STEPS["DPI"]["episodes"]),
        "aborts": runs["DPI"][-1][2],
        **{name: [point[:2] for point in curve] for name, curve in runs.items()},
    }


def sweep(task: str, seed: int) -> Figures:
    """The mean logarithm of the cost along each tuning's curve; lower is better."""
    curves = {f"{name} {steps}": descent(task, name, steps, seed) for name in STEPS for steps in SWEEP}
    return {name: np.mean(np.log10([cost for _, cost, _ in curve])) for name, curve in curves.items()}


def robust(seed: int) -> Figures:
    """The funnel on ten helicopters that neither policy has flown, after six steps on one or on seven."""
    figures, costs = {}, {}
    for name, method, plants in (("one", "local_dpi", 1), ("robust", "robust_dpi", 7)):
        rig = direct_rig("funnel", method, **STEPS["DPI"] | {"episodes": 6 * plants * STEPS["DPI"]["batch"]})
        with trained(rig, seed) as run:
            costs[name] = [tested(rig, run.version(), 10**6 + 10 * seed + i, 1)["cost"] for i in range(10)]
            figures["aborts"] = figures.get("aborts", 0) + sum(bool(episode.fault) for episode in run.episodes)
    for label, summary in (("mean", np.mean), ("worst", np.max)):
        figures |= {f"{label} cost: {name}": summary(own) for name, own in costs.items()}
        figures[f"{label} cost: one / robust"] = summary(costs["one"]) / summary(costs["robust"])
    return figures


def identification(seed: int) -> Figures:
    """The funnel's cost after the same flight time, with the data gathered in each way."""
    curves = {}
    for method in ("model_dagger", "dpi"):
        rig = rig_of("helicopter", learning={"method": method, "episodes": 5})
        curves[method] = [point[:2] for point in progress(rig, seed, 1, "cost")]
    curves["batch"] = []
    for count in range(1, 6):
        rig = rig_of("helicopter", learning={"method": "batch", "batch": count, "episodes": count})
        curves["batch"] += [point[:2] for point in progress(rig, seed, count, "cost")]
    finals = {f"{method}: cost after 5": curve[-1][1] for method, curve in curves.items()}
    return finals | {"batch / model_dagger": curves["batch"][-1][1] / curves["model_dagger"][-1][1]} | curves


def main() -> None:
    """Print a table for each comparison."""
    parser = seed_parser(__doc__)
    parser.add_argument("names", nargs="*", help="of: segway, hover, funnel, robust, identification (default: all)")
    parser.add_argument("--epochs", type=int, default=5000, help="of each of DaCLyF's fits (default: as published)")
    parser.add_argument("--sweep", action="store_true", help="for hover and funnel, compare the tunings instead")
    arguments, panels = parser.parse_args(), {}
    jobs = {
        "segway": partial(segway, arguments.epochs),
        **{task: partial(sweep if arguments.sweep else against_trpo, task) for task in FIXED_COST},
        "robust": robust,
        "identification": identification,
    }
    for name in arguments.names or jobs:
        print(f"\n{name}\n")
        print_table(rows := over_seeds(jobs[name], arguments), TARGETS, arguments)
        if any(isinstance(value, list) for value in rows[0].values()):
            panels[name, "episodes", "RMS error [mrad]" if name == "segway" else "cost"] = rows
    if arguments.curves:
        draw_curves(panels, arguments.curves)


if __name__ == "__main__":
    main()
