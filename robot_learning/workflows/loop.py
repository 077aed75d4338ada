"""The robot's nodes wired together in one process, around a simulated plant."""

from typing import Protocol

from robot_learning.arrays import Array
from robot_learning.control.expert import Expert
from robot_learning.control.guard import Guard
from robot_learning.control.perception import Perception
from robot_learning.control.policy import Policy
from robot_learning.control.rig import Rig
from robot_learning.errors import RunError
from robot_learning.records.messages import Estimate, Law, Proposal, Step
from robot_learning.records.version import Version


class Proposer(Protocol):
    """Anything that can stand where the policy does."""

    def propose(self, estimate: Estimate, law: Law) -> Proposal | None: ...


class Loop:
    """Perception, expert, policy and guard. It starts itself on the first measurement."""

    def __init__(self, rig: Rig, version: Version, policy: Proposer | None = None) -> None:
        self.perception, self.expert, self.guard = Perception(rig, version), Expert(rig, version), Guard(rig, version)
        self._rig, self.policy = rig, policy or Policy(rig, version)
        self._law: Law | None = None

    def adopt(self, version: Version) -> None:
        """Give every node a new version, as the learner does."""
        self.perception.adopt(version)
        self.expert.adopt(version)
        self.guard.offer(version)
        self.policy = Policy(self._rig, version)

    def step(self, stamp: float, state: Array) -> Step:
        """Return the guard's answer to a measurement."""
        guard = self.guard
        guard.observe(stamp, state)
        estimate = self.perception.update(stamp, state)
        self._law = self.expert.plan(estimate) or self._law
        for message in (estimate, self._law, self._law and self.policy.propose(estimate, self._law)):
            if message:
                guard.hear(message)
        if not guard.engaged and (refusal := guard.start()):
            raise RunError(f"The guard refused to start: {refusal}. {self.expert.failure}")
        step = guard.decide()
        assert step is not None
        self.perception.record(step.stamp, step.sent, step.sliding)
        return step
