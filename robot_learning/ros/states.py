"""A robot's state as a standard message: `JointState`, or `Odometry` for a vehicle."""

import array
from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import JointState

from robot_learning.arrays import Array
from robot_learning.control.formats import MOTION, in_frame, read_quantity, write_quantity
from robot_learning.control.joint_states import JointStates
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.robots.vehicle import Motion, Vehicle


def interface(name: str, purpose: str = "") -> Any:
    """Return a type such as `std_msgs/msg/Bool`. Some packages are installed only by those who need them."""
    package, kind, own = name.split("/")
    try:
        return getattr(import_module(f"{package}.{kind}"), own)
    except ImportError as error:
        remedy = f"Install ros-$ROS_DISTRO-{package.replace('_', '-')}, or change that key."
        raise InputError(f"{purpose} needs the package {package}. {remedy}") from error


def doubles(values: Array) -> "array.array[float]":
    """Return the one form that a message takes without checking every entry."""
    return array.array("d", values.tobytes())


def stamped(message: Any, stamp: float) -> Any:
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(round(stamp * 1e9), 10**9)
    return message


class StateMessages(ABC):
    """Translates both ways."""

    kind: Any
    topic: str
    """Its usual name."""
    frame = ""
    """That of the poses."""

    @abstractmethod
    def read(self, stamp: float, message: Any) -> Array | None:
        """Return the measured state, if this message completes a new and usable one."""

    @abstractmethod
    def write(self, stamp: float, state: Array, twist_frame: str = "body") -> Any:
        """Return the message for a state."""

    @abstractmethod
    def lack(self) -> str:
        """Return what the topic has yet to give, with the remedy; or nothing."""


class JointMessages(StateMessages):
    kind, topic = JointState, "joint_states"

    def __init__(self, rig: Rig) -> None:
        self._names, self._joints = rig.robot.coordinates, JointStates(rig)
        self._others: dict[str, None] = {}

    def read(self, stamp: float, message: Any) -> Array | None:
        state = self._joints.merge(stamp, message.name, message.position, message.velocity)
        if state is None and len(self._others) < 100:
            self._others |= dict.fromkeys(name for name in message.name if name not in self._names)
        return state

    def write(self, stamp: float, state: Array, twist_frame: str = "body") -> Any:
        n = len(self._names)
        return stamped(JointState(name=self._names, position=doubles(state[:n]), velocity=doubles(state[n:])), stamp)

    def lack(self) -> str:
        unheard, others = ", ".join(self._joints.unheard), ", ".join(self._others)
        remedy = f"it has {others}; make `robot.joints` and the URDF match" if others else "check `ros.state_topic`"
        return unheard and f"has given no position for {unheard}; {remedy}"


class OdometryMessages(StateMessages):
    kind, topic = Odometry, "odom"

    def __init__(self, robot: Vehicle, twist_frame: str) -> None:
        self._robot, self._twist_frame, self.frame, self._child = robot, twist_frame, "odom", "base_link"
        self._stamp: float | None = None

    def read(self, stamp: float, message: Any) -> Array | None:
        motion = Motion(*(read_quantity(message, "odometry", quantity) for quantity in MOTION))
        if stamp == self._stamp or not np.isfinite(np.concatenate(motion)).all():
            return None
        self._stamp, self.frame, self._child = stamp, message.header.frame_id, message.child_frame_id
        return self._robot.from_motion(in_frame(motion, self._twist_frame, to_body=True))

    def write(self, stamp: float, state: Array, twist_frame: str = "body") -> Any:
        message = Odometry()
        message.header.frame_id, message.child_frame_id = self.frame, self._child
        for quantity, values in zip(MOTION, in_frame(self._robot.to_motion(state), twist_frame, False), strict=True):
            write_quantity(message, "odometry", quantity, values)
        return stamped(message, stamp)

    def lack(self) -> str:
        heard = self._stamp is not None
        return "" if heard else "has given no finite Odometry with a unit quaternion; check `ros.state_topic`"


def state_messages(rig: Rig) -> StateMessages:
    """Return the translation for this robot."""
    if isinstance(rig.robot, Vehicle):
        return OdometryMessages(rig.robot, rig.config.ros.twist_frame)
    return JointMessages(rig)
