"""A mechanism of which only the joints and their limits are known.

Its accelerations are a Gaussian process with the shape that every mechanism has: smooth in the pose,
quadratic in the velocities, and affine in the inputs. It is written out in its features, harmonics
of the pose times those monomials, so that it is fitted and compiled like any other weights.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup
from robot_learning.robots.arm import Arm
from robot_learning.robots.base import Timing, affine
from robot_learning.robots.jointed import Jointed
from robot_learning.robots.parameters import Block

MAX_JOINTS, HARMONICS = 3, 4
DECAY = 0.25
"""The prior size of each harmonic, over that of the one before."""
SPEED, ACCELERATION = 6.0, 20.0
"""What counts as large [1/s, 1/s²]."""


class Unknown(Jointed):
    """Until it has data, it believes only that each motor drives its own joint."""

    def __init__(self, setup: Setup) -> None:
        arm = Arm(setup)
        if arm.pose_size > MAX_JOINTS or setup.config.task.goal is None:
            raise setup.error("robot.physics", f"can be false only with `task.goal`, and up to {MAX_JOINTS} joints.")
        for name in ("coordinates", "inputs", "pose_size", "rate_size", "home", "tracked", "direct", "units", "wraps"):
            setattr(self, name, getattr(arm, name))
        n, self.residual_units, self._outline = self.pose_size, arm.residual_units, arm.outline
        # The arm's own default is derived from the URDF's masses.
        braking = [own or 5.0 for own in setup.per_joint("limits.acceleration", self.coordinates)]
        self.limits = replace(arm.limits, acceleration=np.array(braking))
        self.force_scale = np.full(n, ACCELERATION)
        reach = [HARMONICS if unit == "rad" else 0 for unit in self.units]
        orders = itertools.product(*(range(-most, most + 1) for most in reach))
        self._orders = [order for order in orders if order > (0,) * n and np.abs(order).sum() <= HARMONICS]
        sizes = [1.0, *np.repeat([DECAY ** (np.abs(order).sum() - 1) for order in self._orders], 2)]
        monomials = [1.0] * (1 + self.input_size) + [0.1] * n + [0.5] * (n * (n + 1) // 2)
        spread = ACCELERATION * np.outer(monomials, sizes) * np.ones((n, 1, 1))
        nominal = np.zeros(spread.shape)
        nominal[self.direct, 1 + np.arange(self.input_size), 0] = ACCELERATION
        self.declare({"features": Block(nominal, spread)}, [])
        self.plan_for(setup)

    def imbalance(self, x: ca.SX, a: ca.SX, u: ca.SX, sliding: ca.SX, p: Mapping[str, ca.SX], step: Timing) -> ca.SX:
        n = self.pose_size
        v, phases = (x[n:] + step.lead * a) / SPEED, [ca.dot(ca.DM(order), x[:n]) for order in self._orders]
        harmonics = ca.vertcat(1, *(wave(phase) for phase in phases for wave in (ca.sin, ca.cos)))
        squares = [v[i] * v[j] for i in range(n) for j in range(i + 1)]
        monomials = ca.vertcat(1, u / self.limits.input, v, *squares)
        coefficients = ca.reshape(p["features"], harmonics.numel(), -1).T @ harmonics
        return affine(a - ca.reshape(coefficients, monomials.numel(), n).T @ monomials, a)

    def outline(self, x: ca.SX) -> list[ca.SX]:
        return self._outline(x)

    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        return {"weights without physics [in all]": float(p["features"].size)}
