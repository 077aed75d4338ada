"""The robot's side of an episode: start it when asked, and keep its steps until the learner has them."""

import math

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.expert import Expert
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.records.messages import Controller, Fault, Request, Step
from robot_learning.records.seeds import Stream, generator

PATIENCE = 20.0
"""An episode begins after this long [s] even if the robot has not settled at its start."""


class Recorder:
    """Hears the guard's steps and the learner's requests, and tells the expert what to follow."""

    def __init__(self, rig: Rig, expert: Expert, task: Task) -> None:
        self._rig, self._expert, self._task = rig, expert, task
        self.episode = 0
        self.steps: list[Step] = []
        self.finished = True
        self._last: Step | None = None
        self.end, self._asked = 0.0, math.inf
        self.refusal = ""
        """Why the episode that is asked for cannot begin, if it cannot."""

    def resume(self, episode: int, end: float, steps: list[Step]) -> None:
        """Take up what was kept of an episode before a restart, so that the learner can still have it."""
        self.episode, self.end, self.steps = episode, end, steps
        if steps and not self._ends(steps[-1]):
            steps[-1] = steps[-1]._replace(fault=int(Fault.EXPERT_SILENT))

    def _ends(self, step: Step) -> bool:
        return step.controller == Controller.HOLD or step.stamp >= self.end - 1.5 * self._rig.dt

    def request(self, request: Request) -> None:
        """Begin the episode, if it is new and the robot is running on its version. Asking again is harmless."""
        last = self._last
        if not self.finished or request.episode == self.episode or not (last and last.driven):
            return
        if not last.version == self._expert.version.number == request.version:
            return
        self._asked = min(self._asked, last.stamp)
        self.refusal = self._task.refusal(last.state)
        if not self.refusal and (self._task.ready(last.state) or last.stamp - self._asked > PATIENCE):
            rng = generator(request.seed, Stream.REFERENCE, request.episode)
            probing = self._expert.version.probes and not request.trust
            weights = self._rig.model(self._expert.version).weights
            # A governor may have been holding the robot a little away from its target.
            rest = last.state if self._rig.robot.objective else last.desired
            target = self._task.episode(
                rng, rest, last.stamp + self._rig.dt, probing, weights, self._rig.pace(request.trust)
            )
            self._expert.follow(target, request.trust, self._exploration(rng, target.states, probing))
            self.episode, self.steps, self.finished = request.episode, [], False
            self.end, self._asked = target.start + target.duration, math.inf

    def _exploration(self, rng: np.random.Generator, states: Array, probing: bool) -> Array | None:
        """Return the version's noise for each step, as `Law.noise` has it, with the task's own probes."""
        control, steps = self._expert.version.control, np.arange(len(states))
        if "noise_size" not in control:
            return None
        (period, share_of_time, normal), shape = control["noise_form"], (len(steps), 1, self._rig.robot.input_size)
        draws = rng.standard_normal(shape) if normal else rng.uniform(-1, 1, shape)
        noise = draws[steps // max(round(period / self._rig.dt), 1)] * control["noise_size"]
        noise[round(share_of_time * (len(steps) - 1)) :] = 0
        noise[:, 0] += self._task.probes(states) if probing else 0
        return noise

    def hear(self, step: Step) -> None:
        """Take the guard's next step."""
        expert, holding, self._last = self._expert, not step.driven, step
        if not self.finished:
            self.steps.append(step)
            self.finished = self._ends(step)
            if self.finished and expert.target:
                expert.stay(self._task.rest_after(expert.target.states[-1], step.state))
        if holding and expert.target:
            expert.follow(None, 0.0)
        elif not holding and not expert.target:
            expert.stay(self._task.rest_after(step.desired, step.state))
