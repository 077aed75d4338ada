"""`check --live`: listen to the running robot. Nothing here can publish a command."""

import os
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Joy

from robot_learning.arrays import Array
from robot_learning.control.fusion import build_fusion
from robot_learning.control.pad import misfit
from robot_learning.control.perception import Perception
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.control.takeover import needs_enable
from robot_learning.ros.base import LATEST, BaseNode
from robot_learning.ros.driver import Driver
from robot_learning.ros.loading import load_rig
from robot_learning.ros.preflight import Finding, Preflight
from robot_learning.ros.sights import KINDS, read_features, sight_topics
from robot_learning.ros.table import Options

DISCOVERY = 3.0
"""The most time that the first state gets to come [s]."""


class _Probe(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        fusion = build_fusion(rig, Perception(rig, first_version(rig)))
        super().__init__(f"check_{os.getpid()}", rig, options)
        self.preflight = Preflight(self, Driver(self), fusion)
        self.state: Array | None = None
        self._pad: Joy | None = None
        self.listen_for_states(self._on_state, fusion, self.preflight.note_message)
        self.create_subscription(Joy, rig.config.teleop.topic, lambda message: setattr(self, "_pad", message), LATEST)
        self._sights = {self.driver_name(topic): False for topic in sight_topics(rig).values()}
        for sensor, topic in zip(rig.config.teaching.sensors, self._sights, strict=True):
            self.create_subscription(KINDS[sensor], topic, partial(self._on_sight, topic), LATEST)
        self.every(0.25, self.preflight.ask_driver)

    def _on_sight(self, topic: str, message: Any) -> None:
        self._sights[topic] = read_features(message) is not None

    def _on_state(self, stamp: float, state: Array) -> None:
        self.state = self.rig.completed(state, self.rig.robot.home[self.rig.robot.measured_size :])
        self.preflight.note_state(stamp, self.state)

    def publish_diagnostics(self) -> None:
        """It is no part of the robot."""

    def findings(self) -> Iterator[Finding]:
        yield from self.preflight.findings()
        robot = self.rig.robot
        if self.state is not None and (
            robot.limits.violated(self.state) or (robot.clearance and robot.clearance.escaped(self.state))
        ):
            yield Finding("failure", "room", "the robot is outside its limits; move it inside them")
        section = self.rig.config.teleop
        if self._pad is None:
            problem = f"nothing comes on {section.topic}; run `ros2 run joy game_controller_node` for a pad"
            yield Finding("warning" if needs_enable(self.rig) else "note", "pad", problem)
        elif problem := misfit(section, len(self._pad.axes), len(self._pad.buttons)):
            yield Finding("warning", "pad", f"{section.topic} {problem}")
        else:
            yield Finding("ok", "pad", f"{section.topic} has the layout that the config says")
        for topic, usable in self._sights.items():
            problem = (
                "is heard" if usable else "has given nothing usable; check its topic in `teaching`, and its encoding"
            )
            yield Finding("ok" if usable else "failure", "topics", f"{topic} {problem}")


def check_live(options: Options, seconds: float) -> list[Finding]:
    """Return the findings after listening for this long."""
    os.environ.update(options.environment())
    rig = load_rig(options)
    rclpy.init(args=["check", *options.ros_arguments])
    try:
        node, executor = _Probe(rig, options), SingleThreadedExecutor()
        executor.add_node(node)
        began = first = time.monotonic()
        while (now := time.monotonic()) < first + max(seconds, 60 * rig.dt):
            first = min(now, began + DISCOVERY) if node.state is None else first
            executor.spin_once(timeout_sec=0.05)
        return list(node.findings())
    finally:
        rclpy.try_shutdown()
