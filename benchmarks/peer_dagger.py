"""The teacher's labels until a car drives every unseen track from one sensor, beside the `imitation` library's DAgger.

Both have the same learned model under them, and the same teacher, observations, tracks and test.
"""

import math
import sys
import tempfile
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import gymnasium
import numpy as np
import table
import torch
from common import rig_of, trained
from imitation.algorithms import bc, dagger
from imitation.data import serialize
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.util import logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv

from robot_learning.arrays import Array
from robot_learning.control.course import decision_steps, observe
from robot_learning.control.features import feature_size, mirror_order
from robot_learning.control.rig import Rig
from robot_learning.control.skill import UNITS, new_skill
from robot_learning.control.teachers import build_teacher
from robot_learning.methods.teaching.cloning import clone
from robot_learning.methods.teaching.shown import Shown, shown
from robot_learning.records.messages import Proposal
from robot_learning.records.plant import Plant
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.version import Version
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.lessons import COURSES, SETTLING, score_lesson, try_lesson
from robot_learning.workflows.rehearsal import Rehearsal
from robot_learning.workflows.train import train

SEEDS, SENSORS, TARGET = range(5000, 5003), ("scan", "camera"), 2
MODEL_EPISODES, ROUND, MOST_LABELS = 2, 100, 1500
"""Both are tested after every `ROUND` labels."""


class Settings(NamedTuple):
    """Of the library's DAgger: the best of those tried on a seed of their own."""

    teacher_rounds: int = 1
    """The teacher's share of the driving falls to nothing over this many rounds."""
    batches: int = 1000
    rate: float = 3e-3
    mirrored: bool = False
    """Whether it is also given each round's mirror image, as our learner makes for itself."""


class Lap(Rehearsal):
    """A lesson that waits at each decision."""

    def decisions(self, rng: np.random.Generator) -> Generator[tuple[Array, Array], Array, None]:
        """Yield each observation with the teacher's label, and take the motion to make."""
        rig, loop, recorder, version = self._rig, self.loop, self.recorder, self.loop.expert.version
        while self.ticks * rig.dt < SETTLING:
            self.step()
        recorder.teach(rng, demonstration=False)
        lesson, teacher, motion = recorder.activity, build_teacher(rig, version), np.zeros(2)
        while not lesson.over:
            stamp = self.ticks * rig.dt
            if not self.ticks % decision_steps(rig):
                self._look(stamp, self.plant.true_state())
            loop.guard.hear_wish(self.wish)
            estimate = loop.sense(stamp, self._measure(stamp))
            if loop.expert.planned_at == stamp:
                where = lesson.course, estimate.state[None], lesson.row
                motion = yield observe(rig, *where, estimate.features[None])[0], teacher.motions(*where)[0]
            step = loop.act(Proposal(stamp, version.number, recorder.last.sent, motion))
            self.plant.step(step.sent)
            recorder.hear(step)
            self.ticks += 1


