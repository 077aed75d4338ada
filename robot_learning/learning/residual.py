"""Choose the residual's waves by evidence (sparse Bayesian learning; Tipping and Faul, 2003).

A wave is a·sin(ω·z) + b·cos(ω·z) in one or two of the robot's residual inputs z. It is added only if
the data, with everything else refitted, are likelier with it than its share of the search allows.
"""

import itertools

import numpy as np

from robot_learning.arrays import Array
from robot_learning.robots.base import Robot

HARMONICS = (1, 2, 3)
AMPLITUDES = 10.0 ** np.arange(-1, 3.1, 0.5)
"""Prior amplitudes tried, in units of the equation's noise."""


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
        phase = (inputs @ self.frequencies.T).astype(np.float32)
        self._waves = np.stack([np.sin(phase), np.cos(phase)]).astype(float) * trust[:, None]  # (2, rows, waves)

    def best(self, error: Array, explained: Array) -> tuple[Array, float] | None:
        """Return the best wave's frequencies and prior amplitude, in units of the noise; None if none is worth it.

        Args:
            error: The equation's error at the present fit, over its noise.
            explained: E (rows, k), where E·Eᵀ is the part of any column that the other weights can absorb.
        """
        (sines, cosines), (sines_left, cosines_left) = self._waves, explained.T @ self._waves

        def gram(a: Array, b: Array, a_left: Array, b_left: Array) -> Array:
            return np.einsum("ij,ij->j", a, b) - np.einsum("ij,ij->j", a_left, b_left)

        variance = AMPLITUDES[:, None] ** 2
        ss = 1 + variance * gram(sines, sines, sines_left, sines_left)
        cc = 1 + variance * gram(cosines, cosines, cosines_left, cosines_left)
        sc = variance * gram(sines, cosines, sines_left, cosines_left)
        s, c = error @ self._waves
        determinant = np.maximum(ss * cc - sc**2, 1)
        fit = variance * (cc * s**2 - 2 * sc * s * c + ss * c**2) / determinant
        evidence = (fit - np.log(determinant)) / 2 - self._log_odds
        amplitude, wave = np.unravel_index(evidence.argmax(), evidence.shape)
        return (self.frequencies[wave], float(AMPLITUDES[amplitude])) if evidence.max() > 0 else None
