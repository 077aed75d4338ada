"""Turn a target into a reference that the robot can follow: a motion of its model, under the disturbance.

A helicopter cannot circle without banking, nor a pole rise without its cart. iLQR finds the motion
nearest to the target, over a receding horizon. Each plan starts on the last one and not at the
robot, so the reference is smooth, and all feedback is left to whoever follows it.
"""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.costs import StateLimits
from robot_learning.control.envelope import Envelope
from robot_learning.control.ilqr import Plan
from robot_learning.control.planner import ITERATIONS, Planner
from robot_learning.control.rig import Rig
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

FIRST_ITERATIONS, SEARCH_ITERATIONS = 30, 150
SEARCH_HZ = (0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0)
"""The first guesses at a way to a goal are swings at these frequencies."""


class Governor:
    """Holds the latest reference."""

    def __init__(self, rig: Rig, version: Version) -> None:
        assert (objective := rig.robot.objective)
        self._rig, self.horizon = rig, math.ceil(objective.horizon / rig.dt)
        envelope = Envelope(rig.robot, rig.dt)
        bounded = np.isfinite([envelope.lower, envelope.upper]).any()
        self._planner = Planner(rig, version, self.horizon, [StateLimits(envelope.lower, envelope.upper)] * int(bounded))
        self._share = 1 - objective.reserve
        self._planner.solver.constraint_tolerance = 1e-3
        self.reference: Reference | None = None
        self.adopt(version)

    def adopt(self, version: Version, holding: bool = False) -> None:
        """Take a version's model and cost. The reference goes on from where it is."""
        self._planner.adopt(version, holding)
        solver, control = self._planner.solver, version.control
        solver.problem.limits[:] = self._share * self._rig.robot.usable_inputs(version.model if version.number else None)
        solver.warm = False
        self._way = (control["way_states"], control["way_inputs"]) if "way_states" in control and not holding else None

    def forget(self) -> None:
        """Drop the reference, as after a stop."""
        self.reference = None

    def plan(self, target: Reference, time: float, start: Array, disturbance: Array) -> str:
        """Make `reference` the best motion from `start` at `time`. If that fails, keep the last, and return why."""
        solver, dt, ahead = self._planner.solver, self._rig.dt, target.sample(time, self.horizon + 1)
        guide = ahead, self._planner.aim(ahead, disturbance)
        shift = round((time - self.reference.start) / dt) if self.reference else -1
        plan, solver.max_iterations = None, ITERATIONS
        if solver.warm and 0 <= shift <= self.horizon // 2:
            plan = solver.resolve(start, shift, guide)
        if not (plan and plan.usable):
            solver.max_iterations = FIRST_ITERATIONS
            at_home = self._way and np.abs(self._rig.tracked_errors(start, self._way[0][0])).max() < 1
            solver.local_expert(*(self._way if self._way and at_home else guide))
            plan = solver.resolve(start, 0)
        if plan.usable:
            self.reference = Reference(plan.states, dt, time)
        elif not 0 <= shift <= self.horizon // 2:
            self.forget()
        return "" if plan.usable else plan.message

    def search(self) -> dict[str, Array]:
        """Return the best way from home to the goal that many first guesses find, as entries of a version."""
        rig, solver = self._rig, self._planner.solver
        assert rig.goal is not None
        self._planner.aim(np.tile(rig.goal, (self.horizon + 1, 1)), rig.calm)
        solver.max_iterations, times = SEARCH_ITERATIONS, rig.dt * np.arange(self.horizon)[:, None]
        plans: list[Plan] = [
            solver.solve(rig.robot.home, size * rig.robot.limits.input * np.cos(2 * np.pi * hz * times) * (times < 1.5))
            for hz in SEARCH_HZ
            for size in (-0.6, -0.2, 0.2, 0.6)
        ]
        best = min(plans, key=lambda plan: plan.cost if plan.usable else np.inf)
        return {"way_states": best.states, "way_inputs": best.inputs} if best.usable else {}

    def whole(self, target: Reference) -> Reference:
        """Return the reference for a whole pass without disturbance, as far as it can be planned."""
        self.forget()
        states, stride = [target.states[:1]], max(self.horizon // 6, 1)
        for step in range(0, len(target.states) - 1, stride):
            if self.plan(target, step * target.dt, states[-1][-1], self._rig.calm) or not self.reference:
                break
            states.append(self.reference.states[1 : stride + 1])
        return Reference(np.vstack(states), target.dt)
