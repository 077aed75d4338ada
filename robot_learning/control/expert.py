"""The local expert: receding-horizon iLQR on the current model. It owns the reference's clock.

It sends a feedback law that outlasts several solves, so a late solve never makes a late command.
"""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.costs import StateLimits
from robot_learning.control.envelope import Envelope
from robot_learning.control.planner import Planner
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Estimate, Law
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

REPLAN_PERIOD, LAW_DURATION, HORIZON = 0.04, 0.16, 0.2
"""[s]"""
ITERATIONS = 4


class Expert:
    """Follows the reference that it was given, holds its end, and with none holds where the robot is."""

    def __init__(self, rig: Rig, version: Version) -> None:
        self._rig = rig
        self._horizon, self._knots = math.ceil(HORIZON / rig.dt), math.ceil(LAW_DURATION / rig.dt)
        envelope = Envelope(rig.robot, rig.dt)
        self._planner = Planner(rig, version, self._horizon, [StateLimits(envelope.lower, envelope.upper)], ITERATIONS)
        self.reference: Reference | None = None
        self.trust = 0.0
        self.failure = ""
        """Why the last solve failed, if it did."""
        self.adopt(version)
        self.plan(Estimate(0.0, version.number, rig.robot.home, np.zeros(rig.robot.rate_size)))  # Compiles.
        self.follow(None, 0.0)

    def adopt(self, version: Version) -> None:
        """Switch to a version."""
        self._planner.adopt(version)
        self.version, self._planned = version, -np.inf

    def follow(self, reference: Reference | None, trust: float) -> None:
        """Track `reference`, and give the policy the share `trust` of the command."""
        self.reference, self.trust, self._planned = reference, trust, -np.inf

    def stay(self, state: Array) -> None:
        """Hold this state at rest."""
        self.follow(Reference(state[None], self._rig.dt), 0.0)

    def plan(self, estimate: Estimate) -> Law | None:
        """Return a new law if one is due and can be found."""
        rig, solver, version = self._rig, self._planner.solver, self.version
        elapsed = estimate.stamp - self._planned
        if estimate.version != version.number or 0 <= elapsed < REPLAN_PERIOD - rig.dt / 2:
            return None
        reference = self.reference or Reference(rig.robot.braking(estimate.state, rig.dt)[-1:], rig.dt)
        ahead = reference.sample(estimate.stamp + version.delay, self._horizon + 1)
        feedforward = self._planner.aim(ahead, estimate.disturbance)
        self._planned, self.failure = estimate.stamp, ""
        found = None
        if rig.config.control.expert == "ilqr":
            found = self._optimise(estimate.state, ahead, feedforward, elapsed)
        if found is None:
            if not (local := solver.local_expert(ahead, feedforward)):
                self._planned, self.failure = -np.inf, "LQR about the reference has no solution."
                return None
            found = local.offsets, local.gains
        value, (offsets, gains) = solver.value_hessian, found
        # The largest level set within which no coordinate's error exceeds the tube.
        level = rig.config.control.tube**2 / np.linalg.inv(value).diagonal()[: len(rig.robot.coordinates)].max()
        # The window keeps to the reference's own grid, so that it is interpolated only once.
        start = reference.start + math.floor((estimate.stamp - reference.start) / rig.dt) * rig.dt
        window = reference.sample(start, self._knots + math.ceil(version.delay / rig.dt) + 3)
        knots = slice(self._knots)
        return Law(estimate.stamp, version.number, self.trust, start, window, offsets[knots], gains[knots], value / level)

    def _optimise(self, state: Array, ahead: Array, feedforward: Array, elapsed: float) -> tuple[Array, Array] | None:
        """Return iLQR's offsets and gains about the reference, or None."""
        solver, warm = self._planner.solver, 0 < elapsed < HORIZON / 2
        if not warm:
            solver.local_expert(ahead, feedforward)
        plan = solver.resolve(state, round(elapsed / self._rig.dt) if warm else 0)
        if not plan.usable:
            self.failure = plan.message
            return None
        (planned_error,) = self._rig.dynamics.difference(plan.states[:-1], ahead[:-1])
        return plan.inputs - feedforward - (plan.gains @ planned_error[..., None])[..., 0], plan.gains
