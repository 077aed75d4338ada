"""The learner for `teaching.method`s with lessons: the model's episodes, then demonstrations, then rounds."""

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.operating import STYLES
from robot_learning.control.teachers import build_teacher
from robot_learning.learning.drill import Drill
from robot_learning.learning.learner import Learner
from robot_learning.methods.teaching.aggrevate import aggrevate, aggrevated
from robot_learning.methods.teaching.cloning import clone
from robot_learning.methods.teaching.fail import drill_of, fail
from robot_learning.methods.teaching.inverse import learn_style
from robot_learning.methods.teaching.shown import Shown, in_hindsight, moves, shown
from robot_learning.methods.teaching.simile import simile
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller, Errand, Request
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.update import Update
from robot_learning.records.version import Version

MOST_DECISIONS = 30_000
"""Of the latest lessons, twenty minutes are fitted."""


class TeachingLearner(Learner):
    """Lessons wait for a learned model, without which the robot would not do as its pilot says."""

    def request(self, received: int = 0) -> Request:
        last, section, request = self.last, self.rig.config.teaching, super().request(received)
        if not last.version or last.done - last.lessons < self.rig.config.learning.episodes:
            return request
        if last.lessons < section.demonstrations or not (self.version.part("skill") or "style" in self.version.taught):
            return request._replace(errand=int(Errand.DEMONSTRATION))
        return request if section.method in STYLES else request._replace(errand=int(Errand.ROUND))

    def teaches(self, episode: Episode) -> bool:
        if not episode.lesson:
            return False
        practised = (episode.streams["controller"] == Controller.TAUGHT).any()
        method = self.rig.config.teaching.method
        return (
            not practised
            or method in ("dagger", "aggrevate", "aggrevated")
            or (method in ("hg_dagger", "cloning") and bool(episode.takeovers))
        )

    def ready(self, update: Update) -> bool:
        return update.lessons >= self.rig.config.teaching.demonstrations

    def _style(self, episodes: list[Episode]) -> dict[str, Array]:
        rig, still = self.rig, np.repeat([1, 0], len(self.rig.robot.coordinates))
        states = [episode.streams["state"][move] for episode in episodes for move in moves(rig, episode)]
        errors = [rig.dynamics.difference(own, own[-1] * still)[0] for own in states]
        method, tube = rig.config.teaching.method, rig.config.control.tube
        return {"style": learn_style(errors, rig.dt, method, tube)} if errors else {}

    def _skill(self, data: list[Shown], version: Version, rng: np.random.Generator) -> dict[str, Array]:
        rig, section, most = self.rig, self.rig.config.teaching, self.rig.pilot.most
        if section.method == "simile":
            return simile(data, most, rng)
        if section.method not in ("aggrevate", "aggrevated"):
            return clone(data, most, section.memory, rng)
        weights = self.version.part("skill") or clone(data, most, section.memory, rng, members=1)
        if not (weights and (teacher := build_teacher(rig, version))):
            return {}
        drill = Drill.drawn(rig, self.task, version, rng)
        if section.method == "aggrevate":
            return aggrevate(weights, data, drill, teacher, 2, rng)
        return aggrevated(weights, drill, teacher, section.natural_gradient, rng)

    def taught(self, update: Update, evidence: list[int], version: Version) -> dict[str, Array]:
        rig, episodes, data = self.rig, map(self.run.episode, reversed(evidence)), list[Shown]()
        if rig.config.teaching.method in STYLES:
            return self._style(list(episodes))
        rng, model = generator(self.run.seed, Stream.TEACHING, update.episode), rig.model(version).weights
        if rig.config.teaching.method == "fail":
            told = [one for episode in episodes for one in in_hindsight(rig, self.task, model, episode)]
            weights = fail([one.shown.observations for one in told], drill_of(rig, version, told), rng) if told else {}
        else:
            for episode in episodes:
                if sum(len(one.labels) for one in data) < MOST_DECISIONS:
                    data = shown(rig, self.task, model, episode) + data
            weights = self._skill(data, version, rng)
        sound = not any(np.isnan(own).any() for own in weights.values())
        return {f"skill/{name}": own for name, own in weights.items() if sound}
