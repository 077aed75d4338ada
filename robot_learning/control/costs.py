"""Costs and state constraints for the solver.

Each is a symbolic form, which is compiled, and a table of numbers with a row per knot, which is
not: new goals, weights and bounds need no compiling. The last row is the terminal knot's.
"""

from abc import ABC, abstractmethod

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from robot_learning.arrays import Array, checked
from robot_learning.errors import InputError
from robot_learning.robots.base import Robot

Square = tuple[ca.SX, ca.SX]
"""A residual r and a weight matrix W, which stand for ½ rᵀWr."""


def _weight(name: str, value: ArrayLike, size: int) -> Array:
    """Return a scalar, diagonal or full weight as a symmetric matrix."""
    array = checked(name, value, (), (size,), (size, size))
    matrix = (array + array.T) / 2 if array.ndim == 2 else array * np.eye(size)
    if np.linalg.eigvalsh(matrix)[0] < -1e-10 * np.abs(matrix).max():
        raise InputError(f"{name} has a negative eigenvalue; weights must be positive semi-definite.")
    return matrix


def _rows(name: str, value: ArrayLike, rows: int, size: int) -> Array:
    return np.broadcast_to(checked(name, value, (size,), (rows, size)), (rows, size))


class Table:
    """Gives each array of per-knot numbers the symbols that stand for it in a kernel."""

    def __init__(self, horizon: int, dt: float) -> None:
        self.horizon, self.dt = horizon, dt
        self.symbols: list[ca.SX] = []
        self.columns: list[Array] = []

    @property
    def width(self) -> int:
        return sum(column.shape[1] for column in self.columns)

    def add(self, values: Array) -> ca.SX:
        """Return symbols for `values`, which are one row, or one per knot."""
        self.columns.append(np.broadcast_to(values, (self.horizon + 1, values.shape[-1])))
        self.symbols.append(ca.SX.sym("data", values.shape[-1]))
        return self.symbols[-1]

    def add_weight(self, running: Array, final: Array) -> ca.SX:
        """Return a matrix that is dt·`running` at each step and `final` at the end."""
        matrices = np.array([self.dt * running] * self.horizon + [final])
        if np.any(matrices * (1 - np.eye(len(final)))):
            return ca.reshape(self.add(matrices.reshape(self.horizon + 1, -1)), final.shape)
        return ca.diag(self.add(np.diagonal(matrices, axis1=1, axis2=2)))


class Cost(ABC):
    """A sum of weighted squares. Costs add with `+`."""

    @abstractmethod
    def squares(self, robot: Robot, x: ca.SX, u: ca.SX, table: Table) -> list[Square]:
        """Return the cost at one knot."""

    def __add__(self, other: "Cost") -> "Cost":
        return _Sum(self, other)


class _Sum(Cost):
    def __init__(self, *parts: Cost) -> None:
        self.parts = parts

    def squares(self, robot: Robot, x: ca.SX, u: ca.SX, table: Table) -> list[Square]:
        return [square for part in self.parts for square in part.squares(robot, x, u, table)]


class QuadraticCost(Cost):
    """Σ dt/2 (|x − goal|²_Q + |u − input_goal|²_R) + ½|x_N − goal|²_Qf.

    A weight is a matrix, its diagonal, or a scalar. `goal` is one state or horizon + 1 of them;
    `input_goal` is one input or horizon of them, and zero by default.
    """

    def __init__(
        self, Q: ArrayLike, R: ArrayLike, Qf: ArrayLike, goal: ArrayLike, input_goal: ArrayLike | None = None
    ) -> None:
        self.Q, self.R, self.Qf, self.goal, self.input_goal = Q, R, Qf, goal, input_goal

    def squares(self, robot: Robot, x: ca.SX, u: ca.SX, table: Table) -> list[Square]:
        n, m = robot.error_size, robot.input_size
        goal = table.add(_rows("goal", self.goal, table.horizon + 1, robot.state_size))
        if self.input_goal is not None:
            u = u - table.add(np.vstack([_rows("input_goal", self.input_goal, table.horizon, m), np.zeros(m)]))
        return [
            (robot.difference(x, goal), table.add_weight(_weight("Q", self.Q, n), _weight("Qf", self.Qf, n))),
            (u, table.add_weight(_weight("R", self.R, m), np.zeros((m, m)))),
        ]


class ToolCost(Cost):
    """Σ dt/2 |p − target|²_weight + ½|p_N − target|²_final_weight, for a link's world position p [m].

    `target` is one point or horizon + 1 of them. `link` is the tool's by default.
    """

    def __init__(self, target: ArrayLike, weight: ArrayLike, final_weight: ArrayLike, link: str | None = None) -> None:
        self.target, self.weight, self.final_weight, self.link = target, weight, final_weight, link

    def squares(self, robot: Robot, x: ca.SX, u: ca.SX, table: Table) -> list[Square]:
        error = robot.point(x, self.link) - table.add(_rows("target", self.target, table.horizon + 1, 3))
        weights = _weight("weight", self.weight, 3), _weight("final_weight", self.final_weight, 3)
        return [(error, table.add_weight(*weights))]


class StateLimits:
    """lower ≤ x ≤ upper at every knot after the first. Bounds may be infinite."""

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self.lower, self.upper = np.asarray(lower, float), np.asarray(upper, float)

    def bounded(self, robot: Robot, x: ca.SX) -> ca.SX:
        """Return what the bounds apply to."""
        return x

    def excess(self, robot: Robot, x: ca.SX, table: Table) -> ca.SX:
        """Return the expressions that must not be positive."""
        value = self.bounded(robot, x)
        if not self.lower.shape == self.upper.shape == (value.numel(),) or not (self.lower <= self.upper).all():
            raise InputError(f"{type(self).__name__} needs {value.numel()} lower and upper bounds, with lower ≤ upper.")
        bounds = np.concatenate([-self.lower, self.upper])
        finite = np.flatnonzero(np.isfinite(bounds)).tolist()
        return ca.vertcat(-value, value)[finite] - table.add(bounds[finite])


class ToolLimits(StateLimits):
    """A box [m] in which a link's origin must stay; the tool's by default."""

    def __init__(self, lower: ArrayLike, upper: ArrayLike, link: str | None = None) -> None:
        super().__init__(lower, upper)
        self.link = link

    def bounded(self, robot: Robot, x: ca.SX) -> ca.SX:
        return robot.point(x, self.link)
