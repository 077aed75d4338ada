"""Pads and twists in, the person's wish out: at once, and then again and again, so that its absence stops the robot."""

import time
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Twist, TwistStamped
from sensor_msgs.msg import Joy
from std_msgs.msg import UInt8

from robot_learning.control.pad import Operator, Pad
from robot_learning.control.rig import Rig
from robot_learning.control.takeover import SILENCE
from robot_learning.records.messages import Mark, Wish
from robot_learning.robots.vehicle import Vehicle
from robot_learning.ros.base import EVERY, STATES, BaseNode
from robot_learning.ros.table import KEYBOARD_TOPIC, Options

PERIOD = 0.05


class TeleopNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        self._operator = operator = Operator(rig, self._on_mark)
        super().__init__("teleop", rig, options)
        section, self._send, self._refused = rig.config.teleop, self.sender(Wish), ""
        self._marks = self.create_publisher(UInt8, self.internal("mark"), EVERY)
        for topic, pad in ((section.topic, operator.pad), (KEYBOARD_TOPIC, operator.keyboard)):
            self.create_subscription(Joy, topic, partial(self._on_joy, pad), STATES)
        self.create_subscription(
            TwistStamped if section.twist_stamped else Twist, section.twist_topic, self._on_twist, STATES
        )
        self.listen_for_frame()
        self.every(PERIOD, self._tell)

    def _tell(self) -> None:
        self._send(self._operator.wish(time.monotonic()))

    def _on_mark(self, mark: Mark) -> None:
        self._marks.publish(UInt8(data=int(mark)))

    def _on_joy(self, pad: Pad, message: Joy) -> None:
        known = pad.problem
        self._operator.hear(pad, time.monotonic(), message.axes, message.buttons)
        self._tell()
        if pad.problem and not known:
            self.log.warning("Only the stop button works: %s %s.", self.rig.config.teleop.topic, pad.problem)

    def _on_twist(self, message: Any) -> None:
        """Nothing here transforms between frames: an arm's twist is in its root link's, and a vehicle's in its own."""
        frame, twist = (message.header.frame_id, message.twist) if isinstance(message, TwistStamped) else ("", message)
        wrong = frame and (frame == self.frame) == isinstance(self.rig.robot, Vehicle)
        self._refused = f"twists in the frame `{frame}` are dropped; leave `frame_id` empty" if wrong else ""
        values = np.array([[own.x, own.y, own.z] for own in (twist.linear, twist.angular)]).ravel()
        self._operator.hear_twist(time.monotonic(), values * (not wrong))
        self._tell()

    def diagnose(self) -> tuple[bytes, str, dict[str, Any]]:
        operator, now, topic = self._operator, time.monotonic(), self.rig.config.teleop.topic
        heard = [name for name in ("pad", "keyboard") if now - getattr(operator, name).heard_at <= SILENCE]
        figures = {"sticks": ", ".join(operator.steered) if self.rig.steerable else "nothing"}
        if problem := (f"{topic} {operator.pad.problem}" if operator.pad.problem and "pad" in heard else self._refused):
            return DiagnosticStatus.WARN, problem, figures
        if "pad" not in heard and operator.pad.heard_at > 0:
            return DiagnosticStatus.WARN, f"{topic} has gone silent", figures
        return DiagnosticStatus.OK, f"hearing the {' and the '.join(heard)}" if heard else f"no pad on {topic}", figures
