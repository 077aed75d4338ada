"""Where states, readings and commands are in ROS's messages. The nodes and the bag reader both go by this.

A reader takes any object with the message's fields. With columns for fields, it gives a column for each entry.
"""

from operator import attrgetter
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from robot_learning.arrays import Array
from robot_learning.config.wiring import Sensor
from robot_learning.control.rig import Rig
from robot_learning.robots.car import Car
from robot_learning.robots.vehicle import Motion, Vehicle

ARRAY = "std_msgs/msg/Float64MultiArray"
SENSOR_TYPES = {
    "joint_state": "sensor_msgs/msg/JointState",
    "odometry": "nav_msgs/msg/Odometry",
    "pose": "geometry_msgs/msg/PoseStamped",
    "imu": "sensor_msgs/msg/Imu",
    "array": ARRAY,
}
COMMAND_TYPES = {
    "array": ARRAY,
    "twist": "geometry_msgs/msg/TwistStamped",
    "ackermann": "ackermann_msgs/msg/AckermannDriveStamped",
    "mavros": "mavros_msgs/msg/AttitudeTarget",
}
_PARTS = {
    "odometry": {
        "position": "pose.pose.position",
        "orientation": "pose.pose.orientation",
        "velocity": "twist.twist.linear",
        "angular_velocity": "twist.twist.angular",
        "speed": "twist.twist.linear",
    },
    "pose": {"position": "pose.position", "orientation": "pose.orientation"},
    "imu": {
        "angular_velocity": "angular_velocity",
        "acceleration": "linear_acceleration",
        "orientation": "orientation",
    },
}
_COMMAND_FIELDS = {
    "twist": ("twist.linear.x", "twist.angular.z"),
    "ackermann": ("drive.speed", "drive.steering_angle"),
    "mavros": ("body_rate.x", "body_rate.y", "body_rate.z", "thrust"),
}
MOTION = ("position", "orientation", "velocity", "angular_velocity")
IGNORE_ATTITUDE = 128


def state_sensor(rig: Rig) -> Sensor:
    """Return `ros.state_topic` as a sensor."""
    ros, kind = rig.config.ros, "odometry" if isinstance(rig.robot, Vehicle) else "joint_state"
    return Sensor.model_validate({"topic": ros.state_topic, "type": kind, "twist_frame": ros.twist_frame})


def _paths(kind: str, quantity: str) -> list[str]:
    return [f"{_PARTS[kind][quantity]}.{axis}" for axis in {"orientation": "xyzw", "speed": "x"}.get(quantity, "xyz")]


def _fill(message: Any, paths: list[str] | tuple[str, ...], values: Array) -> None:
    for path, value in zip(paths, values.tolist(), strict=True):
        parent, _, name = path.rpartition(".")
        setattr(attrgetter(parent)(message) if parent else message, name, value)


def stamp_of(message: Any) -> Any:
    """Return a message's stamp [s]."""
    return message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec


def read_quantity(message: Any, kind: str, quantity: str) -> Array:
    """Return a quantity of a sensor's message. A quaternion that is far from a unit one is NaN."""
    values = np.array([attrgetter(path)(message) for path in _paths(kind, quantity)], float)
    if quantity == "orientation":
        return np.where(np.abs(np.linalg.norm(values, axis=0) - 1) < 0.1, values, np.nan)
    return values


def write_quantity(message: Any, kind: str, quantity: str, values: Array) -> None:
    _fill(message, _paths(kind, quantity), values)


def in_frame(motion: Motion, twist_frame: str, to_body: bool) -> Motion:
    """Return a motion with its twist turned from the driver's frame to the body's, or back."""
    if twist_frame == "body":
        return motion
    attitude = Rotation.from_quat(motion.quaternion)
    linear, angular = (attitude.apply(np.array(part), inverse=to_body) for part in motion[2:])
    return motion._replace(linear=linear, angular=angular)


class CommandFormat:
    """A twist has a yaw rate for the steering: speed · tan(steering) / wheelbase."""

    def __init__(self, rig: Rig, kind: str | None = None) -> None:
        self.kind = kind or rig.config.ros.command_message
        self.type, self._wheelbase = COMMAND_TYPES[self.kind], rig.robot.wheelbase if isinstance(rig.robot, Car) else 1

    def read(self, message: Any) -> Array:
        if self.kind == "array":
            return np.array(message.data, float)
        values = np.array([attrgetter(path)(message) for path in _COMMAND_FIELDS[self.kind]], float)
        if self.kind == "twist":
            values[1] = np.arctan2(self._wheelbase * values[1] * np.sign(values[0]), np.abs(values[0]))
        return values

    def write(self, message: Any, command: Array) -> None:
        """Fill in a message that is not an array."""
        if self.kind == "twist":
            command = np.array([command[0], command[0] * np.tan(command[1]) / self._wheelbase])
        if self.kind == "mavros":
            message.type_mask = IGNORE_ATTITUDE
        _fill(message, _COMMAND_FIELDS[self.kind], command)
