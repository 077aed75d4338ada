"""What each sensor would read in a state, and by how much a reading differs from that."""

from typing import NamedTuple

import casadi as ca
import numpy as np
from scipy.spatial.transform import Rotation

from robot_learning.arrays import Array
from robot_learning.config.wiring import Quantity, Sensor
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.kernels.kernel import Kernel
from robot_learning.records.messages import Reading
from robot_learning.robots.base import Robot
from robot_learning.robots.jointed import Jointed
from robot_learning.robots.mechanism import GRAVITY


def _of_the_state(robot: Robot, sensor: Sensor, x: ca.SX) -> dict[Quantity, ca.SX]:
    """Joints' positions and velocities; or a vehicle's velocity, linear and angular, in its own frame."""
    if not isinstance(robot, Jointed) and (sensor.type == "joint_state" or "position" in sensor.used):
        raise InputError("a vehicle has no joints, and an `array` can tell only its `velocity`")
    n, still = len(robot.coordinates), ca.vertcat(x[: robot.pose_size], ca.SX.zeros(robot.rate_size))
    return {"position": x[:n], "velocity": robot.difference(x, still)[n : 2 * n]}


def _of_a_frame(robot: Robot, sensor: Sensor, x: ca.SX, a: ca.SX) -> dict[Quantity, ca.SX]:
    """Rates are derivatives along the motion that has the acceleration `a`, so every kind gets them alike."""
    t, n = ca.SX.sym("t"), len(robot.coordinates)
    kick = ca.vertcat(ca.SX.zeros(n), t * a / 2, ca.SX.zeros(robot.rate_size - n))
    turn, origin = robot.frame(robot.drift(robot.retract(x, kick), t), sensor.link)
    position, turn = origin + turn @ ca.DM(sensor.xyz), turn @ Rotation.from_euler("xyz", sensor.rpy).as_matrix()
    velocity, spin = ca.jacobian(position, t), turn.T @ ca.reshape(ca.jacobian(turn, t), 3, 3)
    to_twist, angular = turn if sensor.twist_frame == "world" else ca.SX.eye(3), ca.inv_skew(spin)
    readings: dict[Quantity, ca.SX] = {
        "position": position,
        "orientation": ca.vec(turn.T),
        "velocity": to_twist @ turn.T @ velocity,
        "speed": (turn.T @ velocity)[0],
        "angular_velocity": to_twist @ angular,
        "acceleration": turn.T @ (ca.jacobian(velocity, t) + ca.DM([0, 0, GRAVITY])),
    }
    return dict(zip(readings, ca.substitute(list(readings.values()), [t], [ca.SX(0)]), strict=True))


class Comparison(NamedTuple):
    """One quantity's reading against the state."""

    residual: Array
    changes: Array
    """Of the expected reading, for each nudged state."""


class SensorModel:
    """One sensor on one robot."""

    def __init__(self, rig: Rig, sensor: Sensor) -> None:
        robot, self.sensor = rig.robot, sensor
        x, a, later = ca.SX.sym("x", robot.state_size), ca.SX.sym("a", len(robot.coordinates)), ca.SX.sym("later")
        of_joints = sensor.type in ("joint_state", "array")
        try:
            readings = _of_the_state(robot, sensor, x) if of_joints else _of_a_frame(robot, sensor, x, a)
        except InputError as error:
            raise rig.setup.error("perception.sensors", f"`{sensor.topic}`: {str(error).rstrip('.')}.") from error
        self._turns = 2 * np.pi * robot.wraps if of_joints and isinstance(robot, Jointed) else None
        outputs = ca.substitute([readings[quantity] for quantity in sensor.used], [x], [robot.drift(x, later)])
        self._kernel = Kernel([x, a, later], [], outputs)

    def expect(self, states: Array, accelerations: Array, later: float = 0.0) -> dict[Quantity, Array]:
        """Return each quantity for rows of states, `later` seconds on. An orientation is a flat rotation matrix."""
        return dict(zip(self.sensor.used, self._kernel(states, accelerations, np.array([later])), strict=True))

    def compare(self, quantity: Quantity, read: Array, expected: Array) -> Comparison:
        """Compare with the first row of `expected`; the other rows are of nudged states."""
        if quantity != "orientation":
            residual = read - expected[0]
            if quantity == "position" and self._turns is not None:
                residual -= self._turns * np.round(residual / (2 * np.pi))
            return Comparison(residual, expected[1:] - expected[0])
        back = expected[0].reshape(3, 3).T
        small = back @ expected[1:].reshape(-1, 3, 3)
        changes = (small[:, [2, 0, 1], [1, 2, 0]] - small[:, [1, 2, 0], [2, 0, 1]]) / 2
        if not np.isfinite(read).all():
            return Comparison(np.full(3, np.nan), changes)
        return Comparison((Rotation.from_matrix(back) * Rotation.from_quat(read)).as_rotvec(), changes)


class ReadingLayout:
    """Where each sensor's reading is in a step's record: its stamp, then its values; all NaN if none came."""

    def __init__(self, rig: Rig) -> None:
        self.stamps: list[int] = []
        self.places: list[dict[str, slice]] = []
        self.size = 0
        for sensor in rig.config.perception.sensors:
            joints = len(rig.robot.coordinates) if sensor.type == "joint_state" else 0
            sizes = {
                str(quantity): joints or {"orientation": 4, "speed": 1}.get(quantity, 3) for quantity in sensor.used
            }
            self.stamps.append(self.size)
            self.places.append({})
            self.size += 1
            for name, size in ({"array": sensor.size} if sensor.size else sizes).items():
                self.places[-1][name], self.size = slice(self.size, self.size + size), self.size + size

    def write(self, row: Array, reading: Reading) -> None:
        row[self.stamps[reading.sensor]] = reading.stamp
        for name, place in self.places[reading.sensor].items():
            row[place] = reading.values[name]

    def stamped(self, row: Array) -> list[Reading]:
        """Return a step's readings, less those of sensors without a model."""
        return [
            Reading(i, row[at], {name: row[place] for name, place in places.items()})
            for i, (at, places) in enumerate(zip(self.stamps, self.places, strict=True))
            if np.isfinite(row[at]) and "array" not in places
        ]
