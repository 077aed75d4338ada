"""The planar Segway of Taylor, Dorobantu, Le, Yue and Ames (2019). It follows a pitch, wherever that takes it.

Its input is the motors' voltage, as a share of the supply. Their torque drives the wheels ten times
as hard as it turns the body: that is the published model, kept so that results can be compared.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.robots.custom import CustomRobot, Range
from robot_learning.robots.mechanism import GRAVITY

PUBLISHED = {
    "body_mass": 44.798,
    "wheel_mass": 2.485,
    "wheel_inertia": 0.055937,
    "centre_ahead": -0.023227,
    "centre_above": 0.166846,
    "body_inertia": 2.89946,
    "resistance": 0.086985,
    "motor_constant": 0.141345,
    "wheel_radius": 0.195,
    "dry_friction": 0.076067,
    "viscous_friction": 0.0028626,
    "supply": 57.0,
}
SLIDING_SPEED = 0.1
"""Dry friction changes sign over this speed of the motors [rad/s]."""


class Segway(CustomRobot):
    """The state is (travel, pitch, speed, pitch rate)."""

    joints: ClassVar[dict[str, Range]] = {"travel": (-np.inf, np.inf), "pitch": (-0.7, 1.0)}
    motors: ClassVar[dict[str, float]] = {"voltage": 1.0}
    guesses: ClassVar[dict[str, Range]] = {name: (value, 0.07 * abs(value)) for name, value in PUBLISHED.items()}
    follows, lengths = ("pitch",), ("travel",)
    top_speed, top_acceleration, pauses = 6.0, 40.0, False

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert self.objective
        self.fingerprint = ""
        self.limits = replace(self.limits, acceleration=np.minimum(self.limits.acceleration, [1.0, np.inf]))
        self.objective = replace(
            self.objective,
            errors=np.array([0, 1e4, 0, 2]),
            steadiness=np.array([1e-6, 0, 1e-4, 0]),
            holding=np.array([5, 1e3, 5, 1]),
            inputs=np.array([3.0]),
            horizon=0.4,
            # The wiggle in the target does the probing. Steps of a motor this strong spoil the fit if one comes late.
            probing=np.array([0.003]),
            probing_period=0.05,
            thrift=0.001,
        )

    def rest(self, span: Array) -> Array:
        p = self.parameters.named(self.parameters.nominal)
        return np.array([span[:, 0].mean(), np.arctan2(-p["centre_ahead"], p["centre_above"])[0]])

    @property
    def settling(self) -> list[int]:
        return [1]

    def acceleration(self, q: ca.SX, v: ca.SX, u: ca.SX, p: Mapping[str, ca.SX]) -> ca.SX:
        mass, ahead, above, radius = p["body_mass"], p["centre_ahead"], p["centre_above"], p["wheel_radius"]
        height, lean = above * ca.cos(q[1]) - ahead * ca.sin(q[1]), above * ca.sin(q[1]) + ahead * ca.cos(q[1])
        speed, constant = v[0] / radius - v[1], p["motor_constant"]
        torque = constant * (p["supply"] * u - 10 * constant * speed) / p["resistance"]
        torque -= 10 * p["viscous_friction"] * speed + p["dry_friction"] * speed / ca.sqrt(speed**2 + SLIDING_SPEED**2)
        rolling = mass + 2 * p["wheel_mass"] + 2 * p["wheel_inertia"] / radius**2
        turning, coupling = p["body_inertia"] + mass * (ahead**2 + above**2), mass * height
        force, moment = 20 * torque / radius + mass * lean * v[1] ** 2, -2 * torque + mass * GRAVITY * lean
        accelerations = ca.vertcat(turning * force - coupling * moment, rolling * moment - coupling * force)
        return accelerations / (rolling * turning - coupling**2)

    def residual_inputs(self, x: ca.SX, p: Mapping[str, ca.SX]) -> ca.SX:
        return x[1:] / [0.5, 2, 2]

    def periodic_inputs(self, count: int) -> np.ndarray:
        return np.zeros(count, bool)

    def residual_partners(self, equation: int) -> list[int]:
        return [1]

    def features(self, x: ca.SX) -> ca.SX:
        return self.residual_inputs(x, {})

    def outline(self, x: ca.SX) -> list[ca.SX]:
        radius, angles = PUBLISHED["wheel_radius"], np.linspace(0, 2 * np.pi, 25)
        axle, rim = ca.vertcat(x[0], 0, radius), radius * np.array([np.cos(angles), 0 * angles, np.sin(angles)])
        return [ca.horzcat(axle, axle + ca.vertcat(ca.sin(x[1]), 0, ca.cos(x[1]))), ca.repmat(axle, 1, 25) + rim]

    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        return {"balance pitch [rad]": float(np.arctan2(-p["centre_ahead"], p["centre_above"])[0])}
