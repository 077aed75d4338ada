"""A taught way to move between two rests, as the cost that the move is best for.

For each coordinate the cost is ∫ error·e² + speed·v² + acceleration·a² dt, where e is the way left to go.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array

TERMS = ("error", "speed", "acceleration")
USUAL_STYLE = (25.0, 8.0, 1.0)
"""The weights of the expert as a teacher, and of a coordinate that no demonstration has moved."""
EASING, FADED, LONGEST = 0.03, 6.0, 30.0
"""The time over which a move's start is smoothed [s]; its length, in its slowest time constant; and the most [s]."""


def style_gains(weights: Array) -> Array:
    """Return the optimal a = −gains·[e, v] of each row of weights; this is the Riccati equation's own solution."""
    stiffness = np.sqrt(weights[..., 0] / weights[..., 2])
    return np.stack([stiffness, np.sqrt(weights[..., 1] / weights[..., 2] + 2 * stiffness)], axis=-1)


def styled_move(weights: Array, offsets: Array, dt: float, speeds: Array, accelerations: Array) -> Array:
    """Return the way left to go at each step of the best move from `offsets`, slowed to these limits."""
    stiffness, damping = style_gains(weights).T
    root = np.sqrt(damping**2 / 4 - stiffness + 1e-9j)
    slow, fast = root - damping / 2, -root - damping / 2

    def left(times: Array) -> Array:
        return offsets * ((fast * np.exp(slow * times) - slow * np.exp(fast * times)) / (fast - slow)).real

    duration = min(FADED / -slow.real[np.abs(offsets) >= 0.01 * np.abs(offsets).max()].max(), LONGEST)
    fastest = np.abs(np.diff(left(np.linspace(0, duration, 200)[:, None]), axis=0)).max(axis=0) * 199 / duration
    stretch = max((fastest / speeds).max(), np.sqrt(stiffness * np.abs(offsets) / accelerations).max(), 1.0)
    times = np.arange(-4 * EASING, stretch * duration + 4 * EASING, dt)[:, None].clip(0, stretch * duration) / stretch
    end = np.clip(4 * times / duration - 3, 0, 1)  # The last of the tail is faded out.
    return gaussian_filter1d(left(times) * (1 - end**2 * (3 - 2 * end)), EASING / dt, axis=0, mode="nearest")
