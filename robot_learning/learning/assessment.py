"""How a policy will do, before it touches the robot: from the logs, and beside that from the learned model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.stats

from robot_learning.arrays import Array
from robot_learning.control.course import Course, decision_steps, observe
from robot_learning.control.measures import reported
from robot_learning.control.rig import Rig
from robot_learning.control.road import BENDS
from robot_learning.control.skill import build_skill
from robot_learning.control.task import Task
from robot_learning.control.teachers import Teacher
from robot_learning.learning.experience import Driver, Experience
from robot_learning.learning.fqe import Value, fitted_value, quadratic, whitening
from robot_learning.learning.tryout import Tried, Tryout
from robot_learning.learning.twin import Twin
from robot_learning.records.episode import Episode
from robot_learning.records.version import Version

CONFIDENCE, TRYOUTS = 0.9, 4
NORMAL, STUDENT = (own.ppf((1 + CONFIDENCE) / 2) for own in (scipy.stats.norm, scipy.stats.t(TRYOUTS - 1)))
LEAST_LOG, LEAST_WORTH, BLOCK = 60.0, 1.5, 4.0
"""FQE needs this much motion along the course, worth the second to the policy; blocks are of the third [s]."""
FOCUS, STEADY, DULL = 0.3, 0.05, 1e-3
"""The share of the logs that the second fit attends to; a view of the course that varies by less than the second's
share of its size, or than the third, is constant."""
APPROXIMATION = {
    "logs": {"cost": 0.3, "error": 0.3, "time": 0.02, "acceleration": 0.3, "effort": 0.1, "zone": 0.3},
    "model": {"cost": 0.3, "error": 0.3, "time": 0.012, "acceleration": 0.05, "effort": 0.1, "zone": 0.3},
}
"""Each interval is widened by this share of its mean of steps, for what more data of the same kind would not mend."""
NOISY = {"error": 0.5, "cost": 0.25}
"""The tracking policy errs by less than the sensors' noise, which leaks into the twin's forces. The truth may be this
share of the estimate."""


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def interval(source: str, name: str, mean: float, deviation: float = 0.0) -> Interval:
    """Return a mean of steps, with its standard error, in the measure's own unit."""
    half = math.hypot((NORMAL if source == "logs" else STUDENT) * deviation, APPROXIMATION[source][name] * mean)
    low, value, high = sorted(reported(name, mean + np.array([-half, 0, half])).tolist())
    return Interval(value, low, high)


