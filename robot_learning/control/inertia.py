"""Estimate the inertia J that the model lacks, while the robot moves.

A disturbance observer is an integrator, and it makes a joint swing if the joint is much heavier
than its model: a loaded, geared wrist can be thirty times so. With r the model's imbalance on the
measured acceleration a, J is the regression of band-passed −r on band-passed a. Only brisk motion
counts, where inertia outweighs springs and gravity. Noise, friction, outside forces and a wrong
delay all bias J low, which is the safe side, and only part of it is used.
"""

import numpy as np
from numba import njit

from robot_learning.arrays import Array

SMOOTHING, WASHOUT = 0.012, 0.1
"""The band's time constants [s]."""
BRISK = 0.1
"""The least band-passed acceleration that counts, as a share of the acceleration limit."""
LEAST_EVIDENCE, MOST_EVIDENCE = 0.2, 100.0
"""As seconds of brisk motion: the weight of the prior, J = 0, and the most that the past may keep."""
SHARE_USED = 0.5
RELEASE = 0.015
"""The load arrives as a step within this time [s] of the first command, which says nothing of inertia."""


def new_memory(equations: int) -> Array:
    """Return the filters, the sums and the age of an estimate that has seen nothing."""
    return np.zeros((9, equations))


@njit(cache=True)
def update_inertia(inertia: Array, memory: Array, r: Array, a: Array, dt: float, scales: Array) -> None:
    """Update J in place. The rows of `scales` are the acceleration limits and the largest J."""
    for i in range(len(r)):
        if memory[8, i] < RELEASE:
            memory[8, i] += dt
            for stage in range(3):
                memory[stage, i], memory[3 + stage, i] = r[i], a[i]
        for first, signal in ((0, r[i]), (3, a[i])):
            for stage, time in enumerate((SMOOTHING, SMOOTHING, WASHOUT)):
                memory[first + stage, i] += dt / (time + dt) * (signal - memory[first + stage, i])
                signal = memory[first + stage, i]
        brisk = BRISK * scales[0, i]
        force, acceleration = memory[1, i] - memory[2, i], memory[4, i] - memory[5, i]
        if abs(acceleration) > brisk:
            kept = min(MOST_EVIDENCE * brisk**2 / (memory[7, i] + 1e-300), 1.0)
            memory[6, i] = kept * memory[6, i] - dt * force * acceleration
            memory[7, i] = kept * memory[7, i] + dt * acceleration**2
            estimate = SHARE_USED * memory[6, i] / (memory[7, i] + LEAST_EVIDENCE * brisk**2)
            inertia[i] = min(max(estimate, 0.0), scales[1, i])
