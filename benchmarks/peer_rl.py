"""The robot time that SAC, PPO and TRPO need to come near our final cost, alone and as residuals.

They learn on our Gymnasium tasks, unguarded. We start from a physics model, and so do the residuals.
"""

import argparse
import itertools
import json
import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import table
import torch
from common import rig_of, trained
from sb3_contrib import TRPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from robot_learning.arrays import Array
from robot_learning.files import write_atomically
from robot_learning.records.plant import Plant
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.baselines import Tuning, nominal_model, tune_nominal, tuned_version
from robot_learning.workflows.environment import TaskEnvironment
from robot_learning.workflows.evaluate import score, unseen_passes
from robot_learning.workflows.oracle import oracle_model, true_sensing
from robot_learning.workflows.robot_time import robot_seconds
from robot_learning.workflows.trials import Pass, run_guarded, run_trial

NEAR, TARGET, FIRST_SEED = 1.25, 50, 5000
CHECKPOINTS = (3, 6, 12, 24, 36, 51)
"""In multiples of our own time."""
PEERS, MODES = ("PPO", "TRPO", "SAC"), ("plain", "residual")


class Settings(NamedTuple):
    seeds: int
    residual: float
    """A residual's reach, as a share of the input limits."""
    discount: float
    copies: int
    """Of the same robot, whose times add. SAC makes one update for a step of them all."""
    rollout: int
    """The steps between the updates of PPO and TRPO."""
    log_std: float
    """Of their first exploration."""
    logarithmic: bool
    """Whether the reward is the cost's logarithm, as suits one that spans many orders."""


ROBOTS = {
    "cartpole": Settings(3, 0.3, 0.95, 1, 256, -0.5, False),
    "helicopter": Settings(1, 0.03, 0.98, 4, 1024, -1.5, True),
    "car": Settings(1, 0.05, 0.98, 4, 1024, -1.5, True),
    "arm": Settings(1, 0.02, 0.98, 8, 2048, -2.0, True),
}


class Ours(NamedTuple):
    seconds: float
    """The robot time after which our policy was first near its final cost."""
    cost: float
    tuning: Tuning
    """Of the nominal controller, on the true plant. The peers get it for nothing."""


class Outcome(NamedTuple):
    multiple: float
    """The peer's robot time so far, over ours."""
    best: float
    """Its least cost at a checkpoint, over our final one."""
    crashes: int


class CrashError(Exception):
    """A test pass ended as an episode would."""


class Training(gymnasium.Wrapper):
    """Counts crashes, and gives the reward a scale that a critic can learn.

    The task charges a crash for all the steps left, which undiscounted would drown every other reward.
    """

    def __init__(self, task: TaskEnvironment, settings: Settings, usual: float) -> None:
        super().__init__(task)
        self.crashes, self._settings, self._usual = 0, settings, usual

    def _reward(self, cost: float) -> float:
        return -math.log(cost / self._usual + 1e-6) if self._settings.logarithmic else self._usual - cost

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        seen, _, crashed, finished, information = self.env.step(action)
        self.crashes += crashed
        ever_after = self._reward(self.env.crash_cost) / (1 - self._settings.discount)
        return seen, ever_after if crashed else self._reward(information["cost"]), crashed, finished, information


def passes_of(name: str, plant: Plant, seed: int) -> list[Pass]:
    """Return the passes of `evaluate`."""
    truth = oracle_model(rig := rig_of(name), plant) or nominal_model(rig)
    return unseen_passes(build_task(rig), seed, truth, truth)


def measure_ours(name: str, seed: int) -> Ours:
    with trained(rig := rig_of(name), seed) as run, closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        passes = passes_of(name, plant, seed)

        def cost(number: int) -> float:
            trials = [run_guarded(rig, plant, run.version(number), 1.0, one) for one in passes]
            return math.inf if any(one.broke_limits or one.stopped for one in trials) else score(rig, trials)["cost"]

        final, times = cost(run.updates[-1].version), np.cumsum(robot_seconds(rig, run.episodes))
        seconds = next(time for time, own in zip(times, run.updates, strict=True) if cost(own.version) <= NEAR * final)
        return Ours(float(seconds), final, tune_nominal(rig, plant, true_sensing(plant), passes[:5]))


