"""What all nodes share: the topics between them, diagnostics, and the way they end."""

import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float64MultiArray, UInt8MultiArray

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.messages import Step
from robot_learning.records.version import Version
from robot_learning.ros.states import StateMessages, doubles, state_messages
from robot_learning.ros.table import Options
from robot_learning.records.wire import Record, flatten, unflatten

LATEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""Hears reliable and best-effort publishers alike, and never makes one wait."""
STATES = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
"""A little deeper, so that a gripper's message on the same topic does not displace the arm's."""
RELIABLE = QoSProfile(depth=1)
EVERY = QoSProfile(depth=500)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LINGER = 1.0
"""After a signal, nodes go on for this long [s], so that the learner gets the episode's last steps."""


class BaseNode(Node):
    """Translates between messages and one ROS-free object."""

    def __init__(self, name: str, rig: Rig, options: Options) -> None:
        super().__init__(name, namespace=options.namespace, enable_rosout=False, start_parameter_services=False)
        self.rig, self.options, self.log = rig, options, logging.getLogger(name)
        self.exit_status: int | None = None
        """Set to end the process."""
        self.interrupted_at: float | None = None
        ros, self.states = rig.config.ros, state_messages(rig)
        # No real driver listens to the simulator's topics.
        self.state_topic, self.command_topic = (
            (f"sim/{self.states.topic}", "sim/commands") if options.simulated else (ros.state_topic, ros.command_topic)
        )
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(1.0, self.publish_diagnostics)

    def every(self, period: float, callback: Callable[[], None]) -> Any:
        """Return a timer that no paused or jumping clock can stop."""
        return self.create_timer(period, callback, clock=self._steady)

    def internal(self, name: str) -> str:
        """Return a topic that only nodes of the same robot, and the same origin, share."""
        return f"internal/{self.rig.origin}_{self.rig.digest}/{name.lower()}"

    def sender(self, kind: type[Record]) -> Callable[[Record], None]:
        """Return a function that publishes records of this kind."""
        publisher = self.create_publisher(
            Float64MultiArray, self.internal(kind.__name__), EVERY if kind is Step else RELIABLE
        )
        message = Float64MultiArray()

        def send(record: Record) -> None:
            message.data = doubles(flatten(record))
            publisher.publish(message)

        return send

    def listen(self, kind: type[Record], callback: Callable[[Record], None]) -> None:
        """Pass on every step, or the latest record of any other kind."""
        self.create_subscription(
            Float64MultiArray,
            self.internal(kind.__name__),
            lambda message: callback(unflatten(kind, np.frombuffer(message.data))),
            EVERY if kind is Step else LATEST,
        )

    def listen_for_versions(self, adopt: Callable[[Version], None]) -> None:
        """Pass on each version that differs from the last; all nodes begin on version 0."""
        number = 0

        def receive(message: UInt8MultiArray) -> None:
            nonlocal number
            version = Version.from_bytes(message.data.tobytes())
            try:
                if version.number != number:
                    adopt(version)
                    number = version.number
            except InputError as error:
                self.log.error("Refused a version: %s", error)

        self.create_subscription(UInt8MultiArray, self.internal("version"), receive, LATCHED)

    def listen_for_states(self, callback: Callable[[float, Array], None]) -> StateMessages:
        """Pass on each whole state of the robot, with its stamp."""

        def receive(message: Any) -> None:
            stamp = message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec
            if (state := self.states.read(stamp, message)) is not None:
                callback(stamp, state)

        self.create_subscription(self.states.kind, self.state_topic, receive, STATES)
        return self.states

    def diagnose(self) -> tuple[bytes, str, dict[str, Any]]:
        """Return the level, a summary and the figures for `/diagnostics`."""
        return DiagnosticStatus.OK, "running", {}

    def publish_diagnostics(self) -> None:
        level, summary, figures = self.diagnose()
        values = [KeyValue(key=key, value=f"{v:.4g}" if isinstance(v, float) else str(v)) for key, v in figures.items()]
        name = self.get_fully_qualified_name()
        message = DiagnosticArray(
            status=[
                DiagnosticStatus(level=level, name=name, message=summary, hardware_id=self.rig.origin, values=values)
            ]
        )
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)

    def survive(self, error: Exception) -> None:
        """Answer an error in a callback. Only the guard goes on after one."""
        raise error

    def interrupt(self) -> None:
        """Answer Ctrl-C or a request to terminate. It is called between callbacks."""
        if self.interrupted_at is None:
            self.interrupted_at = time.monotonic()
            self.every(0.05, self.wind_down)

    def wind_down(self) -> None:
        """Set `exit_status` once it is safe to go."""
        if self.interrupted_for() > LINGER:
            self.exit_status = 0

    def interrupted_for(self) -> float:
        """Return the time since the first signal [s]."""
        return 0.0 if self.interrupted_at is None else time.monotonic() - self.interrupted_at
