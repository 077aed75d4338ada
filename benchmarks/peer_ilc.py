"""The arm's error after equal robot time, beside iterative learning control (ILC), on one reference and on new ones.

Both practise the one reference alone, but for the last row. ILC gets the true inertia and delay, and the better
of our tuned baselines under it; all of it is tuned on the true plant, on the very pass that tests it.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import table
import torch
from common import rig_of, trained
from scipy.signal import butter, sosfiltfilt

from robot_learning.arrays import Array
from robot_learning.control.loop import Loop
from robot_learning.control.rig import Rig, Tracking
from robot_learning.records.plant import Plant
from robot_learning.records.reference import Reference
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.version import Version
from robot_learning.robots.model import Model
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.baselines import nominal_model, tune_nominal, tuned_version
from robot_learning.workflows.classical.joints import JointPid
from robot_learning.workflows.evaluate import score, unseen_passes
from robot_learning.workflows.oracle import oracle_model, true_sensing
from robot_learning.workflows.robot_time import robot_seconds
from robot_learning.workflows.trials import Feedback, Pass, Trial, run_guarded, run_trial

SEEDS = range(5000, 5003)
PID_SHARES = (1.0, 0.8, 0.6)
"""Of the tuned PID's bandwidth. With ILC to take out the repeating error, a softer loop may do better."""


class Law(NamedTuple):
    cutoff: float = 14.0
    """Of the zero-phase filter on each update [Hz]."""
    gain: float = 1.0
    fading: float = 0.3
    """Trial k has the gain over 1 + k·fading, which averages the noise."""


CHOICES = {"cutoff": (5.0, 9.0, 22.0, 35.0), "gain": (0.7,), "fading": (0.0, 1.0)}


class Errors(NamedTuple):
    """RMS [rad]."""

    ours: float
    ilc: float
    unrepeated: float
    """What differs from one of ILC's passes to the next, which no learned effort can take out."""
    ours_unseen: float
    ilc_unseen: float
    feedback: float
    """Of the best baseline alone, on the repeated reference."""
    ours_varied: float
    """On the unseen references, after as long on new moves in each episode, as is our default."""


@dataclass(frozen=True)
class Ilc:
    """Learns efforts to add to a feedback controller's, by the inverse of the closed loop.

    That inverse, of an error, is the feedback's own effort plus the inertia times the error's acceleration.
    """

    rig: Rig
    plant: Plant
    truth: Model
    feedback: Callable[[Reference], Feedback]
    given: Model
    """The model of that controller's feed-forward."""

    def run(self, one: Pass, learned: Array) -> tuple[Trial, Array]:
        """Return a pass with the learned efforts, and its measured errors."""
        feedback, measured, dt = self.feedback(one.target), [], self.rig.dt

        def control(time: float, state: Array) -> Array:
            measured.append(state)
            return feedback(time, state) + learned[max(round(time / dt), 0)]

        trial = run_trial(self.rig, self.plant, control, one)
        return trial, self.rig.tracked_errors(trial.desired, np.array(measured[-len(trial.states) :]))

    def _along(self, target: Reference, model: Model) -> Tracking:
        rig, ahead = self.rig, target.sample(model.delay, len(target.states))
        return Tracking(
            *rig.dynamics.feedforward(ahead[:-1], ahead[:-1], ahead[1:], rig.calm, rig.timing, model.weights)
        )

    def learn(self, law: Law, trials: Sequence[Pass]) -> Array:
        """Return the efforts after these trials of one reference."""
        dt, target = self.rig.dt, trials[0].target
        given, inertia = self._along(target, self.given).feedforward, self._along(target, self.truth).demand
        learned, low_pass = np.zeros_like(given), butter(2, law.cutoff, fs=1 / dt, output="sos")
        smooth = partial(sosfiltfilt, low_pass, axis=0, padtype="even", padlen=100)
        for k, one in enumerate(trials):
            trial, errors = self.run(one, learned)
            # Smoothed first: the noise of raw differences would not cancel at the ends.
            accelerations = Reference(np.diff(smooth(errors), 2, axis=0) / dt**2, dt, dt)
            led = accelerations.sample(self.truth.delay + dt / 2, len(errors))
            lacking = smooth(trial.commands - learned - given) + (inertia @ led[..., None])[..., 0]
            learned = learned + law.gain / (1 + k * law.fading) * lacking
        return learned

    def error(self, passes: Sequence[Pass], learned: Array) -> float:
        return rms(self.rig, [self.run(one, learned)[0] for one in passes])


def rms(rig: Rig, trials: list[Trial]) -> float:
    return float(np.nan_to_num(score(rig, trials)["rms_error"], nan=np.inf))


def expert(rig: Rig, version: Version, target: Reference) -> Feedback:
    loop = Loop(rig, version)
    loop.expert.follow(target, 0.0)
    return lambda time, state: loop.step(time, state).sent


def repeating(rig: Rig, target: Reference) -> Rig:
    """Return the arm with this motion as its only task."""
    lines = [
        ",".join(map(repr, [k * rig.dt, *row]))
        for k, row in enumerate(target.states[:, : rig.robot.pose_size].tolist())
    ]
    return rig.following(Path("move.csv"), "\n".join([",".join(["time", *rig.robot.coordinates]), *lines]).encode())


