"""The Lyapunov filter, in discrete time.

With V = eᵀPe scaled so that the tube is V ≤ 1, a command may pass if the model, less a margin
for its own error, predicts V⁺ ≤ V + RATE·(1 − V). V may rise inside the tube and must fall
outside it; asking it always to fall would override nearly every command. A command that fails is
slid towards the expert's, just far enough. This is as good as the model, and no better.
"""

import numpy as np
from numba import njit

from robot_learning.arrays import Array

RATE = 0.1
SIGMAS = 3.0
LEEWAY, WELL_INSIDE = 0.05, 0.7
"""Where √V stays below the second, a command may always do this much worse than the expert's. Without that, sensors
whose noise is a good part of the tube would leave no room even for a policy that agrees with the expert."""


@njit(cache=True)
def _form(a: Array, P: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            total += a[i] * P[i, j] * b[j]
    return total


@njit(cache=True)
def allowed_share(P: Array, value: float, expert: Array, asked: Array, step_error: Array, gain_error: float) -> float:
    """Return the largest share s in [0, 1] of the way from the expert's command to the one asked for.

    Args:
        value: V now.
        expert, asked: The next error under each command. In between it is linear in s.
        step_error: The model's RMS error in each entry over one step.
        gain_error: Its relative error in what a change of command does.
    """
    spread = 0.0
    for i in range(len(P)):
        spread += P[i, i] * step_error[i] ** 2
    radius = np.sqrt(value + RATE * (1 - value)) - SIGMAS * np.sqrt(spread)
    radius = max(radius, min(np.sqrt(_form(expert, P, expert)) + LEEWAY, WELL_INSIDE))
    # ‖expert + s·change‖ + s·gain_error·‖change‖ ≤ radius, in P's norm, squared: a·s² + 2b·s + c ≤ 0.
    change = asked - expert
    size = _form(change, P, change)
    a = (1 - gain_error**2) * size
    b = _form(expert, P, change) + radius * gain_error * np.sqrt(size)
    c = _form(expert, P, expert) - radius**2
    if radius > 0 and a + 2 * b + c <= 0 and gain_error * np.sqrt(size) <= radius:
        return 1.0
    if not (radius > 0 and c < 0 and np.isfinite(a + b)):
        return 0.0
    return min(-c / (b + np.sqrt(b * b - a * c)), 1.0)