@dataclass(frozen=True)
class Assessment:
    """Each measure's interval by each of `logs` and `model`; or, under that name in `reasons`, why it has none."""

    intervals: dict[str, dict[str, Interval]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def of(self, name: str) -> list[Interval]:
        return [own[name] for own in self.intervals.values() if name in own]

    def verdict(self, name: str, limit: float) -> str:
        """Return `kept` or `broken` if an estimate is sure of it and none says the opposite, and else `unsure`."""
        own = self.of(name)
        kept, broken = any(one.high <= limit for one in own), any(one.low > limit for one in own)
        return "unsure" if kept == broken or "model" in self.reasons else "kept" if kept else "broken"


def objection(limits: Mapping[str, float], candidate: Assessment, incumbent: Callable[[], Assessment | None]) -> str:
    """Return why a policy may not replace another: it is stopped or surely breaks a limit, and is the worse for it."""
    broken = [name for name, limit in limits.items() if candidate.verdict(name, limit) == "broken"]
    if not (broken or "model" in candidate.reasons) or ((before := incumbent()) and "model" in before.reasons):
        return ""
    for name in broken:
        least = max(one.low for one in candidate.of(name))
        if not before or least > min(one.high for one in before.of(name)):
            return f"its {name} would be at least {least:.3g}, and `constraints.{name}` is {limits[name]:g}"
    return candidate.reasons.get("model", "")


def taught_driver(rig: Rig, weights: Mapping[str, Array]) -> Driver:
    """Return a taught policy as one that can be asked along a log."""
    skill, period = build_skill(weights), decision_steps(rig) * rig.dt

    def motions(course: Course, states: Array, rows: np.ndarray) -> Array:
        seen, starts = observe(rig, course, states, rows), rig.pilot.motion(states)
        skill.begin(starts if skill.forgetful else starts[:1])
        if skill.forgetful:
            return skill.act(seen, 0.0)[0]
        return np.vstack([skill.act(own[None], k * period)[0] for k, own in enumerate(seen)])

    return motions


class Assessor:
    """Judges policies by these episodes, and by the model of `version`."""

    def __init__(self, rig: Rig, task: Task, version: Version, episodes: Sequence[Episode], seed: int) -> None:
        self.rig, self.task, self.version, self._episodes, self._seed = rig, task, version, episodes, seed
        self._twin = Twin(rig, version, episodes)

    @cached_property
    def experience(self) -> Experience:
        return Experience(self.rig, self.task, self.version, self._episodes)

    @cached_property
    def scenery(self) -> tuple[Array, Array]:
        """What varies of the course ahead, whitened: at each decision, and where that led."""
        now, then = self.experience.scenery, self.experience.following_scenery
        varied = now.std(axis=0) > np.maximum(STEADY * np.abs(now.mean(axis=0)), DULL)
        now, then = ((own - now.mean(axis=0))[:, varied] for own in (now, then))
        return now @ (basis := whitening(now, 1e-5)), then @ basis

    def _features(self, now: Array, then: Array) -> tuple[Array, Array]:
        basis = whitening(now - (centre := now.mean(axis=0)), 1e-4)
        first, second = (np.c_[x, (z - centre) @ basis] for x, z in zip(self.scenery, (now, then), strict=True))
        return quadratic(first)[:, 1:], quadratic(second)[:, 1:]

    def from_logs(self, driver: Driver, shortfall: Array) -> Value:
        """Return the value of each of the experience's measures, if the robot falls so much short of each motion.

        Q is quadratic. That suits a point mass. It suits a car only nearby, so a car's is fitted a second time, near
        where the policy goes, and knows the policy's own answer.
        """
        e, costs = self.experience, np.column_stack(list(self.experience.measures.values()))
        answer, later = e.answers(lambda *place: np.nan_to_num(driver(*place)) - shortfall)
        now, then = np.c_[e.situations, e.actions], np.c_[e.following, later]
        blocks, attention = np.arange(len(now)) // round(BLOCK / e.period), np.ones(len(now))
        if not self.rig.pilot.rolls:
            return fitted_value(*self._features(now, then), costs, blocks, attention)
        features, errors = self._features(np.c_[now, answer], np.c_[then, later]), e.situations[:, : BENDS.start]
        usual = fitted_value(*features, errors, blocks, attention).means
        distances = (((errors - usual) / (errors.std(axis=0).mean() + 1e-9)) ** 2).sum(axis=1)
        distances += (((e.actions - answer) / (e.actions.std(axis=0) + 1e-9)) ** 2).sum(axis=1)
        for sharpness in np.geomspace(0.01, 10, 30):
            attention = np.exp(-sharpness * (distances - distances.min()))
            if attention.mean() ** 2 < FOCUS * np.mean(attention**2):
                break
        return fitted_value(*features, costs, blocks, attention)

    def doubt(self, value: Value | None = None) -> str:
        """Return why the logs support no number, or none for the policy that has this value."""
        if not self.task.steady:
            return "they judge a car's laps, the funnel and hovering, and no course that starts and stops"
        if (e := self.experience).seconds < LEAST_LOG:
            return f"they have {e.seconds:.0f} s of motion along the task's course, and {LEAST_LOG:g} s are needed"
        if value is None:
            return ""
        if not value.worth * e.seconds >= LEAST_WORTH:
            return f"they do not cover what it would do; for it they are worth {value.worth * e.seconds:.2g} s"
        highs = zip(e.measures, value.means + NORMAL * value.deviations, strict=True)
        return "it would be too far from what they show" * any(own <= 0 for name, own in highs if name != "zone")

    def tryouts(self, version: Version, steered: bool, teacher: Teacher | None, count: int) -> list[Tried] | None:
        """Return passes in the model; None if the guard stopped one."""
        tried = []
        for i in range(count):
            one = Tryout(self.rig, self.task, self._twin, version, np.random.default_rng([self._seed, i]))
            if not (own := one.steering(teacher) if steered else one.tracking(self.rig.model(self.version).weights)):
                return None
            tried.append(own)
        return tried

    def _assess(self, version: Version, driver: Driver | None, teacher: Teacher | None = None) -> Assessment:
        own, tried = Assessment(), self.tryouts(version, bool(driver), teacher, TRYOUTS)
        if tried:
            means = {name: np.array([one.means[name] for one in tried]) for name in tried[0].means}
            deviations = {name: own.std(ddof=1) / math.sqrt(TRYOUTS) for name, own in means.items()}
            own.intervals["model"] = {n: interval("model", n, means[n].mean(), deviations[n]) for n in means}
        else:
            own.reasons["model"] = "the guard stops it in the model"
        if not driver:
            for name, share in NOISY.items() if tried else ():
                found = own.intervals["model"][name]
                own.intervals["model"][name] = found._replace(low=min(found.low, share * found.value))
            own.reasons["logs"] = "they judge policies that command motion, and this one commands the motors"
            return own
        if not (reason := self.doubt()):
            shortfall = np.mean([one.shortfall for one in tried], axis=0) if tried else 0 * self.rig.pilot.most
            reason = self.doubt(value := self.from_logs(driver, shortfall))
        if reason:
            own.reasons["logs"] = reason
            return own
        rows = zip(self.experience.measures, value.means, value.deviations, strict=True)
        return replace(own, intervals={"logs": {row[0]: interval("logs", *row) for row in rows}} | own.intervals)

    def tracking(self, version: Version) -> Assessment:
        """Judge a version's tracking policy. Every version gets the same passes."""
        return self._assess(version, None)

    def taught(self, weights: Mapping[str, Array]) -> Assessment:
        """Judge a policy that commands motion, and sees no scan or image."""
        return self._assess(self.version.with_skill(weights), taught_driver(self.rig, weights))

    def teacher(self, teacher: Teacher) -> Assessment:
        """Judge a user's function."""
        return self._assess(self.version, teacher.motions, teacher)
