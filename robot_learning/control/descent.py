"""The compiled loop of iLQR: linearise, sweep backward, search along the step, repeat."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import njit

from robot_learning.arrays import Array
from robot_learning.kernels.machine import run
from robot_learning.kernels.riccati import Sweep, backward

STEP_SIZES = 0.5 ** np.arange(9)
SUFFICIENT_DECREASE = 0.1
BOLD_GAIN = 0.2
"""Bold steps go on while they gain this share of what was predicted."""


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
    feedback: int
    narrow_step: int
    narrow_feedback: int
    linearize: int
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
    step, feedback = (p.step, p.feedback) if lanes > 1 else (p.narrow_step, p.narrow_feedback)
    for lane in range(lanes):
        for i in range(len(x0)):
            p.trial_states[0, lane, i] = x0[i]
    for t in range(len(gains)):
        x, u = p.trial_states[t], p.trial_inputs[t]
        run(feedback, lanes, (x, p.step_sizes, p.states[t], p.inputs[t], gains[t], p.limits, u))
        run(step, lanes, (x, u, p.context[t], p.timing, p.weights, p.trial_states[t + 1]))


@njit(cache=True)
def merit_of(p: Problem, states: Array, inputs: Array) -> float:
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
def _line_search(
    p: Problem, gains: Array, merit: float, slope: float, curvature: float, longest: float
) -> tuple[float, float]:
    """Take the longest step that gains enough of what was predicted; return its merit, or NaN, and its size."""
    first = 0
    while first < len(STEP_SIZES):
        lanes = len(p.step_sizes) if first else 1  # The full step usually holds, and is quicker alone.
        for lane in range(lanes):
            p.step_sizes[lane, 0] = longest * STEP_SIZES[first + lane]
        _roll_out(p, gains, p.states[0], lanes)
        for lane in range(lanes):
            size = p.step_sizes[lane, 0]
            trial = merit_of(p, p.trial_states[:, lane], p.trial_inputs[:, lane])
            if trial - merit <= SUFFICIENT_DECREASE * min(size, 1.0) * (slope + min(size, 1.0) * curvature / 2):
                _keep(p, lane)
                return trial, size
        first += lanes
    return np.nan, 1.0


@njit(cache=True)
def backward_pass(p: Problem, sweep: Sweep, mu: float, bold: bool) -> tuple[bool, float, float]:
    """Fill `sweep.G` about the plan; return whether it failed, and the predicted slope and curvature."""
    stop, block, n = len(sweep.G), len(sweep.F), len(sweep.P)
    slope = curvature = 0.0
    for first in range(stop - stop % block, -1, -block):
        x, u, steps = p.states[first:], p.inputs[first:], min(block, stop - first)
        run(p.quadratize, min(block, len(x)), (x, u, p.table[first:], sweep.H))
        if steps < block:
            for i in range(n):
                for j in range(n + 1):
                    sweep.P[i, j] = sweep.H[steps, i, j]
        if steps:
            run(p.linearize, steps, (x, u, p.context[first:], p.timing, p.weights, sweep.F))
            failed, block_slope, block_curvature = backward(sweep, p.inputs, p.limits, mu, bold, first, first + steps)
            if failed >= 0:
                return True, 0.0, 0.0
            slope, curvature = slope + block_slope, curvature + block_curvature
    return False, slope, curvature


@njit(cache=True, error_model="numpy")
def descend(p: Problem, sweep: Sweep, x0: Array, budget: int, tolerance: float, bold: bool) -> tuple[int, int, float]:
    """Roll the present plan and gains out from `x0`, then improve it in at most `budget` steps.

    From a poor guess, the box QP at each knot clamps far too many inputs, and lets go of only a few in each pass.
    So a `bold` descent begins with projected Newton steps (Bertsekas, 1982), which takes about half the passes.
    Returns the status, the steps taken and the cost without penalties.
    """
    p.step_sizes[0, 0] = 0.0
    _roll_out(p, sweep.G, x0, 1)
    finite = _keep(p, 0)
    merit = merit_of(p, p.states, p.inputs)
    if not (finite and np.isfinite(merit)):
        return Status.DIVERGED.value, 0, np.inf
    n, m = sweep.P.shape[0], sweep.G.shape[1]
    # Levenberg-Marquardt: μ is zero, or 10^level times the size of Quu.
    level, lowest, highest, scale = -7, -6, 6, 1e-12
    status, iterations, last_gain, longest = Status.ITERATION_LIMIT.value, 0, 0.0, 1.0
    while iterations < budget:
        failed, slope, curvature = backward_pass(p, sweep, 10.0**level * scale * (level >= lowest), bold)
        if level < lowest:
            for i in range(n + 1, n + 1 + m):
                scale = max(scale, sweep.Q[0, i, i])
        gain = -(slope + curvature / 2)
        negligible = tolerance * (abs(merit) + 1e-6) if not failed and level <= lowest else -np.inf
        if gain <= negligible:
            status = Status.CONVERGED.value
            break
        searching = not failed and gain > 0
        trial, size = _line_search(p, sweep.G, merit, slope, curvature, longest) if searching else (np.nan, 1.0)
        longest = 1.0
        if not np.isnan(trial):
            # The curvature that Gauss-Newton omits changes slowly, so this step's best size suits the next too.
            bend = 2 * (trial - merit - slope * size) / size**2
            longest = min(max(-slope / bend, 0.5), 2.0) if bend > 0 else 2.0
            longest = 1.0 if abs(longest - 1) < 0.1 else longest
            bold = bold and merit - trial >= BOLD_GAIN * gain
            # Either bound saves a pass that would only confirm it. What is left is of second order in the
            # prediction's miss. And Gauss-Newton converges linearly: when a step went as predicted and gained
            # far less than the last, the root of their ratio bounds the rate with room to spare.
            miss = abs(trial - merit - size * (slope + size * curvature / 2)) + gain * (1 - size) ** 2
            quick = miss < 0.1 * gain and gain < 0.01 * last_gain
            remaining = min(miss, gain * np.sqrt(gain / last_gain)) if quick else miss
            merit, last_gain, iterations, level = trial, gain, iterations + 1, max(level - 1, lowest - 1)
            if remaining <= negligible:
                status = Status.CONVERGED.value
                break
        elif bold:
            bold = False
        elif failed and level == lowest and scale < 1e12:
            scale *= 100  # Quu is singular, and this μ is lost in round-off.
        elif level < highest:
            level = level + 2 if level >= lowest else lowest
        else:
            status = Status.NO_DESCENT.value if np.isfinite(gain) and not failed else Status.DIVERGED.value
            break
    merit_of(p, p.states, p.inputs)
    cost = 0.0
    for t in range(len(p.terms)):
        cost += p.terms[t, 0]
    return status, iterations, cost
