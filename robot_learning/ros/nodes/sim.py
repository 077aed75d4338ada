"""The simulated robot, behaving like a real driver.

It keeps real time and waits for nobody. As with ros2_control's forward controllers, the last
command stays in force, and one that is not finite is dropped.
"""

import time

import numpy as np
from std_msgs.msg import Float64MultiArray

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.records.seeds import Stream, generator
from robot_learning.ros.base import LINGER, RELIABLE, BaseNode
from robot_learning.ros.table import Options
from robot_learning.runs.writer import check_resume
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task


class SimNode(BaseNode):
    def __init__(self, rig: Rig, options: Options) -> None:
        seed = check_resume(options.run, rig, options.seed)
        self._plant = build_plant(rig.setup, rig.robot, seed, options.gui)
        self._plant.reset(build_task(rig).start, generator(seed, Stream.NOISE))
        super().__init__("sim", rig, options)
        self._command: Array | None = None
        self._epoch, self._ticks = time.time(), 0
        self._states = self.create_publisher(self.states.kind, self.state_topic, 10)
        self._subscription = self.create_subscription(Float64MultiArray, self.command_topic, self._on_command, RELIABLE)
        self.every(rig.dt, self._tick)

    def _on_command(self, message: Float64MultiArray) -> None:
        command = np.array(message.data)
        if command.shape == (self.rig.robot.input_size,) and np.isfinite(command).all():
            self._command = command

    def _tick(self) -> None:
        if self._command is not None:
            self._plant.step(self._command)
        self._ticks += 1
        stamp = self._epoch + self._ticks * self.rig.dt
        self._states.publish(self.states.write(stamp, self._plant.measure()))

    def destroy_node(self) -> None:
        self._plant.close()
        super().destroy_node()

    def wind_down(self) -> None:
        if not self.count_publishers(self._subscription.topic_name) or self.interrupted_for() > 3 * LINGER:
            self.exit_status = 0
