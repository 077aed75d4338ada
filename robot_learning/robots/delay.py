"""Commands act late, and each stays in force until the next."""

import numpy as np
from numba import njit

from robot_learning.arrays import Array


@njit(cache=True)
def mean_command(stamps: Array, commands: Array, begin: float, end: float, out: Array) -> None:
    """Write the mean over [begin, end] of commands sent at `stamps`; the first also holds before them."""
    out[:] = 0.0
    i = max(int(np.searchsorted(stamps, begin, side="right")) - 1, 0)
    time = begin
    while time < end:
        until = min(stamps[i + 1], end) if i + 1 < len(stamps) else end
        for j in range(len(out)):
            out[j] += commands[i, j] * (until - time) / (end - begin)
        time, i = until, i + 1


@njit(cache=True)
def applied_commands(stamps: Array, commands: Array, times: Array, delay: float) -> Array:
    """Return the mean command in force between each of `times` and the next."""
    applied = np.empty((len(times) - 1, commands.shape[1]))
    for k in range(len(applied)):
        mean_command(stamps, commands, times[k] - delay, times[k + 1] - delay, applied[k])
    return applied


@njit(cache=True)
def lagged_commands(first: Array, applied: Array, periods: Array, lag: Array) -> Array:
    """Return the value that each input has reached at each step, from `first`, as the model's equations have it."""
    reached = np.empty((len(applied) + 1, len(first)))
    reached[0] = first
    for k in range(len(applied)):
        for j in range(len(first)):
            reached[k + 1, j] = reached[k, j] + (applied[k, j] - reached[k, j]) * periods[k] / (lag[j] + periods[k] / 2)
    return reached
