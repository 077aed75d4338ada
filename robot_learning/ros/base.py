"""What all nodes share: the topics between them, diagnostics, and the way they end."""

import logging
import struct
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float64MultiArray, String, UInt8MultiArray
from std_srvs.srv import Trigger

from robot_learning.arrays import Array
from robot_learning.control.formats import stamp_of
from robot_learning.control.fusion import Fusion
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Step
from robot_learning.records.version import Version
from robot_learning.records.wire import Record, flatten, unflatten
from robot_learning.robots.arm import Arm
from robot_learning.robots.vehicle import Vehicle
from robot_learning.ros.sensors import SensorMessages
from robot_learning.ros.states import state_messages
from robot_learning.ros.table import Options

LATEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""Hears reliable and best-effort publishers alike, and never makes one wait."""
STATES = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
"""A little deeper, so that a gripper's message on the same topic does not displace the arm's."""
RELIABLE = QoSProfile(depth=1)
EVERY = QoSProfile(depth=500)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LINGER = 1.0
"""After a signal, nodes go on for this long [s], so that the learner gets the episode's last steps."""
ARRAY_HEAD = struct.Struct("<xB10xI4x")
"""A `Float64MultiArray` in CDR, up to its values: the byte order, an empty layout, and the length. Between our own
nodes it is written and read as bytes, which saves building a message on each side."""


def _values(data: bytes) -> Array:
    return np.frombuffer(data, count=ARRAY_HEAD.unpack_from(data)[1], offset=ARRAY_HEAD.size).copy()


class BaseNode(Node):
    """Translates between messages and one ROS-free object."""

    serves_action = False

    def __init__(self, name: str, rig: Rig, options: Options) -> None:
        super().__init__(name, namespace=options.namespace, enable_rosout=False, start_parameter_services=False)
        self.rig, self.options, self.log = rig, options, logging.getLogger(name)
        self.exit_status: int | None = None
        """Set to end the process."""
        self.interrupted_at: float | None = None
        self.caught_up: dict[Any, Callable[[], None]] = {}
        """For the spinner: what to call after all the waiting messages of a subscription."""
        ros, self.states = rig.config.ros, state_messages(rig)
        # No real driver listens to the simulator's topics.
        state_topic, self.command_topic = (
            (f"sim/{self.states.topic}", "sim/commands") if options.simulated else (ros.state_topic, ros.command_topic)
        )
        self.input_topics = [self.driver_name(own.topic) for own in rig.config.perception.sensors] or [state_topic]
        if isinstance(rig.robot, Arm):
            self.states.frame = rig.robot.mechanism.root
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(1.0, self.publish_diagnostics)

    def driver_name(self, topic: str) -> str:
        """Return one of the config's topics, or its stand-in if the robot is simulated."""
        return f"sim/{topic.lstrip('/')}" if self.options.simulated else topic

    @property
    def frame(self) -> str:
        """The frame of the robot's poses."""
        return self.states.frame

    def listen_for_frame(self) -> None:
        """Take that from the guard, in a node that reads no states."""
        self.create_subscription(
            String, self.internal("frame"), lambda m: setattr(self.states, "frame", m.data), LATCHED
        )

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

        def send(record: Record) -> None:
            values = flatten(record)
            publisher.publish(ARRAY_HEAD.pack(1, len(values)) + values.tobytes())

        return send

    def listen(self, kind: type[Record], callback: Callable[[Record], None]) -> None:
        """Pass on every step, or the latest record of any other kind."""
        self.create_subscription(
            Float64MultiArray,
            self.internal(kind.__name__),
            lambda data: callback(unflatten(kind, _values(data))),
            EVERY if kind is Step else LATEST,
            raw=True,
        )

    def listen_for_versions(self, adopt: Callable[[Version], None]) -> None:
        """Pass on each version of the expert's that differs from the last; all nodes begin on version 0."""
        known = first_version(self.rig).fingerprint

        def receive(message: UInt8MultiArray) -> None:
            nonlocal known
            version = Version.from_bytes(message.data.tobytes())
            if version.fingerprint != known:
                adopt(version)
                known = version.fingerprint

        self.create_subscription(UInt8MultiArray, self.internal("version"), receive, LATCHED)

    def listen_for_states(
        self,
        callback: Callable[[float, Array], None],
        fusion: Fusion | None,
        overhear: Callable[[int, Any], None] = lambda *_: None,
        caught_up: Callable[[], None] = lambda: None,
    ) -> None:
        """Pass on each whole state of the robot, with its stamp. `overhear` then gets each input's message.

        `caught_up` is called once no further message is waiting.
        """

        def receive_state(message: Any) -> None:
            if (state := self.states.read(stamp := stamp_of(message), message)) is not None:
                callback(stamp, state)
            overhear(0, message)

        def receiver(fusion: Fusion, index: int, messages: SensorMessages) -> Callable[[Any], None]:
            placing = messages.sensor.type in ("odometry", "pose") and "position" in messages.sensor.used

            def receive(message: Any) -> None:
                if (reading := messages.read(message)) and (state := fusion.hear(reading)) is not None:
                    callback(reading.stamp, state)
                if placing and isinstance(self.rig.robot, Vehicle):
                    self.states.frame = message.header.frame_id
                overhear(index, message)

            return receive

        if not fusion:
            self.caught_up[self.create_subscription(self.states.kind, self.input_topics[0], receive_state, STATES)] = (
                caught_up
            )
        for i, topic in reversed(list(enumerate(self.input_topics))) if fusion else ():
            assert fusion
            messages = SensorMessages(self.rig, i)
            self.caught_up[self.create_subscription(messages.kind, topic, receiver(fusion, i, messages), STATES)] = (
                caught_up
            )

    def serve(self, name: str, action: Callable[[], tuple[bool, str]]) -> None:
        """Offer a `Trigger` whose answer is the action's success and words."""

        def answer(_: Any, response: Any) -> Any:
            response.success, response.message = action()
            return response

        self.create_service(Trigger, name, answer)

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
