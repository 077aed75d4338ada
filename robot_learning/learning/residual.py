"""Choose the residual's waves by evidence (sparse Bayesian learning; Tipping and Faul, 2003).

A wave is a·sin(ω·z) + b·cos(ω·z) in one or two of the robot's residual inputs z. It is added only if
the data, with everything else refitted, are likelier with it than its share of the search allows.
"""

import itertools

import numpy as np

from robot_learning.arrays import Array
from robot_learning.robots.base import Robot

HARMONICS = (1, 2, 3)
REFINEMENTS = (0.25, 0.06, 0.015)
"""The spacings of ever finer grids on which the chosen frequencies are tuned."""
AMPLITUDES = 10.0 ** np.arange(-1, 3.1, 0.5)
"""Prior amplitudes tried, in units of the equation's noise."""


def _evidence(waves: Array, error: Array, explained: Array) -> Array:
    """Return the gain in log marginal likelihood from adding each wave, (amplitudes, waves)."""
    left, variance = explained.T @ waves, AMPLITUDES[:, None] ** 2

    def gram(i: int, j: int) -> Array:
        return variance * (np.einsum("rw,rw->w", waves[i], waves[j]) - np.einsum("kw,kw->w", left[i], left[j]))

    ss, cc, sc, (s, c) = 1 + gram(0, 0), 1 + gram(1, 1), gram(0, 1), error @ waves
    determinant = np.maximum(ss * cc - sc**2, 1)
    return (variance * (cc * s**2 - 2 * sc * s * c + ss * c**2) / determinant - np.log(determinant)) / 2


class Dictionary:
    """The waves that one equation may use, evaluated on the data and weighted by each row's trust."""

    def __init__(self, robot: Robot, equation: int, inputs: Array, trust: Array) -> None:
        unit, partners = np.eye(inputs.shape[1]), robot.residual_partners(equation)
        singles = [k * row for row in unit for k in (*HARMONICS, 4, 6)]
        pairs = {tuple(sorted((i, j))) for i in partners for j in range(len(unit)) if i != j}
        mixes = list(itertools.product(HARMONICS, (*HARMONICS, *(-k for k in HARMONICS))))
        doubles = [a * unit[i] + b * unit[j] for i, j in sorted(pairs) for a, b in mixes]
        self.frequencies = np.array(singles + doubles)
        self._log_odds = np.log(np.repeat([len(singles), len(doubles) or 1], [len(singles), len(doubles)])) + 1
        self._inputs, self._trust, self._adjustable = inputs, trust, ~robot.periodic_inputs(inputs.shape[1])
        self._waves = self._evaluate(self.frequencies)

    def _evaluate(self, frequencies: Array) -> Array:
        """Return the sines and cosines, (2, rows, waves)."""
        phase = (self._inputs @ frequencies.T).astype(np.float32)
        return np.stack([np.sin(phase), np.cos(phase)]).astype(float) * self._trust[:, None]

    def best(self, error: Array, explained: Array) -> tuple[Array, float] | None:
        """Return the best wave's frequencies and prior amplitude, in units of the noise; None if none is worth it.

        Args:
            error: The equation's error at the present fit, over its noise.
            explained: E (rows, k), where E·Eᵀ is the part of any column that the other weights can absorb.
        """
        evidence = _evidence(self._waves, error, explained) - self._log_odds
        if not evidence.max() > 0:
            return None
        frequency = self.frequencies[evidence.max(axis=0).argmax()]
        axes = np.eye(len(frequency))[(frequency != 0) & self._adjustable]
        offsets = np.array(list(itertools.product(range(-2, 3), repeat=len(axes)))) @ axes
        for spacing in REFINEMENTS:
            nearby = frequency + spacing * offsets
            evidence = _evidence(self._evaluate(nearby), error, explained)
            frequency = nearby[evidence.max(axis=0).argmax()]
        return frequency, float(AMPLITUDES[evidence.max(axis=1).argmax()])
