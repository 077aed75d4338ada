"""What learning is measured against. Each baseline is tuned on the true plant, on the very passes that test it."""

import itertools
from functools import cache

from robot_learning.control.design import design_version, kalman_gains, nominal_version, observer_gains, surprises
from robot_learning.control.rig import Rig
from robot_learning.records.plant import Plant
from robot_learning.records.version import Version
from robot_learning.robots.model import Model, Sensing
from robot_learning.workflows.classical.base import Classical, badness
from robot_learning.workflows.classical.cascade import Cascade
from robot_learning.workflows.classical.joints import AsItIs, JointPid
from robot_learning.workflows.classical.pumping import Pumping
from robot_learning.workflows.classical.pursuit import PredictingPursuit, Pursuit
from robot_learning.workflows.trials import Pass, run_guarded

NOMINAL_BANDWIDTHS, NOMINAL_OBSERVER_GAINS = (0.5, 1.0, 1.4), (0.1, 0.2, 0.3, 0.5, 0.8)
CLASSICAL: dict[str, dict[str, type[Classical]]] = {
    "helicopter": {"pid": Cascade},
    "car": {"pid": Pursuit, "pid_predicting": PredictingPursuit},
}
Tuning = tuple[float, str, float]
"""A share of the full bandwidth; `plain` or `kalman`; and that observer's gain or level."""


def classical(rig: Rig) -> dict[str, type[Classical]]:
    """Return the robot's classical controllers by name."""
    if rig.robot.servo == "position":
        return {"as_is": AsItIs, "pid": JointPid}
    return CLASSICAL.get(rig.config.robot.kind, {"pid": JointPid if rig.goal is None else Pumping})


def tuned_version(rig: Rig, model: Model, sensing: Sensing, tuning: Tuning) -> Version:
    """Return a model's version with a tuning of one's choice."""
    share, observer, level = tuning
    gains = observer_gains(rig, level) if observer == "plain" else kalman_gains(rig, sensing, level)
    return design_version(rig, model, 1, share, gains)


def _best(rig: Rig, plant: Plant, model: Model, sensing: Sensing, tunings: list[Tuning], passes: list[Pass]) -> Tuning:
    """The three that are best on the first pass are tried on all."""

    @cache
    def score(tuning: Tuning, index: int) -> float:
        return badness(rig, run_guarded(rig, plant, tuned_version(rig, model, sensing, tuning), 0.0, passes[index]))

    finalists = sorted(tunings, key=lambda tuning: score(tuning, 0))[:3]
    return min(finalists, key=lambda tuning: sum(score(tuning, index) for index in range(len(passes))))


def nominal_model(rig: Rig) -> Model:
    return rig.model(nominal_version(rig))


def tune_nominal(rig: Rig, plant: Plant, sensing: Sensing, passes: list[Pass]) -> Tuning:
    """Return the best tuning of the unlearned model. If governed it may have a Kalman filter, on the true noise."""
    observers = [("plain", gain) for gain in NOMINAL_OBSERVER_GAINS]
    observers += [("kalman", level) for level in surprises(rig)] if rig.robot.objective else []
    shares = NOMINAL_BANDWIDTHS if rig.goal is None else (1.0,)
    tunings = [(share, *observer) for share, observer in itertools.product(shares, observers)]
    return _best(rig, plant, nominal_model(rig), sensing, tunings, passes)


def tune_oracle(rig: Rig, plant: Plant, truth: Model, sensing: Sensing, passes: list[Pass]) -> Tuning:
    """Return the best tuning of the true model, among those that a learned version can have, and faster ones."""
    tunings = [(1.0, "kalman", level) for level in surprises(rig)] + [(1.0, "plain", 0.2)] * bool(rig.robot.objective)
    return _best(rig, plant, truth, sensing, tunings, passes if rig.robot.objective else passes[:1])
