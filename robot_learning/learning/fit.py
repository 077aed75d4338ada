"""Fit a model to episodes: physical weights and delay first, then a Bayesian residual.

Maximum a posteriori by Gauss-Newton, from the given model as the prior mean. Log-determinant barriers
keep inertias and friction physical. The posterior is Laplace's approximation.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from robot_learning.arrays import Array
from robot_learning.config.schema import MAX_DELAY
from robot_learning.control.rig import Rig
from robot_learning.learning.regression import Regression, Rows
from robot_learning.learning.residual import Dictionary
from robot_learning.robots.base import RESIDUAL_SLOTS
from robot_learning.robots.model import Model

PHYSICAL_ITERATIONS, FINAL_ITERATIONS = 12, 2
BARRIER = 0.05
DELAY_SPREAD = 0.02
"""[s]"""


@dataclass(frozen=True)
class Fit:
    """A model with its uncertainty."""

    model: Model
    factor: Array
    """(weights, k): the posterior covariance is factor·factorᵀ."""
    prior: Array
    spread: Array
    """The prior's mean and standard deviation: of the weights, with the waves that were chosen, and then the delay."""

    def draw(self, rng: np.random.Generator) -> Array:
        """Return weights from the posterior."""
        return self.model.weights + self.factor @ rng.standard_normal(self.factor.shape[1])