def build_peer(peer: str, tasks: VecNormalize, settings: Settings, residual: bool, seed: int) -> BaseAlgorithm:
    """The settings are like RL Zoo's for continuous control, with small networks and roll-outs for these short runs."""
    shared = {"policy": "MlpPolicy", "env": tasks, "gamma": settings.discount, "seed": seed, "device": "cpu"}
    if peer == "SAC":
        options = {"learning_rate": 1e-3, "tau": 0.02, "ent_coef": "auto_0.1", "learning_starts": settings.rollout // 2}
        network = {"net_arch": [64, 64], "optimizer_kwargs": {"fused": True}}
        sac = SAC(**shared, **options, buffer_size=300_000, policy_kwargs=network)
        if residual:  # It begins as the controller under it, as the other two do.
            for weights in sac.actor.mu.parameters():
                torch.nn.init.zeros_(weights)
        return sac
    network = {"log_std_init": settings.log_std, "optimizer_kwargs": {"eps": 1e-5, "fused": True}}
    shared |= {"n_steps": settings.rollout // settings.copies, "policy_kwargs": network}
    if peer == "PPO":
        return PPO(**shared, batch_size=settings.rollout // 8, learning_rate=5e-4, gae_lambda=0.9)
    return TRPO(**shared, batch_size=settings.rollout // 4, cg_max_steps=25, gae_lambda=0.9)


def tested(task: TaskEnvironment, plant: Plant, passes: Sequence[Pass], agent: Callable[[Array], Array]) -> float:
    """Return an agent's cost as `evaluate` gives it, or infinity if it crashes."""

    def watched(one: Pass, control: Callable[[float, Array], Array], time: float, state: Array) -> Array:
        if task.crashed(plant.true_state(), one.target.sample(time, 1)[0]):
            raise CrashError
        return control(time, state)

    try:
        controllers = ((partial(watched, one, task.controller(agent, one.target)), one) for one in passes)
        return score(task.rig, [run_trial(task.rig, plant, *pair) for pair in controllers])["cost"]
    except CrashError:
        return math.inf


def learning(name: str, seed: int, mode: str, peer: str, ours: Ours, settings: Settings) -> Iterator[Outcome]:
    """Yield how a peer stands at each checkpoint, until it arrives. Its tests are deterministic, and not charged."""
    rig, residual = rig_of(name), mode == "residual"
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        version = tuned_version(rig, nominal_model(rig), true_sensing(plant), ours.tuning)
        tasks = [
            TaskEnvironment(name, seed, False, settings.residual if residual else None, version)
            for _ in range(settings.copies)
        ]
        test = partial(tested, tasks[0], plant, passes_of(name, plant, seed))
        best = test(lambda _: np.zeros(rig.robot.input_size))
        copies = [Training(task, settings, min(best, task.crash_cost)) for task in tasks]
        normalised = VecNormalize(DummyVecEnv([lambda own=own: own for own in copies]), gamma=settings.discount)
        with closing(normalised):
            agent = build_peer(peer, normalised, settings, residual, seed)
            yield Outcome(0, best / ours.cost, 0)
            for multiple in CHECKPOINTS:
                if best <= NEAR * ours.cost:
                    return
                if (steps := math.ceil(multiple * ours.seconds / rig.dt) - agent.num_timesteps) > 0:
                    agent.learn(steps, reset_num_timesteps=not agent.num_timesteps)
                    cost = test(lambda seen: agent.predict(normalised.normalize_obs(seen), deterministic=True)[0])
                    best, crashes = min(best, cost), sum(own.crashes for own in copies)
                    yield Outcome(agent.num_timesteps * rig.dt / ours.seconds, best / ours.cost, crashes)


def seeds_of(name: str) -> range:
    return range(FIRST_SEED, FIRST_SEED + ROBOTS[name].seeds)


def path_of(folder: Path, *names: object) -> Path:
    return folder / f"{'-'.join(map(str, names))}.json"


def measure(folder: Path, names: Sequence[str], modes: Sequence[str], peers: Sequence[str]) -> None:
    """Write each run's latest checkpoint to a folder. A run that has ended there is not made again."""
    for name in names:
        for seed, mode, peer in itertools.product(seeds_of(name), modes, peers):
            if not (own := path_of(folder, name, seed)).exists():
                write_atomically(own, json.dumps(measure_ours(name, seed)).encode())
            path, ours = path_of(folder, name, seed, mode, peer), Ours(*json.loads(own.read_text()))
            if path.exists() and settled(Outcome(*json.loads(path.read_text()))):
                continue
            for outcome in learning(name, seed, mode, peer, ours, ROBOTS[name]):
                write_atomically(path, json.dumps(outcome).encode())
                print(name, seed, mode, peer, outcome, file=sys.stderr, flush=True)


def settled(outcome: Outcome) -> bool:
    return outcome.best <= NEAR or outcome.multiple >= TARGET


def row_of(folder: Path, name: str, mode: str) -> table.Row:
    """Each peer's figures are those of its median seed, by time and then by cost."""

    def read(*names: str) -> list[Any]:
        return [json.loads(path_of(folder, name, seed, *names).read_text()) for seed in seeds_of(name)]

    def order(outcome: Outcome) -> tuple[bool, float, float]:
        return outcome.best > NEAR, min(outcome.multiple, TARGET), outcome.best

    def told(peer: str, outcome: Outcome) -> str:
        cost = f"{float(f'{outcome.best:.2g}'):,g}× our cost" if outcome.best < math.inf else "crashes in test"
        return f"{peer} {bound(outcome)} ({cost}, {outcome.crashes} crashes)"

    def bound(outcome: Outcome) -> str:
        return f"> {int(outcome.multiple + 1e-9)}×" if outcome.best > NEAR else f"≤ {math.ceil(outcome.multiple)}×"

    outcomes = {peer: sorted((Outcome(*own) for own in read(mode, peer)), key=order) for peer in PEERS}
    medians = {peer: own[len(own) // 2] for peer, own in outcomes.items()}
    seconds, nearest = np.median([Ours(*own).seconds for own in read()]), min(medians.values(), key=order)
    ratio = bound(nearest) + ("" if settled(nearest) else ", cut short")
    if arrivals := max(([own for own in runs if own.best <= NEAR] for runs in outcomes.values()), key=len):
        ratio += f"; {bound(arrivals[-1])} on {len(arrivals)} of {ROBOTS[name].seeds} seeds"
    work, peers = f"Robot time to {NEAR}× our cost: {name}, {mode}", "; ".join(itertools.starmap(told, medians.items()))
    return table.Row(work, f"{seconds:.0f} s", peers, ratio, f"≥ {TARGET}×", nearest.multiple >= TARGET)


def rows_in(folder: Path) -> list[table.Row]:
    return [row_of(folder, name, mode) for name in ROBOTS for mode in MODES]


def rows(folder: Path | None = None) -> list[table.Row]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        measure(folder := folder or Path(scratch), list(ROBOTS), MODES, PEERS)
        return rows_in(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep each run's figures here, and go on from those that are")
    parser.add_argument("--as-is", action="store_true", help="run nothing; give the bounds that the folder proves")
    arguments = parser.parse_args()
    found = rows_in(arguments.folder) if arguments.folder and arguments.as_is else rows(arguments.folder)
    table.keep("rl", found, ["stable-baselines3", "sb3-contrib", "gymnasium", "torch"])


if __name__ == "__main__":
    main()
