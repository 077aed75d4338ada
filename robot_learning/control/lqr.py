"""Linear-quadratic regulators for x⁺ = Ax + Bu and the cost Σ ½(xᵀQx + uᵀRu), with u = gains·x."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from robot_learning.arrays import Array, checked
from robot_learning.errors import InputError
from robot_learning.kernels.machine import host_lanes
from robot_learning.kernels.riccati import Sweep, backward


@dataclass(frozen=True)
class Regulator:
    """Gains (m, n), or (N, m, n) if they vary, and the cost to go from the start, ½ xᵀ·value·x."""

    gains: Array
    value: Array


def lqr(A: ArrayLike, B: ArrayLike, Q: ArrayLike, R: ArrayLike) -> Regulator:
    """Solve the infinite-horizon problem."""
    B = checked("B", B, (-1, -1))
    n, m = B.shape
    A, Q, R = checked("A", A, (n, n)), checked("Q", Q, (n, n)), checked("R", R, (m, m))
    try:
        P = scipy.linalg.solve_discrete_are(A, B, Q, R)
        return Regulator(-np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A), P)
    except ValueError as error:
        raise InputError(f"LQR has no solution ({error}) Check that (A, B) can be stabilised.") from error


def time_varying_lqr(A: ArrayLike, B: ArrayLike, Q: ArrayLike, R: ArrayLike, Qf: ArrayLike) -> Regulator:
    """Solve over the N steps of A (N, n, n) and B (N, n, m). Q and R are one matrix or N."""
    B = checked("B", B, (-1, -1, -1))
    horizon, n, m = B.shape
    sweep, u = Sweep.allocate(n, m, horizon, horizon, host_lanes()), slice(n + 1, n + 1 + m)
    sweep.F[:, :n, :n], sweep.F[:, :n, u], sweep.F[:, n, n] = checked("A", A, (horizon, n, n)), B, 1
    sweep.H[:, :n, :n] = checked("Q", Q, (n, n), (horizon, n, n))
    sweep.H[:, u, u] = checked("R", R, (m, m), (horizon, m, m))
    sweep.P[:, :n] = checked("Qf", Qf, (n, n))
    failed, _, _ = backward(
        sweep, np.zeros((horizon, m)), np.outer([-np.inf, np.inf], np.ones(m)), 0.0, False, 0, horizon
    )
    if failed >= 0:
        raise InputError(f"R + BᵀPB is not positive definite at step {failed}. Make R positive definite.")
    return Regulator(sweep.G[:, :, :n].copy(), sweep.P[:, :n].copy())


@dataclass(frozen=True)
class Quadratics:
    """A policy u = gains[t]·x, with its cost to go ½ xᵀ·values[t]·x and that of any input, ½ zᵀ·actions[t]·z."""

    gains: Array
    values: Array
    actions: Array


def quadratics(F: Array, C: Array, final: Array, gains: Array | None = None) -> Quadratics:
    """Solve x⁺ = F[t]·z with the cost ½ zᵀC[t]z, where z = [x, u]; or, given `gains`, evaluate them.

    Unlike the solver's sweep, this keeps every step's value. An affine problem has a constant 1 in x.
    """
    (horizon, n, size), given = F.shape, gains is not None
    gains = np.zeros((horizon, size - n, n)) if gains is None else gains
    values, actions, closed = (
        np.empty((horizon + 1, n, n)),
        np.array(np.broadcast_to(C, (horizon, size, size))),
        np.eye(size, n),
    )
    values[-1] = final
    for t in reversed(range(horizon)):
        actions[t] += F[t].T @ values[t + 1] @ F[t]
        closed[n:] = gains[t] = gains[t] if given else -np.linalg.solve(actions[t, n:, n:], actions[t, n:, :n])
        value = closed.T @ actions[t] @ closed
        values[t] = (value + value.T) / 2
    return Quadratics(gains, values, actions)
