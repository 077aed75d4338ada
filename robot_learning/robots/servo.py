"""An arm whose driver closes a loop on each joint. What is learned is how that servo lags, and where it gives way:

    position:  q + lag·v + inertia·a + friction·sign(v) + sag·g(q) + payload·g₁(q) = u
    velocity:      v + lag·a + friction·d sign(v)/dt = gain·u

g is the URDF's gravity torque and g₁ that of a kilogram at the tool, each over the joint's usual stiffness.
"""

from collections.abc import Mapping
from dataclasses import replace

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.robots.arm import Arm
from robot_learning.robots.base import Robot, Timing
from robot_learning.robots.parameters import Block, Cone, kept_positive

JERK_TIME = 0.02
"""By default the acceleration may reach its limit in this time [s]."""
REVERSAL = 0.06
"""Friction changes its sign over about this speed [rad/s, or m/s]."""
LEAST_INERTIA = 1e-4
"""[s²]. Late commands can make the fit trade it for delay, and with none the model would answer within a step."""
USUAL_STIFFNESS = 80.0**2
"""Of a servo, per unit of inertia [1/s²]."""


class ServoArm(Arm):
    """The commands are joint positions or joint velocities."""

    holds_itself = True
    sliding, mass_matrix, fit_scale = Robot.sliding, Robot.mass_matrix, Robot.fit_scale

    def __init__(self, setup: Setup) -> None:
        config = setup.config.robot
        if config.passive or not config.physics:
            raise setup.error("robot.command", "must be `effort` for a robot with passive joints or without physics.")
        self.servo = "position" if config.command == "position" else "velocity"
        super().__init__(setup)
        n, limits = self.pose_size, self.limits
        given = setup.per_joint("limits.jerk", self.coordinates)
        jerk = np.array([own or most / JERK_TIME for own, most in zip(given, limits.acceleration, strict=True)])
        # These never bind. The stream of commands is kept to the state's limits instead.
        widest = np.abs(self._span).max(axis=0) + 1 if self.servo == "position" else 2 * limits.upper[n:].clip(max=50)
        self.limits = replace(limits, input=widest, input_rate=np.full(n, np.inf), jerk=jerk)

    def _declare_parameters(self, inertia: Array, rotor: Array) -> None:
        ones, position = np.ones(self.pose_size), self.servo == "position"
        self._compliance = 1 / (USUAL_STIFFNESS * (inertia + 0.02 * inertia.max()))
        self.force_scale = self.largest_load = (0.05 if position else 0.5) * self._units
        blocks = {"friction": Block(0 * ones, 0.0025 * self._units)}
        if position:
            blocks |= {
                "servo_lag": Block.of(0.04 * ones, 0.04),
                "servo_inertia": Block.of(4e-4 * ones, 1e-3),
                "sag": Block.of(0 * ones, 0.5),
                "payload": Block.of(0 * ones, 3.0),
            }
        else:
            blocks |= {"servo_lag": Block.of(0.02 * ones, 0.03), "motor_gain": Block.of(ones, 0.05)}
        cones = kept_positive(blocks, ["servo_lag", *["motor_gain"] * (not position)])
        cones += [Cone.above("servo_inertia", i, LEAST_INERTIA) for i in range(self.pose_size * position)]
        self.declare(blocks, cones + [Cone.above("friction", i, -2e-5) for i in range(self.pose_size)])

    def doubt(self, x: ca.SX) -> ca.SX:
        return super().doubt(x) * (self.servo == "position")

    def imbalance(self, x: ca.SX, a: ca.SX, u: ca.SX, sliding: ca.SX, p: Mapping[str, ca.SX], step: Timing) -> ca.SX:
        q, rest = x[: self.pose_size], ca.SX.zeros(self.pose_size)
        v = x[self.pose_size :] + step.dt / 2 * a  # The trapezoidal rule is stable at any lag.
        if self.servo == "velocity":
            # A loop on the speed integrates, so friction costs it a distance at each reversal, and no speed after.
            turning = REVERSAL**2 / (x[self.pose_size :] ** 2 + REVERSAL**2) ** 1.5
            return v + (p["servo_lag"] + p["friction"] * turning) * a - p["motor_gain"] * u
        weight, load = (
            self._compliance * self.tree.inverse_dynamics(q, rest, rest, ca.SX(inertias.ravel()))
            for inertias in (self.tree.inertias, self.load(1.0))
        )
        behind = self.difference(x, ca.vertcat(u, rest))[: self.pose_size]
        yielding = p["friction"] * sliding + p["sag"] * weight + p["payload"] * load
        return behind + p["servo_lag"] * v + p["servo_inertia"] * a + yielding

    def input_scale(self, tube: float, bandwidth: float) -> Array:
        """A position's loop gain stays below a half, which is stable behind any servo that does not ring."""
        return np.full(self.pose_size, tube * (min(bandwidth / 50, 1) if self.servo == "position" else 0.6 * bandwidth))

    def carrying(self, p: Mapping[str, Array], mass: float) -> dict[str, Array]:
        """The servo bears the load, and the observer finds what it gives way."""
        return dict(p)

    def usual_disturbance(self, p: Mapping[str, Array], grasped: float) -> Array | float:
        return 0.5 * self.force_scale

    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        return {
            "servo lag [ms]": 1e3 * float(p["servo_lag"].mean()),
            "lag [ms]": (1e3 * p["servo_lag"]).tolist(),
            "given way to friction [mrad, or mm]": (1e3 * p["friction"]).tolist(),
        }
