"""Judge and refine a model by how well it predicts a tenth of a second, open loop.

The regression in `fit` is exact for a robot that the equations can express. A real one has backlash
and motors with a loop of their own, and the weights that predict it best are then others. Logs are
fitted so as well, since no episode on the robot follows to correct the model.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.learning.fit import Fit, Fitter
from robot_learning.learning.gate import held_out_ratio
from robot_learning.learning.regression import HELD_OUT, SETTLING, Regression, Rows, breaks, hold_out_phase, less_offset
from robot_learning.records.episode import Episode
from robot_learning.robots.delay import applied_commands, lagged_commands
from robot_learning.robots.model import Model

HORIZON, SPACING = 0.1, 0.04
"""Of a prediction, and the least time between the starts of two [s]."""
BUDGET = 6e6
"""Steps of the model for one Jacobian. A larger model is refined on fewer predictions."""
ITERATIONS = 6
UNEXPLAINED, HARM = 0.1, 1.1
"""A fit is refined if it leaves this share of the given model's error, unless held-out errors grow by this factor."""


class Predictions:
    """Windows of the episodes, as the rows of a fit: each row is the pose's error at a window's end."""

    def __init__(self, rig: Rig, episodes: Sequence[Episode], rate_lag: float, most: int) -> None:
        self._rig, self._rate_lag, self._steps = rig, rate_lag, max(round(HORIZON / rig.dt), 1)
        every = max(round(SPACING / rig.dt), sum(len(e.streams["stamp"]) for e in episodes) // most, 1)
        self._pieces, held_out = [], []
        for episode in episodes:
            stamps, states = episode.streams["stamp"] - episode.streams["stamp"][0], episode.streams["state"]
            broken = np.r_[0, np.cumsum(breaks(rig, stamps, states) | (np.diff(stamps) <= 0))]
            starts = np.arange(round(SETTLING / rig.dt), len(stamps) - self._steps, every)
            starts = starts[broken[starts + self._steps] == broken[starts - 1]]
            # A window is held out if it lies inside a held-out stretch, and is not used if it straddles one's edge.
            inside = hold_out_phase(stamps, episode.number) < HELD_OUT
            starts = starts[inside[starts] == inside[starts + self._steps]]
            (earlier,) = rig.dynamics.drift(states, np.array([-rate_lag]))
            self._pieces.append((stamps, earlier, episode.streams["sent"], starts))
            held_out.append(inside[starts])
        self.held_out = np.concatenate(held_out)
        self.ends = np.cumsum([len(own) for own in held_out])[:-1]

    def errors(self, weights: Array, delay: float) -> Array:
        """Return each window's predicted pose ⊖ the measured one."""
        rig, robot, windows = self._rig, self._rig.robot, []
        for stamps, states, sent, starts in self._pieces:
            applied = applied_commands(stamps, sent, stamps, delay + self._rate_lag)
            if robot.lags:
                lag, split = robot.parameters.named(weights)["lag"], robot.measured_size
                states = np.hstack([states[:, :split], lagged_commands(applied[0], applied, np.diff(stamps), lag)])
            rows = starts + np.arange(self._steps)[:, None]
            lasting = stamps[starts + self._steps] - stamps[starts]
            windows.append(
                (states[starts], states[starts + self._steps], lasting[:, None], applied[rows].swapaxes(0, 1))
            )
        x, ends, lasting, commands = map(np.concatenate, zip(*windows, strict=True))
        context, timing = np.zeros(rig.dynamics.context_size), np.array([rig.dt, 0.5, 1.0])
        for k in range(self._steps):
            (x,) = rig.dynamics.step(x, commands[:, k], context, timing, weights)
        (x,) = rig.dynamics.drift(x, lasting - self._steps * rig.dt)
        return np.nan_to_num(rig.dynamics.difference(x, ends)[0][:, : len(robot.coordinates)], nan=1e3)

    def held_out_error(self, model: Model) -> float:
        """Return the RMS error of the tracked coordinates in the windows that no fit has used; NaN with none."""
        errors = self.errors(model.weights, model.delay)[self.held_out][:, self._rig.robot.tracked]
        return float(np.sqrt(np.mean(errors**2))) if errors.size else float("nan")


class _Refiner(Fitter):
    """The same maximum a posteriori, on predictions; slopes are finite differences."""

    def __init__(self, rig: Rig, predictions: Predictions, fit: Fit) -> None:
        n, self.rig, self.layout, self._predictions = len(rig.robot.coordinates), rig, rig.robot.parameters, predictions
        self.prior, self.spread = fit.prior, fit.spread
        self.values, self.fitted = np.r_[fit.model.weights, fit.model.delay], ~predictions.held_out
        self._free = np.flatnonzero(self.spread[:-1])
        self.equation_of, self.weight_of = np.repeat(np.arange(n), len(self._free)), np.tile(self._free, n)
        self.rows = self.evaluate(self.values)
        self.noise = self.measure_noise()

    def _errors(self, values: Array) -> Array:
        errors = np.split(self._predictions.errors(values[:-1], values[-1]), self._predictions.ends)
        return np.vstack([less_offset(own) for own in errors])

    def evaluate(self, values: Array) -> Rows:
        error = self._errors(values)[self.fitted]
        return Rows(error, error[:, :0], np.ones_like(error), error[:, :0])

    def held_out_cost(self) -> float:
        squares = np.mean(self._errors(self.values)[~self.fitted] ** 2, axis=0)
        return float(np.exp(np.log(squares + 1e-30).mean() / 2))

    def measure_noise(self, leverage: Array | float = 0.0) -> Array:
        return np.sqrt(np.mean(self.rows.error**2, axis=0)) + 1e-9

    def linearize(self) -> None:
        nudges = 1e-6 * np.diag(self.spread)[self._free]
        slopes = [(self.evaluate(self.values + nudge).error - self.rows.error) / nudge.max() for nudge in nudges]
        self.rows = replace(self.rows, slopes=np.stack(slopes, axis=-1).reshape(len(self.rows.error), -1))
        super().linearize()


def refine(rig: Rig, fit: Fit, data: Regression, episodes: Sequence[Episode]) -> tuple[Fit, Predictions]:
    """Return the fit, refined if its equations leave much unexplained; and the windows that judge it."""
    rate_lag, steps = fit.model.sensing.rate_lag if fit.model.sensing else 0.0, HORIZON / rig.dt
    predictions = Predictions(rig, episodes, rate_lag, max(int(BUDGET / steps / np.count_nonzero(fit.spread)), 100))
    explained = held_out_ratio(data, fit.model, Model(rig.dynamics, fit.prior[:-1], fit.prior[-1])) < UNEXPLAINED
    if explained or min(predictions.held_out.sum(), (~predictions.held_out).sum()) < 10:
        return fit, predictions
    refiner = _Refiner(rig, predictions, fit)
    before = refiner.held_out_cost()
    for _ in range(ITERATIONS):
        if refiner.improve() < 0.5:
            break
    model = replace(fit.model, weights=refiner.values[:-1], delay=float(refiner.values[-1]))
    return replace(fit, model=model) if refiner.held_out_cost() < HARM * before else fit, predictions
