"""The episodic learner. After each episode: judge, refit, redesign, improve the policy, and gate.

The expert has the first episode. The policy's share of the command then grows with each episode
in which its version did no worse, and goes back to nothing with a rollback.
"""

import zlib
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from robot_learning.arrays import Array
from robot_learning.config.operating import SKILLS
from robot_learning.control.design import NOMINAL_BANDWIDTH, design_version, observer_gains, probing
from robot_learning.control.policy import TRAINED
from robot_learning.control.scoring import succeeded
from robot_learning.learning import gate
from robot_learning.learning.assessment import Assessor, objection
from robot_learning.learning.dpi import improve_policy
from robot_learning.learning.estimator import choose_gains, likeliest_gains, step_error
from robot_learning.learning.experience import latest_episodes
from robot_learning.learning.fit import fit_model
from robot_learning.learning.imagination import Practice
from robot_learning.learning.interventions import has_evidence, learn_aversion
from robot_learning.learning.memory import recent_episodes
from robot_learning.learning.prediction import refine
from robot_learning.learning.psim import learn_sensors
from robot_learning.learning.regression import Regression
from robot_learning.learning.scheduling import schedule_gains
from robot_learning.learning.smoothing import smoothed
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Request
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.update import Update
from robot_learning.records.version import Version
from robot_learning.runs.writer import RunWriter
from robot_learning.tasks.build import build_task

TRUST_STEP, SWING_OBSERVER, FUSED_OBSERVER = 0.5, 0.2, 0.1
MOST_EVIDENCE, RECENT = 60, 3
"""So many episodes with something to teach are used, however long the run; and so many of the last, for good steps."""


