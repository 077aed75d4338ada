"""The robot's side of an episode: start it when asked, and keep its steps until the learner has them."""

from robot_learning.control.expert import Expert
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.records.messages import Controller, Request, Step
from robot_learning.records.seeds import Stream, generator


class Recorder:
    """Hears the guard's steps and the learner's requests, and tells the expert what to follow."""

    def __init__(self, rig: Rig, expert: Expert, task: Task) -> None:
        self._rig, self._expert, self._task = rig, expert, task
        self.episode = 0
        self.steps: list[Step] = []
        self.finished = True
        self._last: Step | None = None
        self._end = 0.0

    def request(self, request: Request) -> None:
        """Begin the episode, if it is new and the robot is running on its version. Asking again is harmless."""
        last = self._last
        if not self.finished or request.episode == self.episode or not last or last.controller == Controller.HOLD:
            return
        if last.version == self._expert.version.number == request.version:
            rng = generator(request.seed, Stream.REFERENCE, request.episode)
            reference = self._task.episode(rng, last.desired, last.stamp + self._rig.dt, probing=not request.version)
            self._expert.follow(reference, request.trust)
            self.episode, self.steps, self.finished = request.episode, [], False
            self._end = reference.start + reference.duration

    def hear(self, step: Step) -> None:
        """Take the guard's next step."""
        expert, holding, self._last = self._expert, step.controller == Controller.HOLD, step
        if not self.finished:
            self.steps.append(step)
            self.finished = holding or step.stamp >= self._end - 1.5 * self._rig.dt
            expert.trust *= not self.finished
        if holding and expert.reference:
            expert.follow(None, 0.0)
        elif not holding and not expert.reference:
            expert.stay(step.desired)
