"""The compiled loop of iLQR: linearise, sweep backward, search along the step, repeat."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import njit

from robot_learning.arrays import Array
from robot_learning.kernels.machine import run
from robot_learning.kernels.riccati import Sweep, backward

STEP_SIZES = 0.5 ** np.arange(8)
SUFFICIENT_DECREASE = 0.1


class Status(IntEnum):
    """How a solve ended."""

    CONVERGED = 0
    ITERATION_LIMIT = 1
    DIVERGED = 2
    NO_DESCENT = 3
    INFEASIBLE = 4


class Problem(NamedTuple):
    """The code, data and memory of one solver: N steps, L lanes, c constraints."""

    step: int
    linearize: int
    feedback: int
    evaluate: int
    quadratize: int
    timing: Array
    weights: Array
    context: Array  # (N, context_size)
    table: Array  # (N + 1, width)
    limits: Array  # (2, m)
    states: Array  # (N + 1, state_size)
    inputs: Array  # (N + 1, m); the last row stays zero
    trial_states: Array  # (N + 1, L, state_size)
    trial_inputs: Array  # (N + 1, L, m)
    step_sizes: Array  # (L, 1)
    terms: Array  # (N + 1, 2 + c): cost, penalty, and the excess of each constraint


@njit(cache=True)
def _roll_out(p: Problem, gains: Array, x0: Array, lanes: int) -> None:
    """Roll out u = ū + α·k + K(x ⊖ x̄), clipped, with one step size α in each lane."""
    for lane in range(lanes):
        for i in range(len(x0)):
            p.trial_states[0, lane, i] = x0[i]
    for t in range(len(gains)):
        x, u = p.trial_states[t], p.trial_inputs[t]
        run(p.feedback, lanes, (x, p.step_sizes, p.states[t], p.inputs[t], gains[t], p.limits, u))
        run(p.step, lanes, (x, u, p.context[t], p.timing, p.weights, p.trial_states[t + 1]))


@njit(cache=True)
def _merit(p: Problem, states: Array, inputs: Array) -> float:
    run(p.evaluate, len(states), (states, inputs, p.table, p.terms))
    total = 0.0
    for t in range(len(states)):
        total += p.terms[t, 0] + p.terms[t, 1]
    return total


@njit(cache=True)
def _keep(p: Problem, lane: int) -> bool:
    """Make one lane's trial the plan, and return whether all of it is finite."""
    finite = True
    for t in range(len(p.states)):
        for i in range(p.states.shape[1]):
            p.states[t, i] = p.trial_states[t, lane, i]
            finite &= np.isfinite(p.states[t, i])
        for i in range(p.inputs.shape[1]):
            p.inputs[t, i] = p.trial_inputs[t, lane, i]
    return finite


@njit(cache=True)
def _line_search(p: Problem, gains: Array, merit: float, slope: float, curvature: float) -> float:
    """Take the longest step that gains enough of what was predicted; return its merit, or NaN."""
    lanes = len(p.step_sizes)
    for first in range(0, len(STEP_SIZES), lanes):
        for lane in range(lanes):
            p.step_sizes[lane, 0] = STEP_SIZES[first + lane]
        _roll_out(p, gains, p.states[0], lanes)
        for lane in range(lanes):
            size = p.step_sizes[lane, 0]
            trial = _merit(p, p.trial_states[:, lane], p.trial_inputs[:, lane])
            if trial - merit <= SUFFICIENT_DECREASE * size * (slope + size * curvature / 2):
                _keep(p, lane)
                return trial
    return np.nan


@njit(cache=True)
def approximate(p: Problem, sweep: Sweep) -> None:
    """Fill the sweep with the linear dynamics and quadratic cost about the plan."""
    run(p.linearize, len(sweep.F), (p.states, p.inputs, p.context, p.timing, p.weights, sweep.F))
    run(p.quadratize, len(sweep.H), (p.states, p.inputs, p.table, sweep.H))


@njit(cache=True, error_model="numpy")
def descend(p: Problem, sweep: Sweep, x0: Array, budget: int, tolerance: float) -> tuple[int, int, float]:
    """Roll the present plan and gains out from `x0`, then improve it in at most `budget` steps.

    Returns the status, the steps taken and the cost without penalties.
    """
    p.step_sizes[0, 0] = 0.0
    _roll_out(p, sweep.G, x0, 1)
    finite = _keep(p, 0)
    merit = _merit(p, p.states, p.inputs)
    if not (finite and np.isfinite(merit)):
        return Status.DIVERGED.value, 0, np.inf
    n, m = sweep.P.shape[0], sweep.G.shape[1]
    # Levenberg-Marquardt: μ is zero, or 10^level times the size of Quu.
    level, lowest, highest, scale = -7, -6, 6, 0.0
    status, iterations, moved = Status.ITERATION_LIMIT.value, 0, True
    while iterations < budget:
        if moved:
            approximate(p, sweep)
        failed, slope, curvature = backward(sweep, p.inputs, p.limits, 10.0**level * scale * (level >= lowest))
        if level < lowest:
            scale = 1e-12
            for i in range(n + 1, n + 1 + m):
                scale = max(scale, sweep.Q[0, i, i])
        gain = -(slope + curvature / 2)
        settled = failed < 0 and gain <= tolerance * (abs(merit) + 1e-6)
        if settled and level <= lowest:
            status = Status.CONVERGED.value
            break
        trial = _line_search(p, sweep.G, merit, slope, curvature) if failed < 0 and gain > 0 else np.nan
        moved = not np.isnan(trial)
        if moved:
            merit, iterations, level = trial, iterations + 1, max(level - 1, lowest - 1)
        elif level < highest:
            level = level + 2 if level >= lowest else lowest
        else:
            status = Status.NO_DESCENT.value if np.isfinite(gain) and failed < 0 else Status.DIVERGED.value
            break
    _merit(p, p.states, p.inputs)
    cost = 0.0
    for t in range(len(p.terms)):
        cost += p.terms[t, 0]
    return status, iterations, cost
