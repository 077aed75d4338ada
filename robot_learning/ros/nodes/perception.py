"""Joint states in, estimates out."""

from robot_learning.control.perception import Perception
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Estimate, Step
from robot_learning.ros.base import BaseNode
from robot_learning.ros.table import Options


class PerceptionNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        perception = Perception(rig, first_version(rig))
        super().__init__("perception", rig, options)
        send = self.sender(Estimate)
        self.listen(Step, lambda step: perception.record(step.stamp, step.sent, step.sliding))
        self.listen_for_states(lambda stamp, state: send(perception.update(stamp, state)))
        self.listen_for_versions(perception.adopt)
