"""The guard's link to the robot's driver: commands out, what the driver says of itself, and handing the robot over."""

from collections.abc import Callable
from typing import Any

import numpy as np
from std_msgs.msg import Bool, Float64
from std_srvs.srv import Trigger

from robot_learning.arrays import Array
from robot_learning.control.formats import CommandFormat
from robot_learning.control.monitor import FULL_SPEED
from robot_learning.control.rig import Rig
from robot_learning.ros.base import LATCHED, LATEST, STATES, BaseNode
from robot_learning.ros.states import doubles, interface

SWITCH = "controller_manager_msgs/srv/SwitchController"


class CommandMessages:
    """Translates commands both ways."""

    def __init__(self, rig: Rig) -> None:
        self._format, self._size = CommandFormat(rig), rig.robot.input_size
        self.kind = interface(self._format.type, f"{rig.setup.path}: `ros.command_message`")

    def write(self, command: Array, clock: Any) -> Any:
        """Stamps are of our own clock: a steering controller drops a command whose stamp is old."""
        if self._format.kind == "array":
            return self.kind(data=doubles(command))
        message = self.kind()
        message.header.stamp = clock.now().to_msg()
        self._format.write(message, command)
        return message

    def read(self, message: Any) -> Array | None:
        """Return the command, unless a driver would drop it."""
        command = self._format.read(message)
        return command if command.shape == (self._size,) and np.isfinite(command).all() else None


class Driver:
    """Listens to the optional topics of the config's `ros` section, and calls `changed` with each new word."""

    def __init__(self, node: BaseNode, changed: Callable[[], None] = lambda: None) -> None:
        self._node, self._changed, ros = node, changed, node.rig.config.ros
        self.messages = CommandMessages(node.rig)
        self.running: bool | None = None
        self.scaling: float | None = None
        if ros.running_topic:  # A UR latches this, and a reader of latched messages hears no others.
            for qos in (LATEST, LATCHED):
                node.create_subscription(Bool, node.driver_name(ros.running_topic), self._noting("running"), qos)
        if ros.speed_scaling_topic:
            node.create_subscription(
                Float64, node.driver_name(ros.speed_scaling_topic), self._noting("scaling"), LATEST
            )
        self.client = None
        if ros.hand_back_service and not node.options.simulated:
            purpose = f"{node.rig.setup.path}: `ros.holding_controller`"
            kind = interface(SWITCH, purpose) if ros.holding_controller else Trigger
            self.client = node.create_client(kind, ros.hand_back_service)

    def _noting(self, name: str) -> Callable[[Any], None]:
        def note(message: Any) -> None:
            setattr(self, name, message.data)
            self._changed()

        return note

    @property
    def listening(self) -> bool:
        """Whether, for all that it has said, the driver acts on commands."""
        return self.running is not False and self.scaling != 0

    @property
    def slowed(self) -> bool:
        return self.scaling is not None and not self.scaling >= FULL_SPEED

    def listen_for_applied(self, callback: Callable[[Array], None]) -> None:
        """Pass on what a multiplexer downstream has let through."""

        def receive(message: Any) -> None:
            if (command := self.messages.read(message)) is not None:
                callback(command)

        if topic := self._node.rig.config.ros.applied_topic:
            self._node.create_subscription(self.messages.kind, self._node.driver_name(topic), receive, STATES)

    @property
    def switches(self) -> bool:
        """Whether we activate our own controller at `start`."""
        return bool(self.client and self._node.rig.config.ros.holding_controller)

    def hand_over(self, to_us: bool, done: Callable[[bool, str], None]) -> None:
        """Ask for the robot, or give it back. `done` gets whether that worked, and the service's words."""
        assert self.client
        if not self.client.service_is_ready():
            done(False, f"nothing serves {self.client.srv_name}")
            return
        request = self.client.srv_type.Request()
        if self.switches:
            # A forward controller's topic is /NAME/commands. After a restart of ours, it may be active already.
            pair = (
                [self._node.command_topic.strip("/").split("/")[-2:][0]],
                [self._node.rig.config.ros.holding_controller],
            )
            request.activate_controllers, request.deactivate_controllers = pair if to_us else pair[::-1]
            request.strictness, request.activate_asap = request.BEST_EFFORT if to_us else request.STRICT, True

        def answered(future: Any) -> None:
            answer = future.result()
            done(answer.ok if self.switches else answer.success, getattr(answer, "message", ""))

        self.client.call_async(request).add_done_callback(answered)
