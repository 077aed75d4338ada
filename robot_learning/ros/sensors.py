"""The messages of `perception.sensors`, as readings and back."""

from typing import Any

import numpy as np

from robot_learning.control.formats import SENSOR_TYPES, read_quantity, stamp_of, write_quantity
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Reading
from robot_learning.ros.states import doubles, interface, stamped


class SensorMessages:
    """Translates for the sensor at one place in the list."""

    def __init__(self, rig: Rig, index: int) -> None:
        self._index, self._names, self.sensor = index, rig.robot.coordinates, rig.config.perception.sensors[index]
        self.kind = interface(SENSOR_TYPES[self.sensor.type])

    def read(self, message: Any) -> Reading | None:
        """Return the reading, if the message has anything to use."""
        sensor = self.sensor
        if sensor.type == "array":
            fits = len(message.data) == sensor.size
            return Reading(self._index, 0.0, {"array": np.array(message.data)}) if fits else None
        values = {}
        for quantity in map(str, sensor.used):
            if sensor.type == "joint_state":
                given = dict(zip(message.name, getattr(message, quantity), strict=False))
                values[quantity] = np.array([given.get(name, np.nan) for name in self._names])
            else:
                values[quantity] = read_quantity(message, sensor.type, quantity)
        if sensor.type == "imu":  # A covariance that begins with −1 marks a quantity that it does not have.
            for quantity in values:
                if getattr(message, f"{'linear_' * (quantity == 'acceleration')}{quantity}_covariance")[0] == -1:
                    values[quantity] *= np.nan
        usable = any(np.isfinite(own).any() for own in values.values())
        return Reading(self._index, stamp_of(message), values) if usable else None

    def write(self, reading: Reading) -> Any:
        message = self.kind()
        if self.sensor.type == "array":
            message.data = doubles(reading.values["array"])
            return message
        for quantity, values in reading.values.items():
            if self.sensor.type == "joint_state":
                message.name = self._names
                setattr(message, quantity, doubles(values))
            else:
                write_quantity(message, self.sensor.type, quantity, values)
        message.header.frame_id = "odom"
        return stamped(message, reading.stamp)
