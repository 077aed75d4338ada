"""Estimates and the expert's reference in, proposed commands out."""

from robot_learning.control.published import build_policy, first_version
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Estimate, Law, Proposal
from robot_learning.records.version import Version
from robot_learning.ros.base import BaseNode
from robot_learning.ros.table import Options


class PolicyNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        self._policy = build_policy(rig, first_version(rig))
        super().__init__("policy", rig, options)
        self._law: Law | None = None
        self._send = self.sender(Proposal)
        self.listen(Law, self._on_law)
        self.listen(Estimate, self._on_estimate)
        self.listen_for_versions(self._on_version)

    def _on_version(self, version: Version) -> None:
        self._policy = build_policy(self.rig, version)

    def _on_law(self, law: Law) -> None:
        self._law = law

    def _on_estimate(self, estimate: Estimate) -> None:
        if self._law and (proposal := self._policy.propose(estimate, self._law)):
            self._send(proposal)
