"""The Riccati recursion with box limits on the inputs (Tassa, Mansard and Todorov, 2014).

Matrices have their columns in the order z = [x, 1, u], padded to whole vectors, so gradients
ride along in column n. With F = [A 0 B; 0 1 0] and the value P = [Vxx Vx], one step is

    expand:    Q = H + Fᵀ P F
    solve:     G = [K k] = −(Quu + μI)⁻¹ [Qux qu], with clamped inputs held at their bound
    contract:  P = [Qxx qx] + Qxu G

P is the exact Schur complement of Q, so round-off asymmetry decays and is never removed.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from robot_learning.arrays import Array
from robot_learning.kernels import machine
from robot_learning.kernels.ir import Writer
from robot_learning.kernels.machine import aligned_zeros, run


def padded(columns: int, lanes: int) -> int:
    """Return `columns` rounded up to whole vectors."""
    return -(-columns // lanes) * lanes


def _product(
    ir: Writer,
    out: str,
    start: str | None,
    left: tuple[str, int, int],
    right: str,
    shape: tuple[int, int, int],
    width: int,
) -> None:
    """Emit out = start + left·right, in blocks that fit the registers.

    `left` is (address, row stride, column stride), `shape` is (rows, inner, columns), and the
    rows of the other matrices are `width` apart.
    """
    (address, row_stride, column_stride), (rows, inner, columns) = left, shape
    starts = range(0, columns, ir.lanes)
    for block in np.array_split(starts, -(-len(starts) // 3)):
        height = (24 if ir.lanes == 8 else 12) // len(block)
        for band in np.array_split(range(rows), -(-rows // height)):
            cells = [(i, j) for i in band for j in block]
            sums = [ir.load(start, i * width + j) if start else ir.constant(0) for i, j in cells]
            with ir.loop(inner, carried=sums) as k:
                left_k = ir.offset(address, ir.emit(f"mul i64 {k}, {column_stride}"))
                right_k = ir.offset(right, ir.emit(f"mul i64 {k}, {width}"))
                vectors = {j: ir.load(right_k, j) for j in block}
                scalars = {i: ir.load(left_k, i * row_stride, 1) for i in band}
                sums[:] = [ir.multiply_add(scalars[i], vectors[j], s) for (i, j), s in zip(cells, sums, strict=True)]
            for (i, j), total in zip(cells, sums, strict=True):
                ir.store(total, out, i * width + j)


def _expand(ir: Writer, n: int, m: int, width: int) -> None:
    F, H, P, PF, Q = (ir.argument(i)[0] for i in range(5))
    _product(ir, PF, None, (P, width, 1), F, (n, n + 1, width), width)
    _product(ir, Q, H, (F, 1, width), PF, (n + 1 + m, n, width), width)


def _solve(ir: Writer, n: int, m: int, width: int) -> None:
    Q, choice, G = (ir.argument(i)[0] for i in range(3))
    starts, lanes = range(0, width, ir.lanes), ir.lanes
    rows = []
    for i in range(m):
        side, bound, mu = (ir.load(choice, at * m + i, 1) for at in range(3))
        free = ir.compare("oeq", side, ir.constant(0))
        row = []
        for j in starts:
            own = ir.unit(n + 1 + i - j)
            optimal = ir.multiply_add(mu, own, ir.load(Q, (n + 1 + i) * width + j))
            clamped = ir.arithmetic("fsub", own, ir.arithmetic("fmul", bound, ir.unit(n - j)))
            row.append(ir.select(free, optimal, clamped))
        rows.append(row)
    for i in range(m):  # Gauss-Jordan; the pivots are those of a Cholesky factorisation.
        vector, lane = divmod(n + 1 + i, lanes)
        column = [ir.shuffle(row[vector], "poison", [lane] * lanes) for row in rows]
        ir.store(column[i], choice, 3 * m + i, 1)
        inverse = ir.arithmetic("fdiv", ir.constant(-1), column[i])
        pivot = [ir.arithmetic("fmul", inverse, entry) for entry in rows[i]]
        rows = [
            pivot if r == i else [ir.multiply_add(column[r], p, e) for p, e in zip(pivot, rows[r], strict=True)]
            for r in range(m)
        ]
    for i, row in enumerate(rows):
        for j, entry in zip(starts, row, strict=True):
            ir.store(entry, G, i * width + j)


def _contract(ir: Writer, n: int, m: int, width: int) -> None:
    Q, G, P = (ir.argument(i)[0] for i in range(3))
    _product(ir, P, Q, (ir.offset(Q, n + 1), width, 1), G, (n, m, padded(n + 1, ir.lanes)), width)


@cache
def _code(stage: Callable[[Writer, int, int, int], None], n: int, m: int, lanes: int) -> int:
    def write_ir() -> str:
        ir = Writer(lanes)
        stage(ir, n, m, padded(n + 1 + m, lanes))
        return ir.text()

    return machine.load(f"{stage.__name__} {n} {m} {lanes}", write_ir)


class Sweep(NamedTuple):
    """The code and memory of a backward pass over N knots, with W columns.

    F and H hold one block of B knots, which the caller refills as the pass goes: they then stay in the cache.
    """

    expand: int
    solve: int
    contract: int
    F: Array  # (B, n + 1, W), given
    H: Array  # (B, n + 1 + m, W), given: Hessians, with the gradient in column n
    G: Array  # (N, m, W)
    Q: Array  # (1, n + 1 + m, W), or N to keep every knot's
    P: Array  # (n, W), given at the last knot and left at the first
    PF: Array  # (n, W)
    sides: Array  # (N, m): −1 or 1 where an input is at a bound; warm-starts the next pass
    choice: Array  # (4, m): side, bound, μ and pivot of each input at one knot

    @classmethod
    def allocate(cls, n: int, m: int, horizon: int, block: int, lanes: int) -> "Sweep":
        """Compile for n states and m inputs."""
        width = padded(n + 1 + m, lanes)
        return cls(
            _code(_expand, n, m, lanes),
            _code(_solve, n, m, lanes),
            _code(_contract, n, m, lanes),
            aligned_zeros(block, n + 1, width),
            aligned_zeros(block, n + 1 + m, width),
            aligned_zeros(horizon, m, width),
            aligned_zeros(1, n + 1 + m, width),
            aligned_zeros(n, width),
            aligned_zeros(n, width),
            np.zeros((horizon, m)),
            np.zeros((4, m)),
        )


@njit(cache=True, error_model="numpy")
def backward(
    sweep: Sweep, inputs: Array, limits: Array, mu: float, bold: bool, first: int, stop: int
) -> tuple[int, float, float]:
    """Fill `sweep.G[first:stop]` from the block that starts at `first`, keeping `inputs` + k inside `limits` (2, m).

    If `bold`, only inputs that are at a limit already are kept from passing it, and the roll-out must clip the rest.
    Returns the knot at which Quu + μI was not positive definite, or −1, and the slope and
    curvature of the predicted change in cost, α·slope + α²·curvature/2, for a step α.
    """
    G, P, sides, choice = sweep.G, sweep.P, sweep.sides, sweep.choice
    m, n = G.shape[1], P.shape[0]
    slope = curvature = 0.0
    for t in range(stop - 1, first - 1, -1):
        Q, gains = sweep.Q[t % len(sweep.Q)], G[t]
        run(sweep.expand, 1, (sweep.F[t - first], sweep.H[t - first], P, sweep.PF, Q))
        for i in range(m):
            if bold and limits[int(sides[t, i] > 0), i] != inputs[t, i]:
                sides[t, i] = 0.0
        for attempt in range(10 + 10 * m):
            for i in range(m):
                choice[0, i] = sides[t, i]
                choice[1, i] = limits[int(sides[t, i] > 0), i] - inputs[t, i] if sides[t, i] else 0.0
                choice[2, i] = mu
            run(sweep.solve, 1, (Q, choice, gains))
            settled, knot_slope, knot_curvature = True, 0.0, 0.0
            for i in range(m):
                if not choice[3, i] > 0:
                    return t, 0.0, 0.0
                k, gradient = gains[i, n], Q[n + 1 + i, n]
                bend = 0.0
                for j in range(m):
                    bend += Q[n + 1 + i, n + 1 + j] * gains[j, n]
                knot_slope += k * gradient
                knot_curvature += k * bend
                side = sides[t, i]
                if side == 0:
                    reach = 1e-9 * k if bold else k
                    side = 1.0 * (reach > limits[1, i] - inputs[t, i]) - (reach < limits[0, i] - inputs[t, i])
                elif side * (gradient + bend + mu * k) > 1e-12 * abs(gradient):
                    side = 0.0
                # Changing all at once is quickest but can cycle; Murty's one at a time cannot.
                if side != sides[t, i] and (settled or attempt < 4):
                    sides[t, i], settled = side, False
            if settled:
                break
        else:
            return t, 0.0, 0.0
        slope += knot_slope
        curvature += knot_curvature
        run(sweep.contract, 1, (Q, gains, P))
    return -1, slope, curvature
