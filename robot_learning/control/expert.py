"""The local expert: receding-horizon iLQR on the current model. It owns the reference's clock.

It sends a feedback law that outlasts several solves, so a late solve never makes a late command.
The law's gains and value function are time-varying LQR's about the reference. Those of the
constrained solve are nearly deadbeat wherever a limit is active, which no delayed robot tolerates.
"""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.costs import StateLimits
from robot_learning.control.envelope import Envelope
from robot_learning.control.ilqr import Plan
from robot_learning.control.planner import Planner
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Estimate, Law
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

REPLAN_PERIOD, LAW_DURATION, HORIZON = 0.04, 0.16, 0.2
"""[s]"""


class Expert:
    """Follows the reference that it was given, holds its end, and with none holds where the robot is."""

    def __init__(self, rig: Rig, version: Version) -> None:
        self._rig = rig
        self._horizon, self._knots = math.ceil(HORIZON / rig.dt), math.ceil(LAW_DURATION / rig.dt)
        envelope = Envelope(rig.robot, rig.dt)
        limits = StateLimits(envelope.lower, envelope.upper)
        self._regulator = Planner(rig, version, self._horizon)
        self._optimiser = (
            Planner(rig, version, self._horizon, [limits]) if rig.config.control.expert == "ilqr" else None
        )
        self.reference: Reference | None = None
        self.trust = 0.0
        self.failure = ""
        """Why the last solve failed, if it did."""
        self.adopt(version)
        self.plan(Estimate(0.0, version.number, rig.robot.home, rig.calm))  # Compiles.
        self.follow(None, 0.0)

    def adopt(self, version: Version) -> None:
        """Switch to a version."""
        for planner in filter(None, (self._regulator, self._optimiser)):
            planner.adopt(version)
        self.version, self._planned = version, -np.inf

    def follow(self, reference: Reference | None, trust: float) -> None:
        """Track `reference`, and give the policy the share `trust` of the command."""
        self.reference, self.trust, self._planned = reference, trust, -np.inf

    def stay(self, state: Array) -> None:
        """Hold this state at rest."""
        self.follow(Reference(state[None], self._rig.dt), 0.0)

    def plan(self, estimate: Estimate) -> Law | None:
        """Return a new law if one is due and can be found."""
        rig, solver, version = self._rig, self._regulator.solver, self.version
        elapsed = estimate.stamp - self._planned
        if estimate.version != version.number or 0 <= elapsed < REPLAN_PERIOD - rig.dt / 2:
            return None
        reference = self.reference or Reference(rig.robot.braking(estimate.state, rig.dt)[-1:], rig.dt)
        ahead = reference.sample(estimate.stamp + version.delay, self._horizon + 1)
        feedforward = self._regulator.aim(ahead, estimate.disturbance)
        if not (local := solver.local_expert(ahead, feedforward)):
            self._planned, self.failure = -np.inf, "LQR about the reference has no solution."
            return None
        self._planned, self.failure = estimate.stamp, ""
        value, offsets, gains = solver.value_hessian, local.offsets, local.gains
        if self._optimiser and (plan := self._optimise(self._optimiser, estimate, ahead, elapsed)):
            (planned_error,) = rig.dynamics.difference(plan.states[:-1], ahead[:-1])
            offsets = plan.inputs - feedforward - (gains @ planned_error[..., None])[..., 0]
        # The largest level set within which no coordinate's error exceeds the tube.
        level = rig.config.control.tube**2 / np.linalg.inv(value).diagonal()[: len(rig.robot.coordinates)].max()
        # The window keeps to the reference's own grid, so that it is interpolated only once.
        start = reference.start + math.floor((estimate.stamp - reference.start) / rig.dt) * rig.dt
        window = reference.sample(start, self._knots + math.ceil(version.delay / rig.dt) + 3)
        knots = slice(self._knots)
        return Law(
            estimate.stamp, version.number, self.trust, start, window, offsets[knots], gains[knots], value / level
        )

    def _optimise(self, planner: Planner, estimate: Estimate, ahead: Array, elapsed: float) -> Plan | None:
        """Return iLQR's plan, warm-started from the last one if that converges.

        Otherwise it starts from LQR's roll-out, so that an unfinished solve is never worse than LQR.
        """
        solver, guide = planner.solver, (ahead, planner.aim(ahead, estimate.disturbance))
        if 0 < elapsed < HORIZON / 2 and solver.warm:
            plan = solver.resolve(estimate.state, round(elapsed / self._rig.dt), guide)
            if plan.converged:
                return plan
        solver.local_expert(*guide)
        plan = solver.resolve(estimate.state, 0)
        self.failure = "" if plan.usable else plan.message
        return plan if plan.usable else None
