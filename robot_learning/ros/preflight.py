"""What must be true of the ROS graph before the guard sends its first command."""

from collections import deque
from typing import Any

import numpy as np
from rcl_interfaces.srv import GetParameters

from robot_learning.ros.base import BaseNode
from robot_learning.ros.states import StateMessages

RATE_SAMPLES, RATE_TOLERANCE = 50, 0.1


class Preflight:
    """Watches the state's rate, and asks the driver's controller for the order of its joints."""

    def __init__(self, node: BaseNode, states: StateMessages) -> None:
        self._node, self._states = node, states
        self.stamps: deque[float] = deque(maxlen=RATE_SAMPLES)
        self._clients: dict[str, Any] = {}
        self._driver_joints: list[str] = []

    @property
    def rate(self) -> float:
        """The rate of the latest states, by their stamps [Hz]."""
        period = np.median(np.diff(self.stamps)) if len(self.stamps) > 1 else 0
        return float(1 / period) if period > 0 else 0.0

    def ask_driver(self) -> None:
        """Request the `joints` parameter of each node that listens to the commands. It never waits."""
        if not self._node.rig.setup.urdf:  # Only a URDF's inputs have the names that a driver knows.
            return
        for listener in self._node.get_subscriptions_info_by_topic(
            self._node.resolve_topic_name(self._node.command_topic)
        ):
            if listener.node_name.startswith("_"):  # Hidden, or not yet known.
                continue
            service = f"{listener.node_namespace.rstrip('/')}/{listener.node_name}/get_parameters"
            if service not in self._clients:
                self._clients[service] = self._node.create_client(GetParameters, service)
            if self._clients[service].service_is_ready():
                self._clients[service].call_async(GetParameters.Request(names=["joints"])).add_done_callback(self._note)

    def _note(self, answer: Any) -> None:
        for value in answer.result().values:
            self._driver_joints = list(value.string_array_value) or self._driver_joints

    def warning(self) -> str:
        """Return what could not be checked."""
        if self._driver_joints or self._node.options.simulated:
            return ""
        if not self._node.rig.setup.urdf:
            return f"Commands are [{', '.join(self._node.rig.robot.inputs)}]; the driver's order could not be checked."
        return "The driver's `joints` parameter could not be read, so its order was not checked against `robot.joints`."

    def refusal(self) -> str:
        """Return why the robot must not start, with the remedy; or nothing."""
        node, rig = self._node, self._node.rig
        states, commands = node.resolve_topic_name(node.state_topic), node.resolve_topic_name(node.command_topic)
        boxed = len(rig.config.limits.position or ()) >= len(rig.robot.tracked)
        if rig.origin == "real" and rig.setup.reference is None and rig.goal is None and not boxed:
            return "built-in motions know no obstacles; give `task.reference`, or clear ranges in `limits.position`"
        if lack := self._states.lack():
            return f"{states} {lack}"
        if len(self.stamps) < RATE_SAMPLES:
            return f"{states} has given too few states with rising stamps; wait, or have the driver stamp them"
        if abs(self.rate * rig.dt - 1) > RATE_TOLERANCE:
            return f"{states} runs at {self.rate:.0f} Hz; set `robot.rate_hz` to that"
        if node.count_publishers(commands) > 1:
            return f"another node publishes on {commands}; stop it"
        if not node.count_subscribers(commands):
            return f"nothing listens to {commands}; activate the controller, or check `ros.command_topic`"
        if self._driver_joints and self._driver_joints != list(rig.robot.inputs):
            return f"the driver takes commands for [{', '.join(self._driver_joints)}]; make `robot.joints` the same"
        return ""
