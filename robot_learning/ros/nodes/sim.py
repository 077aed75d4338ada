"""The simulated robot, behaving like the config's driver, on the same messages.

It keeps real time and waits for nobody. As with ros2_control's forward controllers, the last
command stays in force, and one that is not finite is dropped. A car's speed lapses instead.
"""

import math
import time
from typing import Any

import numpy as np
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool, Float64
from std_srvs.srv import SetBool

from robot_learning.arrays import Array
from robot_learning.control.course import decision_steps
from robot_learning.control.rig import Rig
from robot_learning.records.seeds import Stream, generator
from robot_learning.ros.base import LATCHED, LINGER, RELIABLE, BaseNode
from robot_learning.ros.driver import CommandMessages
from robot_learning.ros.sensors import SensorMessages
from robot_learning.ros.sights import KINDS, image_message, scan_message, sight_topics
from robot_learning.ros.states import stamped
from robot_learning.ros.table import Options
from robot_learning.runs.writer import check_resume
from robot_learning.simulation.plants import build_plant
from robot_learning.simulation.sensors import SimulatedSensors
from robot_learning.simulation.surroundings import RANGES, SWEEP, build_surroundings
from robot_learning.tasks.build import build_task

LAPSES = {"twist": 1.0, "ackermann": 0.2}
"""A speed is in force for this long [s]: the steering controllers' timeout, and that of F1TENTH's multiplexer."""
OVERRIDE, SLOW_PERIOD = 0.2, 0.01
"""How long a message on `sim/override` has priority, and the period of /clock and the speed scaling [s]."""


class SimNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        seed, ros = check_resume(options.run, rig, options.seed), rig.config.ros
        self._plant, self._rng = build_plant(rig.setup, rig.robot, seed, options.gui), generator(seed, Stream.NOISE)
        self._plant.reset((task := build_task(rig)).start, self._rng)
        self._surroundings = build_surroundings(rig.setup, task.scenery, generator(seed, Stream.SENSORS, 1))
        self._messages = CommandMessages(rig)
        super().__init__("sim", rig, options)
        self._command: Array | None = None
        self._ticks, self._stopped, self._commanded_at, self._overridden_at = 0, False, 0.0, -math.inf
        simulated_time = self.get_parameter("use_sim_time").value
        self._epoch = 1.0 if simulated_time else time.time()
        self._clock_out = self.create_publisher(Clock, "/clock", 1) if simulated_time else None
        self._sensors = SimulatedSensors(rig.setup, self._plant, generator(seed, Stream.SENSORS))
        self._writers = [SensorMessages(rig, i) for i in range(len(rig.config.perception.sensors))]
        kinds = [writer.kind for writer in self._writers] or [self.states.kind]
        self._inputs = [self.create_publisher(*pair, 10) for pair in zip(kinds, self.input_topics, strict=True)]
        self._subscription = self.create_subscription(
            self._messages.kind, self.command_topic, self._on_command, RELIABLE
        )
        self._sights = {name: self._optional(KINDS[name], topic, 1) for name, topic in sight_topics(rig).items()}
        self._applied = self._optional(self._messages.kind, ros.applied_topic, 10)
        self._scaling = self._optional(Float64, ros.speed_scaling_topic, 1)
        self._running = self._optional(Bool, ros.running_topic, LATCHED)
        if self._applied:
            self.create_subscription(self._messages.kind, "sim/override", self._on_override, 10)
        self.create_service(SetBool, "sim/protective_stop", self._on_protective_stop)
        self._say_if_running()
        self.every(rig.dt, self._tick)

    def _optional(self, kind: Any, topic: str | None, qos: Any) -> Any:
        return self.create_publisher(kind, self.driver_name(topic), qos) if topic else None

    def _say_if_running(self) -> None:
        if self._running:
            self._running.publish(Bool(data=not self._stopped))

    def _on_protective_stop(self, request: Any, response: Any) -> Any:
        """The brakes hold the robot where it is."""
        self._stopped, robot, state = request.data, self.rig.robot, self._plant.true_state().copy()
        if self._stopped:
            state[robot.pose_size : robot.measured_size] = 0
            self._plant.reset(state, self._rng)
        self._say_if_running()
        response.success = True
        return response

    def _apply(self, message: Any) -> None:
        if (command := self._messages.read(message)) is not None:
            self._command, self._commanded_at = command, self._ticks * self.rig.dt
            if self._applied:
                self._applied.publish(message)

    def _on_command(self, message: Any) -> None:
        if self._ticks * self.rig.dt - self._overridden_at > OVERRIDE:
            self._apply(message)

    def _on_override(self, message: Any) -> None:
        self._overridden_at = self._ticks * self.rig.dt
        self._apply(message)

    def _tick(self) -> None:
        rig = self.rig
        if self._command is not None and not self._stopped:
            lapsed = self._ticks * rig.dt - self._commanded_at > LAPSES.get(rig.config.ros.command_message, math.inf)
            self._plant.step(self._command * np.array([0, 1]) if lapsed else self._command)
        self._ticks += 1
        stamp = self._epoch + self._ticks * rig.dt
        for reading in self._sensors.read(stamp):
            self._inputs[reading.sensor].publish(self._writers[reading.sensor].write(reading))
        for name, publisher in self._sights.items() if not self._ticks % decision_steps(rig) else ():
            assert self._surroundings
            seen = self._surroundings.see(name, self._plant.true_state())
            publisher.publish(
                stamped(scan_message(seen, SWEEP, *RANGES) if name == "scan" else image_message(seen), stamp)
            )
        if not self._writers:
            self._inputs[0].publish(self.states.write(stamp, self._plant.measure(), rig.config.ros.twist_frame))
        if not self._ticks % math.ceil(SLOW_PERIOD / rig.dt):
            if self._clock_out:
                clock = Clock()
                clock.clock.sec, clock.clock.nanosec = divmod(round(stamp * 1e9), 10**9)
                self._clock_out.publish(clock)
            if self._scaling:
                self._scaling.publish(Float64(data=100.0 * (not self._stopped)))

    def destroy_node(self) -> None:
        self._plant.close()
        super().destroy_node()

    def wind_down(self) -> None:
        if not self.count_publishers(self._subscription.topic_name) or self.interrupted_for() > 3 * LINGER:
            self.exit_status = 0
