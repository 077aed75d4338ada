"""Find the baselines' gains. That is most of an evaluation's work, so it is shared among the cores, and cached."""

import hashlib
import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from robot_learning.arrays import Array
from robot_learning.errors import RunError
from robot_learning.files import cache_folder, release, write_atomically
from robot_learning.records.reference import Reference
from robot_learning.robots.model import Model
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.workflows import baselines
from robot_learning.workflows.oracle import true_sensing
from robot_learning.workflows.pool.local import LocalPool
from robot_learning.workflows.pool.worker import Failure, pack_rig, unpack_rig
from robot_learning.workflows.trials import Pass

LONGEST, MOST_PASSES = 20.0, 5
"""This much [s] of each of so many passes tunes them."""


def tune(name: str, packed: bytes, seed: int, weights: Array, delay: float, passes: list[Pass]) -> Any:
    """Return one baseline's gains. `weights` and `delay` are the true model's, or else the learned one's."""
    rig = unpack_rig(packed)
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        truth = Model(rig.dynamics, weights, delay, sensing := true_sensing(plant))
        if name == "nominal":
            return baselines.tune_nominal(rig, plant, sensing, passes)
        if name == "oracle":
            return baselines.tune_oracle(rig, plant, truth, sensing, passes)
        return baselines.classical(rig)[name](rig, truth).tune(plant, passes).tolist()


def tunings(
    run: Run, truth: Model, oracle: bool, passes: list[Pass], announce: Callable[[str], None], parallel: bool
) -> dict[str, Any]:
    """Return the gains by the baseline's name. They are the same whether or not they are found in `parallel`."""
    rig = run.rig
    key = hashlib.sha256(repr((run.seed, rig.config, rig.digest, truth.weights.tolist(), release())).encode())
    for one in passes:
        key.update(one.target.states.tobytes())
    if not (path := cache_folder() / f"{key.hexdigest()}.json").exists():
        names, steps = [*baselines.classical(rig), "nominal", *["oracle"] * oracle], round(LONGEST / rig.dt)
        passes = [replace(one, target=Reference(one.target.states[:steps], rig.dt)) for one in passes[:MOST_PASSES]]
        calls = [(name, pack_rig(rig), run.seed, truth.weights, truth.delay, passes) for name in names]
        announce(f"Tuning the baselines on the true plant: {', '.join(names)}")
        if parallel:
            with closing(LocalPool(None, announce)) as pool:
                found = {names[i]: result for i, result in pool.run(f"{__name__}:tune", calls)}
        else:
            found = {call[0]: tune(*call) for call in calls}
        for name, result in found.items():
            if isinstance(result, Failure):
                raise RunError(f"`{name}` could not be tuned: {result.reason}.")
        write_atomically(path, json.dumps(found).encode())
    return dict(json.loads(path.read_bytes()))