class Learner:
    """Keeps nothing that is not in the run folder, so it can be killed at any moment."""

    plants = 1
    """How many simulated robots it learns from."""

    def __init__(self, run: RunWriter) -> None:
        self.run, self.rig, self.task = run, run.rig, build_task(run.rig)
        self.last = run.last_update()
        self.version = run.version(self.last.version)
        skill = {name: own for name, own in self.version.taught.items() if name.startswith("skill/")}
        self._improved = {} if self.rig.config.teaching.method in SKILLS else skill
        """A policy from `improve`, which goes from version to version."""
        self._smoothed = lru_cache(maxsize=64)(self._smooth)
        dynamics = self.rig.dynamics
        _ = dynamics.regression, dynamics.retract, dynamics.drift  # Compiled now, not while the robot waits.

    @property
    def pending(self) -> bool:
        """Whether an episode is stored that has not been learned from."""
        return self.run.has_episode(self.last.episode + 1)

    def plant_of(self, episode: int) -> int:
        """Return which of those an episode is on."""
        return 0

    def request(self, received: int = 0) -> Request:
        """Return the wish for the next episode."""
        return Request(self.last.episode + 1, self.run.seed, self.version.number, self.last.trust, received)

    def update(self) -> Update:
        """Learn from the pending episode, and store the decision."""
        run, number = self.run, self.last.episode + 1
        # An import is decided on as a whole.
        while run.has_episode(number + 1) and all(run.header(own).get("source") for own in (number, number + 1)):
            number += 1
        episode = run.episode(number)
        # One thread leaves the other cores to the robot, and makes sums the same on every run.
        torch.set_num_threads(1)
        with threadpool_limits(1):
            update = Learner.decide(self, episode) if episode.source else self.decide(episode)
            update = self._with_teaching(update, episode)
        imported = self.last.imported + (episode.number - self.last.episode) * bool(episode.source)
        update = replace(update, setbacks=self.last.setbacks + (update.decision == "rolled back"), imported=imported)
        self.run.add_update(update)
        self.last, self.version = update, self.run.version(update.version)
        return update

    def teaches(self, episode: Episode) -> bool:
        """Return whether an episode is evidence of what is wanted."""
        return self.rig.steerable and self.rig.config.teaching.method == "eil" and has_evidence(episode)

    def taught(self, update: Update, evidence: list[int], version: Version) -> dict[str, Array]:
        """Return what those episodes teach, as a version holds it."""
        opinions, recent = self.run.opinions, range(max(update.episode - RECENT, 0) + 1, update.episode + 1)
        numbers = {*evidence, *recent, *sorted(opinions.episodes)[-MOST_EVIDENCE:]} - self.run.excluded
        episodes = {
            n: self.run.episode(n)
            for n in sorted(numbers)
            if n <= update.episode and not self.run.header(n).get("source")
        }
        aversion = learn_aversion(self.rig, episodes, opinions)
        return {f"aversion/{name}": own for name, own in aversion._asdict().items()} if aversion else {}

    def _with_teaching(self, update: Update, episode: Episode) -> Update:
        """Put what is taught into the version that is to be in force. It outlasts a rollback of the model."""
        run, new = self.run, range(self.last.episode + 1, episode.number)
        found = (
            [number for number in new if self.teaches(run.episode(number))]
            if self.rig.config.teaching.method != "eil"
            else []
        )
        evidence = [*self.last.evidence, *found, *[episode.number] * self.teaches(episode)][-MOST_EVIDENCE:]
        update = replace(update, evidence=evidence, lessons=self.last.lessons + (episode.lesson and not episode.source))
        if not ((evidence or self._improved) and update.version):
            return update
        version, used = run.version(update.version), sorted(set(evidence) - run.excluded)
        improved = b"".join(own.tobytes() for own in self._improved.values())
        basis = np.array(zlib.crc32(repr((used, run.opinions, self.ready(update))).encode() + improved))
        if version.taught.get("basis") == basis:
            return update
        if (taught := self.version.taught).get("basis") != basis:
            taught = self.taught(update, used, version) if used and self.ready(update) else {}
            said = f"; taught by {len(used)} episode{'s' * (len(used) > 1)}" * bool(taught)
            if refusal := self._refusal(update.episode, replace(version, taught=taught)):
                taught, said = self.version.taught, f"{said}, but that policy is refused: {refusal}"
            update = replace(update, reason=update.reason + said)
        marks = self._improved | {"basis": basis, "fitted_after": np.array(version.fitted_after)}
        run.add_version(replace(version, number=update.episode, taught=taught | marks))
        return replace(update, lineage=[*update.lineage[:-1], update.episode])

    def _assessor(self, number: int, version: Version) -> Assessor:
        return Assessor(self.rig, self.task, version, latest_episodes(self.run, number), self.run.seed)

    def _refusal(self, number: int, version: Version) -> str:
        """Return why the constraints keep a newly taught policy off the robot, if they do."""
        limits, skill, before = self.rig.config.constraints.limits, version.part("skill"), self.version.part("skill")
        if not (limits and skill) or self.rig.config.teaching.sensors:
            return ""
        judge = self._assessor(number, version).taught
        return objection(limits, judge(skill), lambda: judge(before) if before else None)

    def ready(self, update: Update) -> bool:
        """Return whether enough has been shown to learn from."""
        return True

    def reconsider(self) -> Update:
        """Make the last decision again, as after an exclusion. Its version has run in no episode."""
        self.last = self.run.last_update(before=self.last.episode)
        self.version = self.run.version(self.last.version)
        return self.update()

    def decide(self, episode: Episode) -> Update:
        """Return what follows from an episode, having stored any new version."""
        rig, lineage, errors, trust = self.rig, self.last.lineage, self.last.errors, self.last.trust
        if episode.lesson:
            return Update(episode.number, "kept", "a lesson leaves the model as it is", lineage, errors, trust)
        missed = rig.goal is not None and not succeeded(rig, episode.streams["state"], episode.streams["desired"])
        # Until some version has reached the goal there is nothing to go back to, and every try is data.
        searching = missed and not any(errors)
        judged = not (episode.source or episode.number in self.run.excluded)
        if judged and len(lineage) > 1 and not searching and (reason := gate.did_worse(rig, episode, errors[-2])):
            return Update(episode.number, "rolled back", reason, lineage[:-1], errors[:-1], 0.0)
        if judged and not (episode.fault or missed):
            errors, trust = [*errors[:-1], gate.paced_error(rig, episode)], min(trust + TRUST_STEP, 1.0)
        figures: dict[str, float] = {}
        candidate = self.candidate(episode.number, figures, searching)
        if isinstance(candidate, str):
            return Update(episode.number, "kept", candidate, lineage, errors, trust * (len(lineage) > 1), figures)
        self.run.add_version(candidate)
        trust *= not episode.source  # A log says nothing of the policy.
        reason = f"it predicts held-out data with {figures['held_out_ratio']:.2f} of the error"
        # A version that never finished an episode is judged by the bar that it inherited.
        errors = [*errors[:-1], errors[-1] or (errors[-2] if len(errors) > 1 else None), None]
        return Update(episode.number, "promoted", reason, [*lineage, candidate.number], errors, trust, figures)

    def _smooth(self, number: int) -> Episode:
        episode = self.run.episode(number)
        return smoothed(self.rig, self.run.version(int(episode.streams["version"][-1])), episode)

    def candidate(self, number: int, figures: dict[str, float], searching: bool) -> Version | str:
        """Return a new version that has passed the gate, or why there is none."""
        rig, rng = self.rig, generator(self.run.seed, Stream.LEARNING, number)
        episodes, incumbent = recent_episodes(self.run, number, self.last.lineage), rig.model(self.version)
        if rig.config.perception.sensors:
            episodes = [episode if episode.source else self._smoothed(episode.number) for episode in episodes]
        for episode in episodes:
            if problem := rig.robot.objection(episode.streams["state"], episode.streams["sent"]):
                return problem
        data = Regression(rig, episodes, self.last.setbacks)
        if not gate.enough(data):
            return "there is too little data to fit and test a model"
        try:
            fit = fit_model(rig, data, self.run.version(0).delay)
            if data.logged:
                fit, predictions = refine(rig, fit, data, episodes)
                errors = {"prediction_before": incumbent, "prediction_after": fit.model}
                figures |= {name: predictions.held_out_error(model) for name, model in errors.items()}
            figures["held_out_ratio"] = gate.held_out_ratio(data, fit.model, incumbent)
            if not figures["held_out_ratio"] < 1:
                return "the refitted model predicts held-out data no better"
            assert data.sensing
            # Logs were not made to tell inertia from delay, so the robot's first episode is still cautious, and probes.
            version = design_version(rig, fit.model, number, NOMINAL_BANDWIDTH if data.logged else None)
            version = probing(rig, version) if data.logged else version
        except (np.linalg.LinAlgError, ValueError) as error:
            return f"the refitted model is unusable ({error})"
        gains = version.control["estimator_gains"]
        if rig.goal is not None:  # A swing is too quick to filter.
            gains = observer_gains(rig, SWING_OBSERVER)
        elif rig.config.perception.sensors:  # The state comes filtered.
            gains = observer_gains(rig, FUSED_OBSERVER)
        elif rig.robot.objective:
            gains = likeliest_gains(rig, version, data.sensing, max(reversed(episodes), key=lambda e: not e.fault))
        elif self.version.number:
            gains = choose_gains(rig, data.sensing, data.misses(incumbent.weights, incumbent.delay))
        misses = data.misses(fit.model.weights, fit.model.delay)
        control = version.control | {"estimator_gains": gains, "step_error": step_error(rig, gains, misses)}
        control |= {"force_error": gate.held_out_error(data, fit.model), **learn_sensors(rig, episodes, rng)}
        version = replace(version, control=control, gain_error=gate.gain_error(rig, fit, rng))
        practice = Practice(rig, self.task, version, rng)
        if practice.regulators:
            version = replace(version, policy=schedule_gains(version.policy, practice.regulators))
        elif not (self.version.probes or data.logged):
            version = replace(
                version, policy=version.policy | {k: v for k, v in self.version.policy.items() if k in TRAINED}
            )
        improvement = improve_policy(rig, practice, version, rng)
        version = replace(version, policy=improvement.policy)
        figures["policy_cost_before"], figures["policy_cost_after"] = improvement.costs[0], min(improvement.costs)
        figures["success_rate"] = gate.success_rate(rig, practice, fit, version, rng)
        if figures["success_rate"] < gate.LEAST_SUCCESS and not searching:
            return f"its policy kept to the tube on only {figures['success_rate']:.0%} of the robots that fit the data"
        if (limits := rig.config.constraints.limits) and not searching:
            judge = self._assessor(number, version).tracking
            if refusal := objection(limits, judge(version), lambda: judge(self.version)):
                return f"its policy is refused: {refusal}"
        return version
