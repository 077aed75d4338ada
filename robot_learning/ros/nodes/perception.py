"""Sensors' messages in, estimates out."""

import time
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus

from robot_learning.arrays import Array
from robot_learning.control.fusion import build_fusion
from robot_learning.control.perception import Perception
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Estimate, Fault, Step
from robot_learning.ros.base import LATEST, BaseNode
from robot_learning.ros.sights import CHANNELS, KINDS, read_features, sight_topics
from robot_learning.ros.table import Options

SILENT, MOST_REJECTED = 1.0, 0.2
"""A sensor is reported if it has given nothing for this long [s], or if this share of its readings are outliers."""


class PerceptionNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        self._perception = Perception(rig, first_version(rig))
        self._fusion = build_fusion(rig, self._perception)
        super().__init__("perception", rig, options)
        self._send, self._fault = self.sender(Estimate), int(Fault.NONE)
        self._stamp = self._heard_at = -SILENT
        self.listen(Step, self._on_step)
        self.listen_for_states(self._on_state, self._fusion)
        self.listen_for_versions(self._perception.adopt)
        self._sights = {sensor: self.driver_name(topic) for sensor, topic in sight_topics(rig).items()}
        for sensor, topic in self._sights.items():
            self.create_subscription(KINDS[sensor], topic, partial(self._on_sight, sensor), LATEST)

    def _on_sight(self, sensor: str, message: Any) -> None:
        self._perception.features.hear(sensor, self._stamp, read_features(message))

    def _on_step(self, step: Step) -> None:
        self._perception.record(step.stamp, step.sent, step.sliding)
        if step.fault == Fault.DRIVER_STOPPED != self._fault:
            self._perception.reset()
        self._fault = step.fault

    def _on_state(self, stamp: float, state: Array) -> None:
        self._send(self._perception.update(stamp, state))
        self._stamp, self._heard_at = stamp, time.monotonic()

    def diagnose(self) -> tuple[bytes, str, dict[str, Any]]:
        if time.monotonic() - self._heard_at > SILENT:
            return DiagnosticStatus.ERROR, f"no state comes from {self.resolve_topic_name(self.input_topics[0])}", {}
        for sensor in self._perception.features.lacking(self._stamp):
            encodings = f"; images must be {', '.join(CHANNELS)}" * (sensor == "camera")
            return DiagnosticStatus.WARN, f"nothing usable comes from {self._sights[sensor]}{encodings}", {}
        if not (fusion := self._fusion):
            return DiagnosticStatus.OK, "running", {}
        figures, problems = dict[str, Any](deviation=fusion.deviation), ["the pose is lost"] * fusion.lost
        for topic, health in zip(self.input_topics, fusion.health, strict=True):
            age = self._stamp - health.stamp
            figures[topic] = f"{1e3 * age:.0f} ms old, {health.rejected:.0%} outliers, {health.dropped} too late"
            problems += [f"{topic} is silent"] * (age > SILENT)
            problems += [f"{topic} disagrees with the others"] * (health.rejected > MOST_REJECTED)
        level = DiagnosticStatus.ERROR if fusion.lost else DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
        return level, "; ".join(problems) or "running", figures