def on_each_baseline(rig: Rig, plant: Plant, truth: Model, passes: list[Pass]) -> list[Ilc]:
    """Return ILC on the nominal expert and on the PID, each tuned as `evaluate` tunes it for these passes."""
    nominal, sensing, pid = nominal_model(rig), true_sensing(plant), JointPid(rig, truth)
    version = tuned_version(rig, nominal, sensing, tune_nominal(rig, plant, sensing, passes))
    gains, delayed = pid.tune(plant, passes), Model(rig.dynamics, nominal.weights, truth.delay)
    pids = [partial(pid.controller, gains=gains * share ** np.array([[1], [1.5], [2]])) for share in PID_SHARES]
    return [
        Ilc(rig, plant, truth, *pair)
        for pair in [(partial(expert, rig, version), nominal), *((own, delayed) for own in pids)]
    ]


def tuned(candidates: Sequence[Ilc], trials: Sequence[Pass], test: Pass) -> tuple[Ilc, Array]:
    """Return the best feedback and what it learns, by a search of one setting at a time."""

    @cache
    def outcome(index: int, law: Law) -> tuple[float, Array]:
        learned = candidates[index].learn(law, trials)
        return candidates[index].error([test], learned), learned

    law = Law()
    best = min(range(len(candidates)), key=lambda index: outcome(index, law)[0])
    for name, values in CHOICES.items():
        law = min([law, *(law._replace(**{name: own}) for own in values)], key=lambda own: outcome(best, own)[0])
    print(f"feedback {best}, {law}", file=sys.stderr)
    return candidates[best], outcome(best, law)[1]


def varied(seed: int) -> float:
    with trained(rig := rig_of("arm"), seed) as run, closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        unseen = unseen_passes(build_task(rig), seed, run.model, run.model)
        return rms(rig, [run_guarded(rig, plant, run.version(), 1.0, one) for one in unseen])


def measure(seed: int) -> tuple[float, Errors]:
    """Return the robot time and the errors. On any reference ILC uses what it learned, or nothing if better."""
    task = build_task(rig := rig_of("arm"))
    repeated = repeating(rig, task.draw(generator(seed, Stream.REFERENCE)))
    with trained(repeated, seed) as run, closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        target, truth, seconds = (
            build_task(repeated).draw(None),
            oracle_model(rig, plant),
            sum(robot_seconds(rig, run.episodes)),
        )
        count = round(seconds / target.duration)
        *trials, test, again = (
            Pass(target, generator(seed, Stream.EVALUATION, k, 3), task.settling) for k in range(count + 2)
        )
        unseen = unseen_passes(task, seed, truth, truth)
        ours, ours_unseen = (
            rms(rig, [run_guarded(rig, plant, run.version(), 1.0, one) for one in own]) for own in ([test], unseen)
        )
        candidates = on_each_baseline(rig, plant, truth, unseen)
        ilc, learned = tuned(candidates, trials, test)
        first, second = (ilc.run(one, learned)[0] for one in (test, again))
        unrepeated = float(np.sqrt(np.mean(rig.tracked_errors(first.states, second.states) ** 2) / 2))
        alone, alone_unseen = (
            min(own.error(passes, 0 * learned) for own in candidates[:2]) for passes in ([test], unseen)
        )
        carried = min(alone_unseen, ilc.error(unseen, learned))
        errors = Errors(ours, min(rms(rig, [first]), alone), unrepeated, ours_unseen, carried, alone, varied(seed))
    print(seed, errors, file=sys.stderr, flush=True)
    return seconds, errors


def rows() -> list[table.Row]:
    """Errors and ratios are medians over the seeds."""
    torch.set_num_threads(1)
    seconds, found = zip(*map(measure, SEEDS), strict=True)
    each, median = Errors(*np.transpose(found)), Errors(*1e3 * np.median(found, axis=0))

    def row(reference: str, ours: float, peer: str, ratios: Array, target: int) -> table.Row:
        work, ratio = f"Arm's error after {np.median(seconds):.0f} s: {reference}", float(np.median(ratios))
        spread = f"{ratio:.1f}× ({ratios.min():.1f}–{ratios.max():.1f})"
        return table.Row(work, f"{ours:.2g} mrad", f"ILC {peer}", spread, f"≥ {target}×", ratio >= target)

    repeated = f"{median.ilc:.2g} mrad (scatter {median.unrepeated:.2g}; feedback alone {median.feedback:.2g})"
    unseen = f"{median.ilc_unseen:.2g} mrad"
    return [
        row("the repeated reference", median.ours, repeated, each.ilc / each.ours, 1),
        row("unseen ones, having repeated one", median.ours_unseen, unseen, each.ilc_unseen / each.ours_unseen, 5),
        row("unseen ones, ours having varied it", median.ours_varied, unseen, each.ilc_unseen / each.ours_varied, 5),
    ]


def main() -> None:
    table.keep("ilc", rows(), ["numpy", "scipy", "pybullet"])


if __name__ == "__main__":
    main()