class Driving(gymnasium.Env):
    """Laps of the training track, in episodes of a round's length. A lap goes on from one episode to the next.

    Actions and `label` are shares of the greatest motion.
    """

    def __init__(self, rig: Rig, plant: Plant, version: Version, seed: int) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (feature_size(rig),), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (len(rig.pilot.most),), np.float32)
        self._rig, self._plant, self._version, self._seed = rig, plant, version, seed
        self._task, self._number, self.labels = build_task(rig), MODEL_EPISODES, 0
        self._begin()

    def _begin(self) -> None:
        self._number += 1
        task, number = self._task, self._number
        lap = Lap(self._rig, task, self._plant, self._version, task.start, self._seed, number, operator=False)
        self._lap = lap.decisions(generator(self._seed, Stream.REFERENCE, number))
        self._decision = next(self._lap)

    @property
    def label(self) -> Array:
        return np.nan_to_num(self._decision[1] / self._rig.pilot.most).clip(-1, 1).astype(np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        return self._decision[0].astype(np.float32), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self.labels += 1
        try:
            self._decision = self._lap.send(action * self._rig.pilot.most)
        except StopIteration:
            self._begin()
        return self._decision[0].astype(np.float32), 0.0, False, not self.labels % ROUND, {}


def as_taught(policy: ActorCriticPolicy, rig: Rig, version: Version) -> Version:
    """Return a version whose taught policy is this network's mean action, so that one test serves both."""
    norm, (first, _, second, _) = policy.features_extractor.normalize, policy.mlp_extractor.policy_net
    weights = new_skill(np.zeros((1, first.in_features)), rig.pilot.most, 1, np.random.default_rng(0))
    weights |= {
        "centre": norm.running_mean.double().numpy(),
        "scale": (norm.running_var + norm.eps).sqrt().double().numpy(),
    }
    for name, layer in {"first": first, "second": second, "last": policy.action_net}.items():
        weights[name][0], weights[f"{name}_bias"][0] = layer.weight.detach().numpy().T, layer.bias.detach().numpy()
    return with_skill(version, weights)


def theirs(rig: Rig, version: Version, seed: int, settings: Settings) -> Iterator[tuple[int, Version]]:
    """Yield the labels so far and the policy, after each round. The library reads only the files that it wrote."""
    torch.manual_seed(seed)
    with tempfile.TemporaryDirectory() as folder, closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        driving, rng = Driving(rig, plant, version, seed), np.random.default_rng(seed)
        spaces = {"observation_space": driving.observation_space, "action_space": driving.action_space}
        network = {"net_arch": [UNITS, UNITS], "features_extractor_class": NormalizeFeaturesExtractor}
        policy = ActorCriticPolicy(**spaces, **network, lr_schedule=lambda _: 0.0)
        shared = {"rng": rng, "custom_logger": logger.configure(folder, [])}
        trainer = dagger.DAggerTrainer(
            venv=DummyVecEnv([lambda: driving]),
            scratch_dir=folder,
            beta_schedule=dagger.LinearBetaSchedule(settings.teacher_rounds),
            bc_trainer=bc.BC(**spaces, **shared, policy=policy, optimizer_kwargs={"lr": settings.rate}, device="cpu"),
            **shared,
        )
        while True:
            collector = trainer.create_trajectory_collector()
            collector.get_robot_acts = lambda seen: policy.predict(seen, deterministic=True)[0]
            collector.reset()
            for _ in range(ROUND):
                collector.step(driving.label[None])
            if settings.mirrored:
                mirror(rig, collector.save_dir)
            policy.set_training_mode(True)
            trainer.extend_and_update(
                {"n_batches": settings.batches, "log_rollouts_n_episodes": 0, "progress_bar": False}
            )
            yield driving.labels, as_taught(policy, rig, version)


def mirror(rig: Rig, folder: Path) -> None:
    (path,) = folder.iterdir()
    (lap,) = serialize.load(path)
    image = replace(lap, obs=lap.obs[:, mirror_order(rig)], acts=lap.acts * np.float32([1, -1]), infos=None)
    serialize.save(folder / "mirrored.npz", [image])


def ours(rig: Rig, seed: int) -> Iterator[tuple[int, Version]]:
    """Yield the labels so far and the policy: as if the demonstration had stopped early, then after each lesson."""
    labels = 0
    with tempfile.TemporaryDirectory() as folder:
        for episode, update in train(rig, Path(folder), seed):
            if not episode.lesson:
                continue
            version, count = (
                Run(folder).version(update.version),
                np.isfinite(episode.streams["label"]).all(axis=1).sum(),
            )
            data = shown(rig, build_task(rig), rig.model(version).weights, episode)
            for early in range(ROUND, 0 if labels else count, ROUND):
                rng = generator(seed, Stream.TEACHING, episode.number)
                weights = clone([Shown(*(own[:early] for own in one)) for one in data], rig.pilot.most, False, rng)
                yield early, with_skill(version, weights)
            labels += int(count)
            yield labels, version


def with_skill(version: Version, weights: dict[str, Array]) -> Version:
    return replace(version, taught={f"skill/{name}": own for name, own in weights.items()})


def labels_needed(rig: Rig, seed: int, policies: Iterator[tuple[int, Version]]) -> float:
    """Return the labels of the first policy to finish all the unseen tracks of `evaluate`; infinity if too many."""
    task = build_task(rig)
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant, closing(policies):
        for labels, version in policies:
            if all(
                score_lesson(rig, try_lesson(rig, task, plant, version, seed, i))["finished"] for i in range(COURSES)
            ):
                return labels
            if labels >= MOST_LABELS:
                break
    return math.inf


def measure(seed: int, sensor: str) -> tuple[float, float, float]:
    """Return the labels that we need, that the library does, and that it does with our mirror images."""
    model = {"task": {"speed": 3.0}, "learning": {"episodes": MODEL_EPISODES}}
    rig = rig_of("car", **model, teaching={"method": "dagger", "sees": [sensor], "demonstrations": 1, "rounds": 3})
    with trained(rig, seed, episodes=MODEL_EPISODES) as run:
        version = run.version()
    peers = (theirs(rig, version, seed, Settings(mirrored=mirrored)) for mirrored in (False, True))
    own, peer, helped = (labels_needed(rig, seed, policies) for policies in (ours(rig, seed), *peers))
    print(seed, sensor, own, peer, helped, file=sys.stderr, flush=True)
    return own, peer, helped


def row_of(sensor: str) -> table.Row:
    """Labels and ratios are medians over the seeds. Where the library never succeeds, they are lower bounds."""
    own, peer, helped = np.transpose([measure(seed, sensor) for seed in SEEDS])

    def told(labels: Array) -> str:
        return f"{np.median(labels):.0f}" if np.median(labels) < math.inf else f"> {MOST_LABELS}"

    ratios = np.minimum(peer, MOST_LABELS) / own
    ratio = f"{'≥ ' * bool(np.isinf(peer).any())}{np.median(ratios):.1f}× ({ratios.min():.1f}–{ratios.max():.1f})"
    work = f"Labels to drive {COURSES} unseen tracks, from the {sensor}"
    peers = f"imitation's DAgger {told(peer)}; given our mirror images, {told(helped)}"
    return table.Row(work, told(own), peers, ratio, f"≥ {TARGET}×", bool(np.median(ratios) >= TARGET))


def rows() -> list[table.Row]:
    torch.set_num_threads(1)
    datasets.disable_progress_bars()
    warnings.filterwarnings("ignore", "Converting a tensor with requires_grad", module="imitation")
    return [row_of(sensor) for sensor in SENSORS]


def main() -> None:
    table.keep("dagger", rows(), ["imitation", "stable-baselines3", "gymnasium", "torch"])


if __name__ == "__main__":
    main()
