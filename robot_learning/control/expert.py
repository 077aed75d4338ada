"""The local expert: receding-horizon iLQR on the current model. It owns the reference's clock.

It sends a feedback law that outlasts several solves, so a late solve never makes a late command.
The law's gains and value function are time-varying LQR's about the reference. Those of the
constrained solve are nearly deadbeat wherever a limit is active, which no delayed robot tolerates.

A robot with a motor for every coordinate takes the target as its reference, and iLQR finds the way
back to it. For any other, iLQR is the governor that makes the reference.
"""

import math
from collections.abc import Callable

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.costs import StateLimits
from robot_learning.control.envelope import Envelope
from robot_learning.control.governor import Governor
from robot_learning.control.ilqr import ILQR, Plan
from robot_learning.control.planner import Planner
from robot_learning.control.rig import Rig, Tracking
from robot_learning.records.messages import Estimate, Law
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

REPLAN_PERIOD, LAW_DURATION, HORIZON = 0.04, 0.16, 0.2
"""[s]"""
STRAYED = 0.1
"""With the expert alone in control, the governor plans from the robot's own state once V is above this."""


def tube_level(rig: Rig, value: Array) -> float:
    """Return the largest level of eᵀ·value·e within which no tracked coordinate's error exceeds the tube."""
    scale = np.sqrt(value.diagonal())  # Where an input saturates, the value of a fall can be all but singular.
    extents = np.linalg.inv(value / np.outer(scale, scale) + 1e-12 * np.eye(len(value))).diagonal() / scale**2
    return float(rig.config.control.tube**2 / extents[rig.robot.tracked].max())


