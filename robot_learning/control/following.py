"""Follow a user's motions with what has been learned, as `FollowJointTrajectory` defines it.

A motion is checked and sampled on another thread, since a long one would keep the expert silent.
"""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.expert import Expert
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.errors import InputError
from robot_learning.records.messages import Controller, Fault, Step
from robot_learning.records.reference import Reference, Waypoints

LEAD = 0.1
"""A new motion takes over from the present one this far ahead [s]."""
GOAL_TIME = 2.0
"""How long after its end a motion may take to come within its goal tolerance, unless it says [s]."""


class Outcome(IntEnum):
    """The action's error codes; it has none for the last two."""

    SUCCESSFUL = 0
    INVALID_GOAL = -1
    INVALID_JOINTS = -2
    PATH_TOLERANCE_VIOLATED = -4
    GOAL_TOLERANCE_VIOLATED = -5
    CANCELLED = 1
    REPLACED = 2


Tolerances = dict[str, tuple[float, float]]
"""Of position and velocity, by joint. Zero is the default, and below zero is none."""


@dataclass
class Goal:
    """One motion, from its arrival to its outcome."""

    waypoints: Waypoints
    path_tolerances: Tolerances = field(default_factory=dict)
    goal_tolerances: Tolerances = field(default_factory=dict)
    goal_time: float = 0.0
    outcome: Outcome | None = None
    reason: str = ""
    feedback: tuple[float, Array, Array, Array] | None = None
    """The time from its start, and the desired state, the actual one, and the first less the second."""


class Following:
    """Hears the guard's steps. `goal` is the latest that was submitted."""

    def __init__(self, rig: Rig, expert: Expert, task: Task) -> None:
        self._rig, self._expert, self._task = rig, expert, task
        self._worker = ThreadPoolExecutor(1)
        self.goal: Goal | None = None
        self.trust = 0.0
        """The policy's share, as the learner left it."""
        self._last: Step | None = None
        self._preparing: Future[Reference] | None = None
        self._lead, self._motion = LEAD, Reference(rig.robot.home[None], rig.dt)

    @property
    def active(self) -> bool:
        """Whether the robot is following, or braking from, a user's motion."""
        moving = self._last and self._expert.target is self._motion and self._last.stamp < self._end
        return bool(moving or (self.goal and self.goal.outcome is None))

    @property
    def _end(self) -> float:
        return self._motion.start + self._motion.duration

    def submit(self, goal: Goal, refusal: str = "") -> None:
        """Begin a goal in place of the present one, or give it its outcome at once. No waypoints mean stop."""
        names = self._rig.robot.deviations
        named = [*goal.waypoints.names, *goal.path_tolerances, *goal.goal_tolerances]
        if not (self._last and self._last.driven):
            held = self._last and self._last.controller != Controller.HOLD
            refusal = "the robot is in a person's hands" if held else "the robot is not started; call `start`"
        if unknown := [name for name in named if name not in names]:
            goal.outcome, goal.reason = Outcome.INVALID_JOINTS, f"`{unknown[0]}` is not one of: {', '.join(names)}"
        elif refusal:
            goal.outcome, goal.reason = Outcome.INVALID_GOAL, refusal
        elif not len(goal.waypoints.times):
            self.cancel()
            goal.outcome = Outcome.SUCCESSFUL
        else:
            self._finish(Outcome.REPLACED, "another motion has replaced it")
            self.goal, self._lead = goal, LEAD
            self._prepare(goal)

    def cancel(self) -> None:
        """End the present goal, and brake."""
        self._finish(Outcome.CANCELLED, "cancelled")
        self._brake()

    def _finish(self, outcome: Outcome, reason: str) -> None:
        if self._preparing:
            self._preparing.cancel()
        if self.goal and self.goal.outcome is None:
            self.goal.outcome, self.goal.reason, self._preparing = outcome, reason, None

    def _present(self, lead: float) -> Reference:
        """Return the target as it is, from just before now until `lead` seconds ahead."""
        assert self._last
        dt, target = self._rig.dt, self._expert.target or Reference(self._last.desired[None], self._rig.dt)
        start = self._last.stamp - 3 * dt
        return Reference(target.sample(start, math.ceil(lead / dt) + 4), dt, start)

    def _brake(self) -> None:
        if self._expert.target is self._motion:
            present = self._present(self._expert.version.delay + self._rig.dt)
            stop = self._rig.robot.braking(present.states[-1], self._rig.dt)
            self._motion = present._replace(states=np.vstack([present.states[:-1], stop]))
            self._expert.follow(self._motion, self.trust)

    def _prepare(self, goal: Goal) -> None:
        present, weights = self._present(self._lead), self._rig.model(self._expert.version).weights
        self._splice = present.start + present.duration

        def sample() -> Reference:
            states = self._task.following(goal.waypoints, present.states[-1], weights)
            return present._replace(states=np.vstack([present.states[:-1], states]))

        self._preparing = self._worker.submit(sample)

    def _begin(self, goal: Goal, prepared: Future[Reference], stamp: float) -> None:
        try:
            motion = prepared.result()
        except InputError as error:
            self._finish(Outcome.INVALID_GOAL, str(error))
            self._brake()
            return
        late, target = stamp + self._expert.version.delay + self._rig.dt - self._splice, self._expert.target
        if late > 0 and target and target.start + target.duration > motion.start:
            self._lead *= 2
            self._prepare(goal)
            return
        self._preparing, self._motion = None, motion._replace(start=motion.start + max(late, 0))
        self._splice += max(late, 0)
        self._expert.follow(self._motion, self.trust)

    def _broken(self, tolerances: Tolerances, error: Array, default: float) -> str:
        robot = self._rig.robot
        for i in robot.tracked:
            name, (of_pose, of_rate) = robot.coordinates[i], tolerances.get(robot.coordinates[i], (0.0, 0.0))
            pairs = (error[i], of_pose or default, "position"), (error[len(robot.coordinates) + i], of_rate, "velocity")
            for off, tolerance, what in pairs:
                if abs(off) > tolerance > 0:
                    return f"the {what} of `{name}` is off by {abs(off):.3g}, over its tolerance of {tolerance:.3g}"
        return ""

    def hear(self, step: Step) -> None:
        """Take the guard's next step."""
        goal, self._last = self.goal, step
        if not goal or goal.outcome is not None:
            return
        if not step.driven:
            why = f"the guard stopped the robot: {Fault(step.fault)}" if step.fault else "a person has the robot"
            self._finish(Outcome.PATH_TOLERANCE_VIOLATED, why)
        elif self._preparing:
            if self._preparing.done():
                self._begin(goal, self._preparing, step.stamp)
        else:
            (error,) = self._rig.dynamics.difference(step.desired, step.state)
            goal.feedback = step.stamp - self._splice, step.desired, step.state, error
            if step.stamp < self._end:
                if problem := self._broken(goal.path_tolerances, error, 0.0):
                    self._finish(Outcome.PATH_TOLERANCE_VIOLATED, problem)
                    self._brake()
            elif not (problem := self._broken(goal.goal_tolerances, error, self._rig.config.control.tube)):
                self._finish(Outcome.SUCCESSFUL, "")
            elif step.stamp > self._end + (goal.goal_time or GOAL_TIME):
                self._finish(Outcome.GOAL_TOLERANCE_VIOLATED, problem)
