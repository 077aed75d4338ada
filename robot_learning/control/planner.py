"""The tracking problem that the expert solves on the robot, and the learner in the model."""

from collections.abc import Mapping, Sequence

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.costs import Cost, Square, StateLimits, Table
from robot_learning.control.ilqr import ILQR
from robot_learning.control.rig import Rig, Tracking
from robot_learning.records.version import Version
from robot_learning.robots.base import Robot

ITERATIONS = 8
"""A budget in iterations, not in time, keeps training reproducible."""


class TrackingCost(Cost):
    """Weighs the error, and the command's departure from the feed-forward and the acceleration that it causes.

    Where inputs lag, the departure is from the value reached, so that a steady command costs nothing.
    """

    def __init__(self) -> None:
        self.columns: dict[str, slice] = {}

    def squares(self, robot: Robot, x: ca.SX, u: ca.SX, table: Table) -> list[Square]:
        def data(name: str, size: int) -> ca.SX:
            self.columns[name] = slice(table.width, table.width + size)
            return table.add(np.zeros(size))

        n, m, nv = robot.error_size, robot.input_size, robot.rate_size
        error = robot.difference(x, data("reference", robot.state_size))
        departure = u - data("feedforward", m) - (error[-m:] if robot.lags else 0)
        acceleration = ca.reshape(data("response", nv * m), m, nv).T @ departure
        return [
            (error, ca.reshape(data("error_weights", n * n), n, n)),
            (acceleration, ca.diag(data("acceleration_weights", nv))),
            (departure, ca.diag(data("input_weights", m))),
        ]


class Planner:
    """An iLQR solver that can be given a new version or reference without compiling."""

    def __init__(self, rig: Rig, version: Version, horizon: int, constraints: Sequence[StateLimits] = ()) -> None:
        cost = TrackingCost()
        self._rig, self._horizon = rig, horizon
        self.solver = ILQR(rig.model(version), cost, horizon, rig.dt, None, constraints, ITERATIONS, tolerance=1e-4)
        self.solver.problem.timing[:] = rig.timing
        self._data = {name: self.solver.problem.table[:, columns] for name, columns in cost.columns.items()}
        self.adopt(version)

    def adopt(self, version: Version, holding: bool = False) -> None:
        """Take a version's model and cost; with `holding`, its cost for keeping still, if it has one of its own."""
        control = version.control
        own = "holding_" if holding and "holding_error_weights" in control else ""
        self.solver.problem.weights[:] = self._rig.model(version).weights
        for name in ("acceleration_weights", "input_weights"):
            self._data[name][:-1] = self._rig.dt * control[name]
        self._data["error_weights"][:-1] = self._rig.dt * np.diag(control[f"{own}error_weights"]).ravel()
        self.end_with(control[f"{own}terminal_value"])

    def end_with(self, value: Array) -> None:
        """Set the Hessian of the cost to go from the horizon's end."""
        self._data["error_weights"][-1] = value.ravel()

    def aim(self, reference: Array, disturbance: Array, also: "Planner | None" = None) -> Array:
        """Track these horizon + 1 states from now on, and have `also` do so; return the feed-forward commands."""
        rig, weights = self._rig, self.solver.problem.weights
        before, after = reference[:-1], reference[1:]
        along = Tracking(*rig.dynamics.feedforward(before, before, after, disturbance, rig.timing, weights))
        for planner in filter(None, (self, also)):
            planner.solver.problem.context[:] = along.context
            planner._data["reference"][:] = reference
            planner._data["feedforward"][:-1] = along.feedforward
            planner._data["response"][:-1] = along.response.reshape(self._horizon, -1)
        return along.feedforward


def stage_cost(rig: Rig, control: Mapping[str, Array], response: Array) -> Array:
    """Return `TrackingCost` for one step, as a matrix on [error, command less feed-forward]."""
    n, m = rig.robot.error_size, rig.robot.input_size
    departure = np.hstack([-np.eye(n)[-m:] * rig.robot.lags, np.eye(m)])
    R = response.T * control["acceleration_weights"] @ response + np.diag(control["input_weights"])
    return rig.dt * (np.diag(np.r_[control["error_weights"], np.zeros(m)]) + departure.T @ R @ departure)
