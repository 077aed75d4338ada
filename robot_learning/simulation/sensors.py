"""The config's sensors on a simulated robot, each at its own rate, late, noisy, and at times missing or wild."""

from collections import deque

import numpy as np
from scipy.spatial.transform import Rotation

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.config.wiring import Sensor
from robot_learning.records.messages import Reading
from robot_learning.records.plant import Plant
from robot_learning.records.seeds import Stream, generator
from robot_learning.robots.mechanism import GRAVITY

WILD = 50.0
"""An outlier is this many standard deviations off."""
UNKNOWN_LAG, UNKNOWN_NOISE = 0.03, 0.01
"""A sensor without a model saturates a mix of what it is to tell, after this lag [s], with this noise."""


class SimulatedSensors:
    """Call `read` once in each control step."""

    def __init__(self, setup: Setup, plant: Plant, rng: np.random.Generator) -> None:
        self._setup, self._plant, self._rng = setup, plant, rng
        self._sensors = setup.config.perception.sensors
        self._due = [0.0] * len(self._sensors)
        self._underway: list[deque[Reading]] = [deque() for _ in self._sensors]
        self._memory: dict[int, Array] = {}
        self._biases = rng.normal(0, [[0.005], [0.05]], (len(self._sensors), 2, 3))

    def _of_a_frame(self, i: int, sensor: Sensor) -> dict[str, Array]:
        position, quaternion, velocity, spin = self._plant.frame(sensor.link)
        body = Rotation.from_quat(quaternion)
        lever, own = body.apply(sensor.xyz), body * Rotation.from_euler("xyz", sensor.rpy)
        velocity, back = velocity + np.cross(spin, lever), own.as_matrix().T
        acceleration = (velocity - self._memory.get(i, velocity)) / self._setup.dt
        self._memory[i], to_twist = velocity, np.eye(3) if sensor.twist_frame == "world" else back
        bias = self._biases[i] * (sensor.type == "imu")
        return {
            "position": position + lever,
            "orientation": own.as_quat(),
            "velocity": to_twist @ velocity,
            "speed": (back @ velocity)[:1],
            "angular_velocity": to_twist @ spin + bias[0],
            "acceleration": back @ (acceleration + np.array([0, 0, GRAVITY])) + bias[1],
        }

    def _of_the_state(self) -> dict[str, Array]:
        if self._setup.config.robot.kind not in ("car", "helicopter"):
            return dict(zip(("position", "velocity"), np.split(self._plant.true_state(), 2), strict=True))
        _, quaternion, *twist = self._plant.frame(None)
        return {"velocity": Rotation.from_quat(quaternion).apply(twist, inverse=True).ravel()}

    def _unknown(self, i: int, sensor: Sensor) -> Array:
        told, dt = np.concatenate([self._of_the_state()[quantity] for quantity in sensor.used]), self._setup.dt
        self._memory[i] = told + UNKNOWN_LAG / (UNKNOWN_LAG + dt) * (self._memory.get(i, told) - told)
        mix = generator(0, Stream.SENSORS, i).normal(0, 0.3 / len(told) ** 0.5, (sensor.size or 0, len(told)))
        return np.tanh(mix @ self._memory[i]) + UNKNOWN_NOISE * self._rng.standard_normal(len(mix))

    def _sample(self, i: int, sensor: Sensor) -> dict[str, Array]:
        if sensor.type == "array":
            return {"array": self._unknown(i, sensor)}
        true = self._of_the_state() if sensor.type == "joint_state" else self._of_a_frame(i, sensor)
        values, wild = dict[str, Array](), self._rng.random() < self._setup.config.sim.outliers
        for quantity in sensor.used:
            size = 3 if quantity == "orientation" else len(true[quantity])
            noise = sensor.deviation(quantity) * (WILD if wild else 1) * self._rng.standard_normal(size)
            if quantity == "orientation":
                values[quantity] = (Rotation.from_quat(true[quantity]) * Rotation.from_rotvec(noise)).as_quat()
            else:
                values[quantity] = true[quantity] + noise
        return values

    def read(self, stamp: float) -> list[Reading]:
        """Return the readings that arrive in this step. The first sensor's is always among them, and last."""
        arrived, dt = [], self._setup.dt
        for i, sensor in enumerate(self._sensors):
            values, self._due[i] = self._sample(i, sensor), self._due[i] - dt
            if not i or self._due[i] < dt / 2:
                self._due[i] = max(self._due[i] + 1 / (sensor.rate_hz or 1 / dt), 0)
                if not i or self._rng.random() >= self._setup.config.sim.dropouts:
                    self._underway[i].append(Reading(i, stamp, values))
            while self._underway[i] and (not i or self._underway[i][0].stamp + sensor.delay < stamp + dt / 2):
                arrived.append(self._underway[i].popleft())
        return arrived[::-1]