class Fitter:
    """The unknowns are the weights and then the delay, each as its distance from the prior over the spread."""

    def __init__(self, rig: Rig, data: Regression, delay: float) -> None:
        self.rig, self.data, self.layout = rig, data, rig.robot.parameters
        self.equation_of, self.weight_of = data.equation_of, data.weight_of
        self.prior = np.r_[self.layout.join(data.extremes), delay]
        self.spread = np.r_[self.layout.spread, DELAY_SPREAD]
        self.spread[self.layout.slices["residual_bias"]] *= not data.logged  # Each log has its own.
        self.values, self.fitted = self.prior.copy(), ~data.held_out
        self.rows = self.evaluate(self.values)
        self.noise = self.measure_noise()

    def evaluate(self, values: Array) -> Rows:
        rows = self.data.rows(values[:-1], values[-1])
        return Rows(*(array[self.fitted] for array in vars(rows).values()))

    def measure_noise(self, leverage: Array | float = 0.0) -> Array:
        """Return each equation's noise, allowing for the degrees of freedom that the fit has used."""
        squares = ((self.rows.trust * self.rows.error) ** 2).sum(axis=0)
        count = np.maximum((self.rows.trust > 0.5).sum(axis=0) - leverage, 0.1 * len(self.rows.error))
        return np.maximum(np.sqrt(squares / count), 1e-5 * self.rig.robot.force_scale)

    def barrier(self, values: Array) -> tuple[float, Array, Array]:
        """Return the barriers' value, which is infinite outside them, and their gradient and Hessian."""
        size = self.layout.slices["residual_bias"].start
        value, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
        for cone in self.layout.cones:
            start = self.layout.slices[cone.block].start + cone.start
            where = slice(start, start + len(cone.basis))
            eigenvalues, vectors = np.linalg.eigh(cone.offset + cone.basis.T @ values[where])
            if not eigenvalues[0] > 0:
                return np.inf, gradient, hessian
            root = vectors / np.sqrt(eigenvalues)
            turned = root.T @ cone.basis @ root
            value -= np.log(eigenvalues).sum()
            gradient[where] -= np.einsum("kii->k", turned)
            hessian[where, where] += np.einsum("kij,lij->kl", turned, turned)
        return BARRIER * value, BARRIER * gradient, BARRIER * hessian

    def objective(self, values: Array, rows: Rows) -> float:
        free = self.spread > 0
        distance = (values - self.prior)[free] / self.spread[free]
        return float(((rows.trust * rows.error / self.noise) ** 2).sum() + distance @ distance) / 2

    def linearize(self) -> None:
        """Set each equation's whitened error and Jacobian, and the objective's gradient and factored Hessian."""
        self.free = free = np.flatnonzero(self.spread)
        # Delay and lags act through the history of commands, so their slopes are finite differences.
        lags = np.arange(self.layout.size)[self.layout.slices["lag"]] if self.rig.robot.lags else np.zeros(0)
        times, nudge = np.r_[lags, self.layout.size].astype(int), 0.01 * self.rig.dt
        later = [self.evaluate(self.values + nudge * (np.arange(len(self.values)) == i)).error for i in times]
        by_time = (np.stack(later, axis=-1) - self.rows.error[..., None]) / nudge
        column = np.searchsorted(free, self.weight_of)
        self.gradient, hessian = (self.values - self.prior)[free] / self.spread[free], np.eye(len(free))
        self.equations = []
        for i, noise in enumerate(self.noise):
            own = (self.equation_of == i) & (self.spread[self.weight_of] > 0)
            columns, scale = np.r_[column[own], np.searchsorted(free, times)], self.rows.trust[:, i] / noise
            jacobian = np.c_[self.rows.slopes[:, own], by_time[:, i]] * self.spread[free[columns]] * scale[:, None]
            self.equations.append((columns, jacobian))
            self.gradient[columns] += jacobian.T @ (scale * self.rows.error[:, i])
            hessian[np.ix_(columns, columns)] += jacobian.T @ jacobian
        self.wall, slope, curvature = self.barrier(self.values)
        walled = free[free < len(slope)]
        self.gradient[: len(walled)] += slope[walled] * self.spread[walled]
        self.hessian = hessian
        self.wall_hessian = curvature[np.ix_(walled, walled)] * np.outer(self.spread[walled], self.spread[walled])
        self.factorize()

    def factorize(self) -> None:
        hessian, size = self.hessian.copy(), len(self.wall_hessian)
        hessian[:size, :size] += self.wall_hessian
        self.factor = scipy.linalg.solve_triangular(np.linalg.cholesky(hessian), np.eye(len(hessian)), lower=True).T

    def inner_step(self) -> Array:
        """Return the values that minimise the Gauss-Newton model plus the exact barriers, by damped Newton.

        The barriers are far more curved than the equations, and far cheaper to evaluate.
        """
        free, scale = self.free, self.spread[self.free]
        walled = free[: len(self.wall_hessian)]
        size, step = len(walled), np.zeros(len(free))
        linear = self.gradient.copy()
        linear[:size] -= self.barrier(self.values)[1][walled] * scale[:size]

        def moved(step: Array) -> Array:
            values = self.values.copy()
            values[free] += scale * step
            return values

        for _ in range(30):
            wall, slope, curvature = self.barrier(moved(step))
            gradient, hessian = linear + self.hessian @ step, self.hessian.copy()
            gradient[:size] += slope[walled] * scale[:size]
            hessian[:size, :size] += curvature[np.ix_(walled, walled)] * np.outer(scale[:size], scale[:size])
            direction = -scipy.linalg.cho_solve(scipy.linalg.cho_factor(hessian), gradient)
            if -gradient @ direction < 0.01:
                break
            value = wall + step @ (linear + self.hessian @ step / 2)
            for length in 0.5 ** np.arange(30):
                trial = step + length * direction
                # Staying a tenth clear of a barrier keeps the next step from crawling along it.
                clear = np.isfinite(self.barrier(moved(step + 1.1 * length * direction))[0])
                if clear and self.barrier(moved(trial))[0] + trial @ (linear + self.hessian @ trial / 2) < value:
                    step = trial
                    break
        return moved(step)

    def improve(self) -> float:
        """Take one step, then estimate the noise again. Returns the objective's fall."""
        self.linearize()
        before, target = self.objective(self.values, self.rows) + self.wall, self.inner_step()
        fall = 0.0
        for length in 0.5 ** np.arange(8):
            values = self.values + length * (target - self.values)
            values[-1] = np.clip(values[-1], 0, MAX_DELAY)
            rows = self.evaluate(values)
            if (after := self.objective(values, rows) + self.barrier(values)[0]) < before:
                self.values, self.rows, fall = values, rows, before - after
                break
        self.used = self.noise
        leverage = [((jacobian @ self.factor[columns]) ** 2).sum() for columns, jacobian in self.equations]
        self.noise = self.measure_noise(np.array(leverage))
        return fall

    def add_waves(self, dictionaries: list[Dictionary]) -> bool:
        """Give each equation its best wave, if it has a free slot and one is worth it."""
        self.linearize()
        prior, values = self.layout.named(self.prior), self.layout.named(self.values)
        spread, added = self.layout.named(self.spread)["residual_amplitude"], False
        for i, (dictionary, (columns, jacobian)) in enumerate(zip(dictionaries, self.equations, strict=True)):
            slot = np.count_nonzero(spread[i, :, 0])
            explained = jacobian @ np.linalg.qr(self.factor[columns].T).R.T
            if wave := dictionary.best(self.rows.trust[:, i] * self.rows.error[:, i] / self.noise[i], explained):
                prior["residual_frequency"][i, slot] = values["residual_frequency"][i, slot] = wave[0]
                spread[i, slot], added = min(wave[1] * self.noise[i], self.rig.robot.largest_wave), True
        self.rows = self.evaluate(self.values)
        return added


def fit_model(rig: Rig, data: Regression, delay: float) -> Fit:
    """Return the model that best explains the rows that are not held out. `delay` is the prior's [s]."""
    fitter = Fitter(rig, data, delay)
    for _ in range(PHYSICAL_ITERATIONS):
        if fitter.improve() < 0.5:
            break
    rows = fitter.rows
    dictionaries = [Dictionary(rig.robot, i, rows.inputs, trust) for i, trust in enumerate(rows.trust.T)]
    for _ in range(RESIDUAL_SLOTS):
        if not fitter.add_waves(dictionaries):
            break
        fitter.improve()
    for _ in range(FINAL_ITERATIONS):
        fitter.improve()
    factor = np.zeros((len(fitter.values), len(fitter.free)))
    factor[fitter.free] = fitter.spread[fitter.free, None] * fitter.factor
    model = Model(rig.dynamics, fitter.values[:-1], float(fitter.values[-1]), data.sensing)
    return Fit(model, factor[:-1], fitter.prior, fitter.spread)