class Expert:
    """Follows the target that it was given, holds its end, and with none holds where the robot is."""

    def __init__(self, rig: Rig, version: Version) -> None:
        self._rig, self._knots = rig, math.ceil(LAW_DURATION / rig.dt)
        self._governor = Governor(rig, version) if rig.robot.objective else None
        self._horizon = self._governor.horizon if self._governor else math.ceil(HORIZON / rig.dt)
        self._regulator, self._optimiser = Planner(rig, version, self._horizon), None
        self._envelope = envelope = Envelope(rig.robot, rig.dt)
        if rig.config.control.expert == "ilqr" and not (self._governor or rig.robot.servo):
            self._optimiser = Planner(rig, version, self._horizon, [StateLimits(envelope.lower, envelope.upper)])
        self.target: Reference | None = None
        self.trust = 0.0
        self.failure = ""
        """Why the last solve failed, if it did."""
        self._noise: Array | None = None
        self.since = -math.inf
        """The stamp of the pilot's step that the target goes on from."""
        self.cue: Callable[[Estimate], tuple[float, Array, Array]] | None = None
        """In a lesson, what gives the law's last fields."""
        self.planned = rig.robot.home[None]
        """The states that it last meant the robot to pass through."""
        self._value = np.zeros((rig.robot.error_size,) * 2)
        self.adopt(version)
        self.plan(Estimate(0.0, version.number, rig.robot.home, rig.calm))  # Compiles.
        self.follow(None, 0.0)

    def adopt(self, version: Version) -> None:
        """Switch to a version."""
        holding = self.target is None or len(self.target.states) == 1
        for planner in (self._regulator, self._optimiser, self._governor):
            if planner:
                planner.adopt(version, holding)
        self.version, self.planned_at = version, -np.inf

    def follow(self, target: Reference | None, trust: float, noise: Array | None = None) -> None:
        """Track `target`, and give the policy the share `trust` of the command. `noise` has a row for each step."""
        if self._governor and self.target is None:
            self._governor.forget()
        self.target, self.trust, self._noise = target, trust, noise
        self.adopt(self.version)

    def stay(self, state: Array) -> None:
        """Hold this state at rest."""
        self.follow(Reference(state[None], self._rig.dt), 0.0)

    def plan(self, estimate: Estimate) -> Law | None:
        """Return a new law if one is due and can be found."""
        rig, solver, version = self._rig, self._regulator.solver, self.version
        elapsed, time = estimate.stamp - self.planned_at, estimate.stamp + version.delay
        if estimate.version != version.number or 0 <= elapsed < REPLAN_PERIOD - rig.dt / 2:
            return None
        self.planned_at, self.failure = -np.inf, ""
        target = self.target or Reference(rig.robot.braking(estimate.state, rig.dt)[-1:], rig.dt)
        # A plan to calm a spinning pole can keep it spinning, so between tries at a goal the guard's damper does it.
        damping = rig.goal is not None and len(target.states) == 1
        if self._governor and damping:
            self._governor.forget()
        governor = None if damping else self._governor
        if not (reference := self._govern(governor, target, estimate) if governor else target):
            return None
        ahead = reference.sample(time, self._horizon + 1)
        feedforward = self._regulator.aim(ahead, estimate.disturbance, self._optimiser)
        if not (local := solver.local_expert(ahead, feedforward)):
            self.failure = "LQR about the reference has no solution."
            return None
        value, offsets, gains, self.planned = solver.value_hessian, local.offsets, local.gains, ahead
        if damping:
            about = Tracking(*rig.dynamics.feedforward(*ahead[[0, 0, 1]], rig.calm, rig.timing, solver.problem.weights))
            offsets, gains = 0 * offsets, np.broadcast_to(about.demand @ version.control["hold_gains"], gains.shape)
        # Plans that press on a limit ring under a limited rate of effort. The guard's envelope keeps one smoothly.
        inside = (self._envelope.lower <= ahead).all() and (ahead <= self._envelope.upper).all()
        optimiser = self._optimiser if inside else None
        if optimiser and (plan := self._optimise(optimiser.solver, estimate, (ahead, feedforward), elapsed)):
            self.planned = plan.states
            (planned_error,) = rig.dynamics.difference(plan.states[:-1], ahead[:-1])
            offsets = plan.inputs - feedforward - (gains @ planned_error[..., None])[..., 0]
        self.planned_at, self._value, knots = estimate.stamp, value / tube_level(rig, value), slice(self._knots)
        return Law(
            estimate.stamp,
            version.number,
            self.trust,
            *self._window(reference, estimate.stamp),
            offsets[knots],
            gains[knots],
            self._value,
            *self._window(target, estimate.stamp),
            self._noise_from(round((estimate.stamp - target.start) / rig.dt)),
            self.since,
            *(self.cue(estimate) if self.cue else ()),
        )

    def _window(self, motion: Reference, stamp: float) -> tuple[float, Array]:
        """Return the part that a law needs. It keeps to the motion's own grid, so that it is interpolated only once."""
        dt = self._rig.dt
        start = motion.start + (math.floor((stamp - motion.start) / dt) - 2) * dt
        return start, motion.sample(start, self._knots + math.ceil(self.version.delay / dt) + 5)

    def _noise_from(self, step: int) -> Array:
        if self._noise is None:
            return np.zeros((0, 2, self._rig.robot.input_size))
        return self._noise[np.clip(step + np.arange(self._knots), 0, len(self._noise) - 1)]

    def _govern(self, governor: Governor, target: Reference, estimate: Estimate) -> Reference | None:
        """Return the reference. It goes on from the last, unless the robot has strayed and no policy is alone."""
        time, start = estimate.stamp + self.version.delay, estimate.state
        if self.target and governor.reference:
            planned = governor.reference.sample(time, 1)[0]
            (error,) = self._rig.dynamics.difference(estimate.state, planned)
            if self.trust == 1 or error @ self._value @ error <= (1 if self.trust else STRAYED):
                start = np.where(governor.adrift, start, planned)
        elif self._rig.goal is not None:  # A swing opens with a push, which a law that came a step late would miss.
            time += self._rig.dt
        self.failure = governor.plan(target, time, start, estimate.disturbance)
        return governor.reference

    def _optimise(self, solver: ILQR, estimate: Estimate, guide: tuple[Array, Array], elapsed: float) -> Plan | None:
        """Return iLQR's plan, warm-started from the last one if that converges.

        Otherwise it starts from LQR's roll-out, so that an unfinished solve is never worse than LQR.
        """
        if 0 < elapsed < HORIZON / 2 and solver.warm:
            plan = solver.resolve(estimate.state, round(elapsed / self._rig.dt), guide)
            if plan.converged:
                return plan
        solver.local_expert(*guide)
        plan = solver.resolve(estimate.state, 0)
        self.failure = "" if plan.usable else plan.message
        return plan if plan.usable else None
