"""What must be true of the ROS graph before the robot moves. `start` and `check --live` make the same checks."""

import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import DurabilityPolicy

from robot_learning.arrays import Array
from robot_learning.control.formats import COMMAND_TYPES, MOTION, SENSOR_TYPES, read_quantity, stamp_of, state_sensor
from robot_learning.control.fusion import LATEST, Fusion
from robot_learning.control.twist_check import TwistCheck
from robot_learning.robots.vehicle import Motion
from robot_learning.ros.base import BaseNode
from robot_learning.ros.driver import Driver
from robot_learning.tasks.build import build_task

RATE_SAMPLES, RATE_TOLERANCE = 50, 0.1
SLOW, OTHER_CLOCK = 0.02, 1.0
"""States older than the first [s] are worth a warning; beyond the second, their stamps are of another clock."""
ECHOES = ("use_servo_cmd_to_calc_angular_velocity", "open_loop")
"""The parameters with which the VESC's odometry, and ros2_control's, is computed from the commands."""
CONTROL_NODES = ("guard", "perception", "expert", "policy")


class Finding(NamedTuple):
    """One check. The text of any but `ok` has the remedy."""

    level: Literal["ok", "note", "warning", "failure"]
    subject: str
    text: str


class Preflight:
    """Watches the robot's topics, and asks its driver's nodes for their parameters. It never waits."""

    def __init__(self, node: BaseNode, driver: Driver, fusion: Fusion | None) -> None:
        self._node, self._driver, self._fusion, self._rig = node, driver, fusion, node.rig
        self._task, self._sensors = build_task(node.rig), node.rig.config.perception.sensors or [state_sensor(node.rig)]
        self._topics = [node.resolve_topic_name(topic) for topic in node.input_topics]
        self._commands = node.resolve_topic_name(node.command_topic)
        self._stamps: deque[float] = deque(maxlen=RATE_SAMPLES)
        self._twists = {i: TwistCheck() for i, sensor in enumerate(self._sensors) if sensor.type == "odometry"}
        self._frames: dict[int, str] = {}
        self._ages: dict[int, deque[float]] = {i: deque(maxlen=RATE_SAMPLES) for i in range(len(self._sensors))}
        self._heard_at, self._state = -np.inf, node.rig.robot.home
        self._clients: dict[str, Any] = {}
        self._parameters: dict[str, Any] = {}

    def note_state(self, stamp: float, state: Array) -> None:
        self._stamps.append(stamp)
        self._heard_at, self._state = time.monotonic(), state

    def note_message(self, sensor: int, message: Any) -> None:
        """Take an input's message as it came. This is for while the robot is not running."""
        if self._sensors[sensor].type != "array":
            self._ages[sensor].append(1e-9 * self._node.get_clock().now().nanoseconds - stamp_of(message))
            self._frames[sensor] = message.header.frame_id
        if sensor in self._twists:
            self._twists[sensor].note(
                stamp_of(message), Motion(*(read_quantity(message, "odometry", q) for q in MOTION))
            )

    @property
    def rate(self) -> float:
        """The rate of the latest states, by their stamps [Hz]."""
        period = np.median(np.diff(self._stamps)) if len(self._stamps) > 1 else 0
        return float(1 / period) if period > 0 else 0.0

    def ask_driver(self) -> None:
        """Request the parameters that the checks read. A node answers nothing if it lacks any that is asked for."""
        node, asked = self._node, list[tuple[Any, str, str]]()
        for end in node.get_subscriptions_info_by_topic(self._commands) if self._rig.setup.urdf else ():
            asked += [(end, name, name) for name in ("joints", "interface_name")]
        for i in self._twists:
            ends = node.get_publishers_info_by_topic(self._topics[i])
            asked += [(end, name, f"{i}{name}") for end in ends for name in ECHOES]
        for end, name, key in asked:
            if end.node_name.startswith("_"):  # Hidden, or not yet known.
                continue
            service = f"{end.node_namespace.rstrip('/')}/{end.node_name}/get_parameters"
            if service not in self._clients:
                self._clients[service] = node.create_client(GetParameters, service)
            if self._clients[service].service_is_ready():
                answer = self._clients[service].call_async(GetParameters.Request(names=[name]))
                answer.add_done_callback(partial(self._note_parameter, key))

    def _note_parameter(self, key: str, answer: Any) -> None:
        for value in answer.result().values:
            if value.type:
                self._parameters[key] = parameter_value_to_python(value)

    def _wrong_type(self, ends: list[Any], kind: str) -> str:
        return ends[0].topic_type if ends and all(end.topic_type != kind for end in ends) else ""

    def _inputs(self) -> Iterator[Finding]:
        node, fusion = self._node, self._fusion
        for i, (sensor, topic) in enumerate(zip(self._sensors, self._topics, strict=True)):
            ends, kind = node.get_publishers_info_by_topic(topic), SENSOR_TYPES[sensor.type]
            silent = fusion and not fusion.health[i].stamp > (self._stamps[-1] if self._stamps else 0) - 1 - LATEST
            if other := self._wrong_type(ends, kind):
                yield Finding("failure", "topics", f"{topic} carries {other}, not {kind}; name another topic")
            elif fusion and silent and fusion.health[i].dropped:
                problem = f"is stamped over {LATEST:g} s from {self._topics[0]}; synchronise their computers' clocks"
                yield Finding("failure", "clocks", f"{topic} {problem}")
            elif (
                lack := ("has given nothing usable; check its entry" if silent else "")
                if fusion
                else node.states.lack()
            ):
                offered = [name for name, kinds in node.get_topic_names_and_types() if kind in kinds and name != topic]
                hint = f" (nothing publishes it; there is {', '.join(offered[:5])})" if offered and not ends else ""
                yield Finding("failure", "topics", f"{topic} {lack}{hint}")
            else:
                qualities = sorted({end.qos_profile.reliability.name.lower().replace("_", " ") for end in ends})
                yield Finding("ok", "topics", f"{topic} is heard ({', '.join(qualities)})")

    def _timing(self) -> Iterator[Finding]:
        topic, dt = self._topics[0], self._rig.dt
        if len(self._stamps) < RATE_SAMPLES:
            problem = "has given too few states with rising stamps; wait, or have the driver stamp them"
            yield Finding("failure", "rate", f"{topic} {problem}")
        elif time.monotonic() - self._heard_at > max(0.1, 3 * dt):
            yield Finding("failure", "rate", f"{topic} has gone silent, or one of its joints has; check the driver")
        elif abs(self.rate * dt - 1) > RATE_TOLERANCE:
            yield Finding("failure", "rate", f"{topic} runs at {self.rate:.0f} Hz; set `robot.rate_hz` to that")
        else:
            gap = 1e3 * np.diff(self._stamps).max()
            yield Finding("ok", "rate", f"{topic} runs at {self.rate:.0f} Hz, with gaps of up to {gap:.1f} ms")

    def _clocks(self) -> Iterator[Finding]:
        node, simulated = self._node, self._node.get_parameter("use_sim_time").value
        ticking, space = node.count_publishers("/clock"), node.get_namespace()
        present = {name for name, own in node.get_node_names_and_namespaces() if own == space} & set(CONTROL_NODES)
        following = {
            end.node_name for end in node.get_subscriptions_info_by_topic("/clock") if end.node_namespace == space
        }
        if present & following and (lacking := ", ".join(sorted(present - following))):
            yield Finding("failure", "clocks", f"{lacking} lacks `use_sim_time`; give it to every node, or to none")
        if simulated and not ticking:
            yield Finding("failure", "clocks", "`use_sim_time` is on, and nothing publishes /clock; turn it off")
        for i, ages in ((i, ages) for i, ages in self._ages.items() if ages):
            age, topic = float(np.median(ages)), self._topics[i]
            if abs(age) > OTHER_CLOCK and ticking and not simulated:
                yield Finding("failure", "clocks", f"{topic} is stamped by /clock; launch with `use_sim_time:=true`")
            elif abs(age) > OTHER_CLOCK or (age < -SLOW and not simulated):
                problem = (
                    f"is stamped {age:.3g} s behind this computer's clock, which hides its delay; synchronise them"
                )
                yield Finding("note", "clocks", f"{topic} {problem}")
            elif age > (LATEST / 2 if i else SLOW) and not node.options.simulated:
                remedy = "run the nodes on the driver's computer, or synchronise the clocks"
                yield Finding("warning", "delay", f"{topic} arrives {1e3 * age:.0f} ms after its stamps; {remedy}")
            else:
                yield Finding("ok", "delay", f"{topic} arrives {1e3 * age:.1f} ms after its stamps")

    def _frames_of_inputs(self) -> Iterator[Finding]:
        placed = {i: frame for i, frame in self._frames.items() if self._sensors[i].type in ("odometry", "pose")}
        frames = {frame for i, frame in placed.items() if "position" in self._sensors[i].used}
        if len(frames) > 1:
            problem = f"positions come in the frames {' and '.join(sorted(frames))}; use those of one, by `fields`"
            yield Finding("failure", "frames", problem)
        elif "map" in frames:
            yield Finding(
                "note", "frames", "poses are in `map`, which may jump; a jump beyond the tube stops the robot"
            )
        for i, check in self._twists.items():
            sensor, topic = self._sensors[i], self._topics[i]
            if any(self._parameters.get(f"{i}{name}") for name in ECHOES) and set(sensor.used) - {"speed"}:
                remedy = "take only its `speed` in `perception.sensors`, beside a localiser"
                yield Finding("failure", "frames", f"{topic} is computed from the commands, not measured; {remedy}")
            if not set(sensor.used) & {"velocity", "speed"} or i not in placed:
                continue
            if check.frame is None:
                remedy = "push the vehicle about, facing several ways, while this runs"
                yield Finding("note", "frames", f"the frame of the twist in {topic} is not checked; {remedy}")
            elif check.frame != sensor.twist_frame:
                key = "its `twist_frame`" if self._fusion else "`ros.twist_frame`"
                yield Finding("failure", "frames", f"the twist in {topic} is in the {check.frame} frame; set {key} so")
            else:
                yield Finding("ok", "frames", f"the twist in {topic} is in the {check.frame} frame")

    def _output(self) -> Iterator[Finding]:
        node, topic, config = self._node, self._commands, self._rig.config
        listeners, sources = node.get_subscriptions_info_by_topic(topic), node.get_publishers_info_by_topic(topic)
        names = [f"{end.node_namespace.rstrip('/')}/{end.node_name}" for end in sources]
        if (ours := f"{node.get_namespace().rstrip('/')}/guard") in names:
            names.remove(ours)
        if names:
            yield Finding("failure", "commands", f"another node publishes on {topic}; stop {', '.join(names)}")
        if not listeners:
            problem = f"nothing listens to {topic}; load the controller, or check `ros.command_topic`"
            yield Finding("failure", "commands", problem)
        elif other := self._wrong_type(listeners, COMMAND_TYPES[config.ros.command_message]):
            yield Finding("failure", "commands", f"{topic} takes {other}; check `ros.command_message` and the topic")
        elif all(end.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for end in listeners):
            yield Finding("failure", "QoS", f"{topic} is read as latched, and commands never are; make it volatile")
        elif not names:
            yield Finding("ok", "commands", f"{topic} has a listener, and no other publisher")
        if not node.options.simulated:
            yield from self._meaning()

    def _meaning(self) -> Iterator[Finding]:
        rig, inputs, joints = self._rig, list(self._rig.robot.inputs), self._parameters.get("joints")
        if not rig.setup.urdf:
            if rig.config.ros.command_message == "array":
                yield Finding("warning", "order", f"commands are [{', '.join(inputs)}]; check that the driver's are")
            return
        named = [mode for mode in ("effort", "velocity", "position") if f"{mode}_controller" in self._commands]
        mode = self._parameters.get("interface_name") or next(iter(named), rig.config.robot.command)
        if mode != rig.config.robot.command:
            yield Finding("failure", "commands", f"{self._commands} takes `{mode}`; make `robot.command` the same")
        if not joints:
            problem = "the driver's `joints` parameter cannot be read; check its order against `robot.joints`"
            yield Finding("warning", "joints", problem)
        elif list(joints) != inputs:
            problem = f"the driver takes commands for [{', '.join(joints)}]; make `robot.joints` the same"
            yield Finding("failure", "joints", problem)
        else:
            yield Finding("ok", "joints", "the driver takes commands in the order of `robot.joints`")

    def _vendor(self) -> Iterator[Finding]:
        ros, driver = self._rig.config.ros, self._driver
        for key, value in (("running_topic", driver.running), ("speed_scaling_topic", driver.scaling)):
            if getattr(ros, key) and value is None:
                yield Finding("failure", "driver", f"{getattr(ros, key)} is silent; check or remove `ros.{key}`")
        if not driver.listening:
            yield Finding("failure", "driver", "the driver ignores commands; clear its stop, and run its program")
        elif driver.slowed:
            yield Finding("failure", "driver", f"the speed is scaled to {driver.scaling:.0f}%; set it to 100")
        if ros.applied_topic and not self._node.count_publishers(self._node.driver_name(ros.applied_topic)):
            yield Finding("failure", "driver", f"nothing publishes {ros.applied_topic}; check `ros.applied_topic`")
        if driver.client and not driver.client.service_is_ready():
            yield Finding("failure", "driver", f"nothing serves {ros.hand_back_service}; check `ros.hand_back_service`")

    def _room(self) -> Iterator[Finding]:
        rig, limits = self._rig, self._rig.config.limits
        boxed = len(limits.position or ()) >= len(rig.robot.tracked) or len(limits.workspace) == 3
        if rig.origin == "real" and rig.setup.reference is None and rig.goal is None and not boxed:
            keys = "`limits.position`" + " or `limits.workspace`" * bool(rig.robot.clearance)
            remedy = "give `task.reference`" + f", or clear ranges in {keys}" * (rig.config.robot.kind != "car")
            yield Finding("failure", "room", f"built-in motions know no obstacles; {remedy}")
        elif self._stamps and (refusal := self._task.refusal(self._state)):
            yield Finding("warning", "room", f"no episode can begin: {refusal}")

    def findings(self) -> list[Finding]:
        """Return every check's result, the most basic first."""
        checks = (
            self._room,
            self._inputs,
            self._timing,
            self._clocks,
            self._frames_of_inputs,
            self._output,
            self._vendor,
        )
        return [finding for check in checks for finding in check()]
