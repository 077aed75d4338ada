"""The robot's nodes wired together in one process."""

from typing import Protocol

from robot_learning.arrays import Array
from robot_learning.control.expert import Expert
from robot_learning.control.guard import Guard
from robot_learning.control.perception import Perception
from robot_learning.control.published import build_policy
from robot_learning.control.rig import Rig
from robot_learning.errors import RunError
from robot_learning.records.messages import Estimate, Law, Proposal, Step
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version


class Proposer(Protocol):
    """Anything that can stand where the policy does."""

    def propose(self, estimate: Estimate, law: Law) -> Proposal | None: ...


class Loop:
    """Perception, expert, policy and guard. It starts itself on the first measurement."""

    def __init__(self, rig: Rig, version: Version, policy: Proposer | None = None) -> None:
        self.perception, self.expert, self.guard = Perception(rig, version), Expert(rig, version), Guard(rig, version)
        self._rig, self.policy = rig, policy or build_policy(rig, version)
        self._law: Law | None = None

    def adopt(self, version: Version) -> None:
        """Give every node a new version, as the learner does."""
        self.perception.adopt(version)
        self.expert.adopt(version)
        self.guard.offer(version)
        self.policy = build_policy(self._rig, version)

    def engage(self, target: Reference, trust: float) -> None:
        """Start the guard a step before `target`, at its start, since the first command is always the guard's own."""
        self.step(target.start - self._rig.dt, target.states[0])
        self.expert.follow(target, trust)

    def sense(self, stamp: float, state: Array) -> Estimate:
        """Take a measurement as far as the policy, and return what that gets."""
        self.guard.observe(stamp, state)
        estimate = self.perception.update(stamp, state)
        self.guard.hear(estimate)
        if law := self.expert.plan(estimate):
            self._law = law
        if self._law:
            self.guard.hear(self._law)
        return estimate

    def act(self, proposal: Proposal | None) -> Step:
        """Return the guard's answer to the last measurement."""
        guard = self.guard
        if proposal:
            guard.hear(proposal)
        if not guard.engaged and (refusal := guard.start()):
            raise RunError(f"The guard refused to start: {refusal}. {self.expert.failure}")
        step = guard.decide()
        assert step is not None
        self.perception.record(step.stamp, step.sent, step.sliding)
        return step

    def step(self, stamp: float, state: Array) -> Step:
        """Return the guard's answer to a measurement."""
        estimate = self.sense(stamp, state)
        return self.act(self.policy.propose(estimate, self._law) if self._law else None)
