"""A car's pure pursuit, with a PID on its place along the line."""

import cmath
import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.records.reference import Reference
from robot_learning.robots.car import Car
from robot_learning.workflows.classical.base import Classical
from robot_learning.workflows.trials import Feedback

SPACING, RUN_OUT = 0.01, 6.0
"""Of the line's points, and how far it is carried straight on past its end [m]."""


class Pursuit(Classical):
    """It steers onto the arc through the point a look-ahead along the line."""

    meaning = "pure pursuit"

    def starts(self) -> list[Array]:
        """The look-ahead at a standstill [m] and for the speed [s]; the steering's gain."""
        return [np.array([0.2, ahead, 1.0]) for ahead in (0.08, 0.15, 0.3)]

    def controller(self, target: Reference, gains: Array) -> Feedback:
        dt, states, limit = self.rig.dt, target.states, self.rig.robot.limits.input
        (front, rear), car = self.given["axles"], self.rig.robot
        assert isinstance(car, Car)
        near, ahead, gain, integral_gain, prediction = np.pad(gains, (0, 5 - len(gains))).tolist()
        # The rear axle pursues, so its line is the one that puts the centre of gravity on the target's.
        axle = states[:, 0] + 1j * states[:, 1] - rear * np.exp(1j * states[:, 2])
        axle = np.append(axle, axle[-1] + RUN_OUT * np.exp(1j * states[-1, 2]))
        gone, speeds = np.r_[0, np.cumsum(np.abs(np.diff(axle)))], np.hypot(states[:, 3], states[:, 4])
        line = np.interp(np.arange(0, gone[-1], SPACING), gone, axle)
        place, late, offset = 0, 0.0, 0.0

        def control(time: float, state: Array) -> Array:
            nonlocal place, late, offset
            k, facing = max(round(time / dt), 0), cmath.exp(1j * state[2])
            here, speed = complex(*state[:2]) - rear * facing, (complex(*state[3:5]) / facing).real
            first = max(place - 30, 0)
            place = min(first + int(np.abs(line[first : first + 120] - here).argmin()), len(line) - 2)
            behind, left = gone[k] - SPACING * place, ((here - line[place]) / (line[place + 1] - line[place])).imag
            late, offset = late + dt * behind, offset + dt * abs(speed) * SPACING * left
            push = 25 * behind + 9 * (speeds[k] - speed) + 20 * late
            drive = states[min(k + 2, len(states) - 1), 6] + car.drive_for(push, speed - speeds[k])

            turn = cmath.exp(0.5j * state[5] * prediction)
            here, facing = here + speed * prediction * facing * turn, facing * turn**2
            reach = near + (ahead + prediction) * abs(speed)
            aim = (line[min(place + max(round(reach / SPACING), 5), len(line) - 1)] - here) / facing
            steering = gain * math.atan(2 * (front + rear) * aim.imag / (abs(aim) ** 2 + 1e-9)) - integral_gain * offset
            return np.array([drive, steering]).clip(-limit, limit)

        return control


class PredictingPursuit(Pursuit):
    """It also integrates its distance from the line, and pursues from where the car will be after the delay and lag."""

    meaning = "pure pursuit with an integrator and prediction"

    def starts(self) -> list[Array]:
        """Then the integrator's gain [1/m²], and the time predicted [s]."""
        return [np.array([0.2, ahead, 1.0, 2.0, late]) for ahead in (0.05, 0.1, 0.2) for late in (0.06, 0.12)]
