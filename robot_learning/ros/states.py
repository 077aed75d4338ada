"""A robot's state as a standard message: `JointState`, or `Odometry` for a vehicle."""

import array
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import JointState

from robot_learning.arrays import Array
from robot_learning.control.joint_states import JointStates
from robot_learning.control.rig import Rig
from robot_learning.robots.vehicle import Motion, Vehicle


def doubles(values: Array) -> "array.array[float]":
    """Return the one form that a message takes without checking every entry."""
    return array.array("d", values.tobytes())


def _stamped(message: Any, stamp: float) -> Any:
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(round(stamp * 1e9), 10**9)
    return message


class StateMessages(ABC):
    """Translates both ways."""

    kind: Any
    topic: str
    """Its usual name."""

    @abstractmethod
    def read(self, stamp: float, message: Any) -> Array | None:
        """Return the measured state, if this message completes a new and usable one."""

    @abstractmethod
    def write(self, stamp: float, state: Array) -> Any:
        """Return the message for a state."""

    @abstractmethod
    def lack(self) -> str:
        """Return what the topic has yet to give, with the remedy; or nothing."""


class JointMessages(StateMessages):
    kind, topic = JointState, "joint_states"

    def __init__(self, rig: Rig) -> None:
        self._names, self._joints = rig.robot.coordinates, JointStates(rig)

    def read(self, stamp: float, message: Any) -> Array | None:
        return self._joints.merge(stamp, message.name, message.position, message.velocity)

    def write(self, stamp: float, state: Array) -> Any:
        n = len(self._names)
        return _stamped(JointState(name=self._names, position=doubles(state[:n]), velocity=doubles(state[n:])), stamp)

    def lack(self) -> str:
        unheard = ", ".join(self._joints.unheard)
        return unheard and f"has given no position for {unheard}; check `ros.state_topic` and the names"


def _fields(message: Any) -> tuple[tuple[Any, str], ...]:
    """Return the parts of an `Odometry` in the order of `Motion`, each with the names of its entries."""
    pose, twist = message.pose.pose, message.twist.twist
    return (pose.position, "xyz"), (pose.orientation, "xyzw"), (twist.linear, "xyz"), (twist.angular, "xyz")


class OdometryMessages(StateMessages):
    """The twist is in the body's frame, as the message defines it."""

    kind, topic = Odometry, "odom"

    def __init__(self, robot: Vehicle) -> None:
        self._robot, self._frames = robot, ("odom", "base_link")
        self._stamp: float | None = None

    def read(self, stamp: float, message: Any) -> Array | None:
        motion = Motion(*(np.array([getattr(part, name) for name in names]) for part, names in _fields(message)))
        if stamp == self._stamp or not np.isfinite(np.concatenate(motion)).all():
            return None
        if not abs(np.linalg.norm(motion.quaternion) - 1) < 0.1:
            return None
        self._stamp, self._frames = stamp, (message.header.frame_id, message.child_frame_id)
        return self._robot.from_motion(motion)

    def write(self, stamp: float, state: Array) -> Any:
        message = Odometry()
        message.header.frame_id, message.child_frame_id = self._frames
        for (part, names), values in zip(_fields(message), self._robot.to_motion(state), strict=True):
            for name, value in zip(names, values.tolist(), strict=True):
                setattr(part, name, value)
        return _stamped(message, stamp)

    def lack(self) -> str:
        heard = self._stamp is not None
        return "" if heard else "has given no finite Odometry with a unit quaternion; check `ros.state_topic`"


def state_messages(rig: Rig) -> StateMessages:
    """Return the translation for this robot."""
    return OdometryMessages(rig.robot) if isinstance(rig.robot, Vehicle) else JointMessages(rig)
