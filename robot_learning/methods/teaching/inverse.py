"""Inverse optimal control: the weights of `control.style` from demonstrations of moves between rests.

With the learned model cancelling its dynamics, each coordinate is a double integrator, so the expected sums of
e², v² and a² under any weights follow from a Riccati and a Lyapunov equation, with no sampling.

- Apprenticeship learning (Abbeel and Ng, 2004) is the projection algorithm, kept to positive weights. Of its
  iterates it returns the one whose worst sum is least against the demonstrations', since a mixture has no weights.
- Maximum entropy (Ziebart, Maas, Bagnell and Dey, 2008) finds the weights whose soft-optimal policy,
  a ~ N(−K·x, Q_aa⁻¹), has the demonstrations' sums. That is where the likelihood's gradient is zero.
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
import scipy.optimize

from robot_learning.arrays import Array
from robot_learning.control.lqr import lqr
from robot_learning.control.style import TERMS, USUAL_STYLE

PERIOD = 0.08
"""Moves are sampled this far apart [s]; finer differences would be mostly noise."""
A, B = np.array([[1, PERIOD], [0, 1]]), np.array([[PERIOD**2 / 2], [PERIOD]])
ROUNDS, LEAST = 40, 1e-3
"""Of the projection, and its least weight over the greatest."""


def _sums(weights: Array, starts: Array, steps: int = 0) -> Array:
    """Return the expected sums from starts with this second moment; with the soft policy's noise for `steps` steps."""
    regulator = lqr(A, B, np.diag(weights[:2]), weights[2:, None])
    K, variance = regulator.gains, steps / (weights[2] + (B.T @ regulator.value @ B).item())
    moment = scipy.linalg.solve_discrete_lyapunov(A + B @ K, starts + variance * B @ B.T)
    return np.r_[moment.diagonal(), (K @ moment @ K.T).item() + variance]


def _apprentice(shown: Array, starts: Array) -> Array:
    def sums(weights: Array) -> Array:
        return _sums(weights / shown, starts) / shown

    tried = [np.ones(len(TERMS))]
    nearest = sums(tried[0])
    for _ in range(ROUNDS):
        if not (excess := nearest - 1).max() > 1e-6:
            break
        tried.append(np.maximum(excess / excess.max(), LEAST))
        step = sums(tried[-1]) - nearest
        nearest = nearest + step * np.clip(-excess @ step / (step @ step + 1e-30), 0, 1)
    return min(tried, key=lambda weights: sums(weights).max()) / shown


def _most_entropy(shown: Array, starts: Array, steps: int) -> Array:
    first = np.log(steps / shown)
    found = scipy.optimize.least_squares(
        lambda logs: np.log(_sums(np.exp(logs), starts, steps) / shown), first, bounds=(first - 6, first + 10)
    )
    return np.exp(found.x)


def _under_way(move: Array) -> Array:
    """Return a move from where it has a fifth of its greatest speed. No hand begins with the optimum's jolt."""
    speeds = np.linalg.norm(np.split(move, 2, axis=1)[1], axis=1)
    return move[np.argmax(speeds >= 0.2 * speeds.max()) :]


def learn_style(moves: Sequence[Array], dt: float, method: str, least_move: float) -> Array:
    """Return each coordinate's weights, with 1 on acceleration. A move is rows of [errors from its end, velocities]."""
    n, style, moves = moves[0].shape[1] // 2, [], [_under_way(move) for move in moves]
    times = [np.arange(0, dt * len(move), PERIOD) for move in moves]
    for i in range(n):
        rows = [
            np.column_stack([np.interp(own, dt * np.arange(len(move)), move[:, k]) for k in (i, n + i)])
            for own, move in zip(times, moves, strict=True)
        ]
        starts, steps = np.sum([np.outer(own[0], own[0]) for own in rows], axis=0), sum(map(len, rows))
        shown = np.sum(
            [np.r_[(own**2).sum(axis=0), np.sum(np.diff(own[:, 1]) ** 2) / PERIOD**2] for own in rows], axis=0
        )
        if starts[0, 0] < least_move**2:
            style.append(np.array(USUAL_STYLE))
        else:
            style.append(
                _apprentice(shown, starts) if method == "apprenticeship" else _most_entropy(shown, starts, steps)
            )
    return np.array(style) / np.array(style)[:, 2:]
