"""Turn a target into a reference that the robot can follow: a motion of its model, under the disturbance.

A helicopter cannot circle without banking, nor a pole rise without its cart. iLQR finds the motion
nearest to the target, over a receding horizon. Each plan starts on the last one and not at the
robot, so the reference is smooth, and all feedback is left to whoever follows it.
"""

import math
from dataclasses import replace

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.costs import StateLimits
from robot_learning.control.envelope import Envelope
from robot_learning.control.ilqr import Plan
from robot_learning.control.planner import ITERATIONS, Planner
from robot_learning.control.rig import Rig
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

FIRST_ITERATIONS, SEARCH_ITERATIONS = 30, 80
ARRIVALS, SWINGS, SIZES = (0.25, 0.35, 0.45, 0.55, 0.65), (1, 2, 3, 4, 6), (-0.5, 0.15, 0.5)
"""First guesses at a way to a goal: shares of the horizon, half-waves of the input, and shares of its limit."""


class Governor:
    """Holds the latest reference."""

    def __init__(self, rig: Rig, version: Version) -> None:
        objective = rig.robot.objective
        assert objective
        self._rig, self.horizon = rig, math.ceil(objective.horizon / rig.dt)
        envelope = Envelope(rig.robot, rig.dt)
        bounded = np.isfinite([envelope.lower, envelope.upper]).any()
        self._planner = Planner(
            rig, version, self.horizon, [StateLimits(envelope.lower, envelope.upper)] * int(bounded)
        )
        self._share, self._thrift = 1 - objective.reserve, objective.thrift
        self._planner.solver.constraint_tolerance = 1e-3
        self.adrift = objective.adrift
        self.reference: Reference | None = None
        self.adopt(version)

    def adopt(self, version: Version, holding: bool = False) -> None:
        """Take a version's model and cost. The reference goes on from where it is."""
        weights = {name: self._thrift * version.control[name] for name in ("input_weights", "terminal_value")}
        weights = {} if holding else weights
        self._planner.adopt(replace(version, control=version.control | weights), holding)
        solver, control = self._planner.solver, version.control
        solver.problem.limits[:] = self._share * self._rig.robot.usable_inputs(
            version.model if version.number else None
        )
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

    def search(self, version: Version) -> dict[str, Array]:
        """Return the best way from home to the goal that many first guesses find, as entries of a version.

        Over the whole horizon a guess would loop the pole more than once, and stay so. So each is
        first solved to arrive at a time of its own, and only then carried on to the horizon.
        """
        rig, solver, plans = self._rig, self._planner.solver, list[Plan]()
        assert rig.goal is not None
        goal = np.tile(rig.goal, (self.horizon + 1, 1))
        feedforward, solver.max_iterations = self._planner.aim(goal, rig.calm), SEARCH_ITERATIONS
        for steps in np.unique(np.ceil(np.array(ARRIVALS) * self.horizon).astype(int)).tolist():
            early, phases = Planner(rig, version, steps), np.pi * np.arange(steps)[:, None] / steps
            early.aim(goal[: steps + 1], rig.calm)
            early.solver.problem.limits[:], early.solver.max_iterations = solver.problem.limits, SEARCH_ITERATIONS
            guesses = [size * rig.robot.limits.input * np.cos(swings * phases) for swings in SWINGS for size in SIZES]
            tries = [early.solver.solve(rig.robot.home, guess) for guess in guesses]
            for plan in sorted((plan for plan in tries if plan.usable), key=lambda plan: plan.cost)[:2]:
                solver.local_expert(
                    np.vstack([plan.states, goal[steps + 1 :]]), np.vstack([plan.inputs, feedforward[steps:]])
                )
                plans.append(solver.resolve(rig.robot.home, 0))
        best = min((plan for plan in plans if plan.usable), key=lambda plan: plan.cost, default=None)
        return {"way_states": best.states, "way_inputs": best.inputs} if best else {}

    def whole(self, target: Reference) -> Reference:
        """Return the reference for a whole pass without disturbance, as far as it can be planned."""
        self.forget()
        states, stride = [target.states[:1]], max(self.horizon // 6, 1)
        for step in range(0, len(target.states) - 1, stride):
            if self.plan(target, step * target.dt, states[-1][-1], self._rig.calm) or not self.reference:
                break
            states.append(self.reference.states[1 : stride + 1])
        return Reference(np.vstack(states), target.dt)
