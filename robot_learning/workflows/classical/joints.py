"""A PID on each tracked joint, with anti-windup, and the given model's inverse dynamics as feed-forward."""

import itertools
from collections.abc import Callable

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Tracking
from robot_learning.records.plant import Plant
from robot_learning.records.reference import Reference
from robot_learning.workflows.classical.base import Classical
from robot_learning.workflows.trials import Feedback, Pass, run_trial

PID_FACTORS = (1.6, 1.3, 1.15)
PID_SCALES = (1.0, 0.85, 0.7, 0.5)
PID_MOVES = np.array([[1, 1, 1], [0, 1, 2], [0, 1, 0], [0, 0, 1], [1, 0, 0]])
"""Exponents on (kd, kp, ki): the loop gain, the corner frequencies, and each gain alone."""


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


class JointPid(Classical):
    """The gains have rows kd, kp and ki, and a column for each tracked joint."""

    def _response(self, weights: Array) -> Array:
        """Return the tracked joints' acceleration per unit of input, at home."""
        return self.rig.at_rest(weights).response[self.rig.robot.tracked]

    def starts(self) -> list[Array]:
        crossovers = np.array([0.02, 0.06, 0.25, 0.4, 0.6, 0.9]) / (self.truth.delay + self.rig.dt / 2)
        if self.rig.robot.objective:
            return [np.outer([w, w**2 / 3, w**3 / 27], np.ones(len(self.rig.robot.tracked))) for w in crossovers]
        return [
            np.outer([w, w**2 / 3, w**3 / 27], 1 / self._response(self.truth.weights).diagonal())
            for w in crossovers[2:]
        ]

    def controller(self, target: Reference, gains: Array) -> Feedback:
        """Where not every joint has a motor, the PID gives accelerations, which the given model inverts."""
        rig, robot, (kd, kp, ki) = self.rig, self.rig.robot, gains
        ahead, nominal, limit = (
            target.sample(self.truth.delay, len(target.states) + 1),
            robot.parameters.nominal,
            robot.limits.input,
        )
        along = Tracking(*rig.dynamics.feedforward(ahead[:-1], ahead[:-1], ahead[1:], rig.calm, rig.timing, nominal))
        feedforward = along.feedforward
        mixer = np.linalg.pinv(self._response(nominal)) if robot.objective else np.eye(robot.input_size)
        if robot.objective:
            (slip,) = rig.dynamics.difference(
                ahead[1:], rig.dynamics.step(ahead[:-1], feedforward, along.context, rig.timing, nominal)[0]
            )
            feedforward = feedforward + slip[:, robot.pose_size :][:, robot.tracked] / rig.dt @ mixer.T
        difference, integral = rig.dynamics.difference.bind(), np.zeros(len(ki))

        def control(time: float, state: Array) -> Array:
            tick = max(round(time / rig.dt), 0)
            position, velocity = difference(target.states[tick], state)[0].reshape(2, -1)[:, robot.tracked]
            grown = integral + ki * rig.dt * position
            command = feedforward[tick] + mixer @ (kp * position + kd * velocity + grown)
            np.copyto(integral, grown, where=(np.abs(command) >= limit) @ np.abs(mixer) == 0)
            return np.minimum(np.maximum(command, -limit), limit)

        return control

    def tune(self, plant: Plant, passes: list[Pass]) -> Array:
        """A search on the first pass ends at the edge of stability in its poses; it is then scaled to suit all."""

        def score(gains: Array, one: Pass = passes[0]) -> Array:
            trial = run_trial(self.rig, plant, self.controller(one.target, gains), one)
            return np.nan_to_num(np.mean(self.rig.deviations(trial.states, trial.desired) ** 2, axis=0), nan=np.inf)

        with np.errstate(all="ignore"):
            start = min(self.starts(), key=lambda gains: score(gains).sum())
            found = _pattern_search(score, start)
            finalists = [start, *(found * scale ** np.array([[1], [1.5], [2]]) for scale in PID_SCALES)]
            return min(finalists, key=lambda gains: np.sum([score(gains, one) for one in passes]))


class AsItIs(Classical):
    """The reference's positions go straight to the servo, as a trajectory controller sends them."""

    meaning = "the reference sent as it is"

    def starts(self) -> list[Array]:
        return [np.zeros(0)]

    def controller(self, target: Reference, gains: Array) -> Feedback:
        return lambda time, _: target.sample(time, 1)[0, : self.rig.robot.pose_size]
