"""What learning is measured against. Each baseline is tuned on the true plant, on the very passes that test it."""

import itertools
from collections.abc import Callable
from functools import cache

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.design import (
    SURPRISES,
    design_version,
    full_bandwidth,
    kalman_gains,
    nominal_version,
    observer_gains,
)
from robot_learning.control.rig import Rig, Tracking
from robot_learning.records.plant import Plant
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version
from robot_learning.robots.model import Model
from robot_learning.workflows.trials import Pass, Trial, run_guarded, run_trial

NOMINAL_BANDWIDTHS, NOMINAL_OBSERVER_GAINS = (0.5, 1.0, 1.4), (0.1, 0.2, 0.3, 0.5, 0.8)
PID_FACTORS = (1.6, 1.3, 1.15)
PID_SCALES = (1.0, 0.85, 0.7, 0.5)
PID_MOVES = np.array([[1, 1, 1], [0, 1, 2], [0, 1, 0], [0, 0, 1], [1, 0, 0]])
"""Exponents on (kd, kp, ki): the loop gain, the corner frequencies, and each gain alone."""


class Pid:
    """A PID on each joint, with anti-windup, and the URDF's inverse dynamics as feed-forward."""

    def __init__(self, rig: Rig, reference: Reference, gains: Array, lead: float) -> None:
        """`gains` has rows kd, kp and ki. The feed-forward is sent `lead` seconds early."""
        ahead = reference.sample(lead, len(reference.states) + 1)
        arguments = ahead[:-1], ahead[:-1], ahead[1:], rig.calm, rig.timing, rig.robot.parameters.nominal
        self._feedforward = Tracking(*rig.dynamics.feedforward(*arguments)).feedforward
        self._rig, self._reference, self._gains = rig, reference, gains
        self._difference, self._integral = rig.dynamics.difference.bind(), np.zeros(gains.shape[1])

    def __call__(self, time: float, state: Array) -> Array:
        tick, limit = max(round(time / self._rig.dt), 0), self._rig.robot.limits.input
        position, velocity = self._difference(self._reference.states[tick], state)[0].reshape(2, -1)
        kd, kp, ki = self._gains
        integral = self._integral + ki * self._rig.dt * position
        command = self._feedforward[tick] + kp * position + kd * velocity + integral
        self._integral = np.where(np.abs(command) < limit, integral, self._integral)
        return np.minimum(np.maximum(command, -limit), limit)


def _squared_errors(rig: Rig, trial: Trial) -> Array:
    """Return each coordinate's mean squared error."""
    return np.nan_to_num(np.mean(trial.errors[:, : len(rig.robot.coordinates)] ** 2, axis=0), nan=np.inf)


def _pattern_search(score: Callable[[Array], Array], gains: Array) -> Array:
    """Scale all joints' gains at once, and keep the change for the joints that it helped."""
    best = score(gains)
    for factor, move in itertools.product(PID_FACTORS, PID_MOVES):
        trials = [gains, gains * factor ** move[:, None], gains / factor ** move[:, None]]
        scores = [best, score(trials[1]), score(trials[2])]
        choice = np.argmin(scores, axis=0)
        if len(set(choice)) > 1:
            trials.append(np.choose(choice, trials))
            scores.append(score(trials[-1]))
        winner = int(np.argmin(np.sum(scores, axis=1)))
        gains, best = trials[winner], scores[winner]
    return gains


def tune_pid(rig: Rig, plant: Plant, truth: Model, passes: list[Pass]) -> Array:
    """Return the gains with the least RMS error on the plant. `truth` only suggests where to start.

    They are searched on the first pass, and so end at the edge of stability in its poses.
    Then they are scaled to suit all the passes.
    """

    def score(gains: Array, one: Pass = passes[0]) -> Array:
        return _squared_errors(rig, run_trial(rig, plant, Pid(rig, one[0], gains, truth.delay), *one))

    home = rig.robot.home
    response = Tracking(*rig.dynamics.feedforward(home, home, home, rig.calm, rig.timing, truth.weights)).response
    crossovers = np.array([0.25, 0.4, 0.6, 0.9]) / (truth.delay + rig.dt / 2)
    starts = [np.outer([w, w**2 / 3, w**3 / 27], 1 / response.diagonal()) for w in crossovers]
    start = min(starts, key=lambda gains: score(gains).sum())
    found = _pattern_search(score, start)
    finalists = [start, *(found * scale ** np.array([[1], [1.5], [2]]) for scale in PID_SCALES)]
    return min(finalists, key=lambda gains: np.sum([score(gains, one) for one in passes]))


def _expert_error(rig: Rig, plant: Plant, version: Version, one: Pass) -> float:
    trial = run_guarded(rig, plant, version, 0.0, *one)
    return float(_squared_errors(rig, trial).sum())


def nominal_with(rig: Rig, bandwidth_share: float, observer_gain: float) -> Version:
    """Return the unlearned model's version with another tuning."""
    model = rig.model(nominal_version(rig))
    return design_version(
        rig, model, 0, bandwidth_share * full_bandwidth(rig, model.delay), observer_gains(rig, observer_gain)
    )


def tune_nominal(rig: Rig, plant: Plant, passes: list[Pass]) -> tuple[float, float]:
    """Return the arguments of `nominal_with` that give the least RMS error on the plant.

    The three that are best on the first pass are tried on all.
    """

    @cache
    def score(tuning: tuple[float, float], index: int) -> float:
        return _expert_error(rig, plant, nominal_with(rig, *tuning), passes[index])

    finalists = sorted(itertools.product(NOMINAL_BANDWIDTHS, NOMINAL_OBSERVER_GAINS), key=lambda t: score(t, 0))[:3]
    return min(finalists, key=lambda tuning: sum(score(tuning, index) for index in range(len(passes))))


def oracle_with(rig: Rig, truth: Model, surprise: float) -> Version:
    """Return the true model's version, with one of the estimators that a learned version can have."""
    assert truth.sensing
    return design_version(rig, truth, 1, estimator_gains=kalman_gains(rig, truth.sensing, surprise))


def tune_oracle(rig: Rig, plant: Plant, truth: Model, one: Pass) -> float:
    """Return the argument of `oracle_with` that gives the least RMS error on the plant."""
    return min(SURPRISES, key=lambda level: _expert_error(rig, plant, oracle_with(rig, truth, level), one))
