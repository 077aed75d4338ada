"""A classical controller gets the given model, the true delay, and gains that are tuned on the true plant."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.control.scoring import succeeded
from robot_learning.records.plant import Plant
from robot_learning.records.reference import Reference
from robot_learning.robots.model import Model
from robot_learning.workflows.trials import Feedback, Pass, Trial, mean_cost, run_trial


def coordinate_search(score: Callable[[Array], float], starts: Iterable[Array], factors: Iterable[float]) -> Array:
    """From the best start, scale one gain at a time for as long as that helps, in ever smaller steps."""
    best, gains = min(((score(start), start) for start in starts), key=lambda pair: pair[0])
    for factor in factors:
        for unit in np.eye(len(gains)):
            for step in (factor**unit, factor**-unit):
                before = best
                while (value := score(gains * step)) < 0.995 * best:
                    best, gains = value, gains * step
                if best < before:
                    break
    return gains


def badness(rig: Rig, trial: Trial) -> float:
    """Return what tuning lowers: the squared tracking error, or the task's cost where that is about more."""
    if rig.goal is not None:
        return mean_cost(rig, trial) + (not succeeded(rig, trial.states, trial.desired))
    if rig.robot.objective and rig.robot.objective.change:
        return mean_cost(rig, trial)
    squared = np.mean(rig.deviations(trial.states, trial.desired) ** 2)
    return float(np.nan_to_num(squared, nan=np.inf)) * (1 + 100 * (trial.broke_limits or trial.stopped))


class Classical(ABC):
    """A family of controllers."""

    meaning = "PID"

    def __init__(self, rig: Rig, truth: Model) -> None:
        self.rig, self.truth = rig, truth
        self.given = rig.robot.parameters.named(rig.robot.parameters.nominal)

    @abstractmethod
    def controller(self, target: Reference, gains: Array) -> Feedback:
        """Return the controller for one pass."""

    @abstractmethod
    def starts(self) -> list[Array]:
        """Return gains to begin a search from."""

    def badness(self, trial: Trial) -> float:
        return badness(self.rig, trial)

    def tune(self, plant: Plant, passes: list[Pass]) -> Array:
        """Return the best gains for the very passes that will test them: roughly on the first, then finely on all."""

        def score(count: int, gains: Array) -> float:
            trials = (run_trial(self.rig, plant, self.controller(one.target, gains), one) for one in passes[:count])
            return sum(map(self.badness, trials))

        with np.errstate(all="ignore"):
            coarse = coordinate_search(partial(score, 1), self.starts(), (2.0, 1.4))
            return coordinate_search(partial(score, len(passes)), [coarse], (1.18,))
