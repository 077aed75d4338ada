"""A namespace of real ROS processes, confined to this machine, and a driver for them."""

import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.ros.states import state_messages
from robot_learning.ros.table import NODES, dds_environment
from robot_learning.simulation.plants import build_plant

os.environ.update(dds_environment())
COMMAND = [sys.executable, "-m", "robot_learning"]
EVERY = ",".join(NODES)
namespaces = (f"/test_{os.getpid()}_{i}" for i in itertools.count())


class Graph:
    """A namespace, the processes started in it, and a node that watches them."""

    def __init__(self):
        self.said, self.arrivals = {}, []
        self.namespace, self.context, self.processes = next(namespaces), rclpy.Context(), []
        rclpy.init(context=self.context)
        self.node = rclpy.create_node("controller", namespace=self.namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.states, self.commands, self.guard = [], [], {}
        self.node.create_subscription(JointState, "sim/joint_states", lambda m: self.states.append(m.position), 100)
        self.node.create_subscription(Float64MultiArray, "sim/commands", self.note_command, 100)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self.note, 100)
        self.clients = {name: self.node.create_client(Trigger, name) for name in ("start", "stop")}

    def note_command(self, message, information):
        self.commands.append(message)
        self.arrivals.append(1e-9 * information["source_timestamp"])

    def note(self, message):
        self.said[message.status[0].name.removeprefix(f"{self.namespace}/")] = message.status[0].message
        if message.status[0].name == f"{self.namespace}/guard":
            self.guard = {"summary": message.status[0].message} | {v.key: v.value for v in message.status[0].values}

    def spawn(self, words):
        self.processes.append(subprocess.Popen(list(map(str, words)), start_new_session=True))
        return self.processes[-1]

    def up(self, config, run, *flags):
        return self.spawn([*COMMAND, "up", config, "--run", run, "--namespace", self.namespace, *flags])

    def nodes(self, config, run, subset=EVERY, *flags):
        """Start these nodes of a simulation, and return the process id of each."""
        up, found = self.up(config, run, "--sim", "--nodes", subset, *flags), {}

        def all_found():
            for path in Path("/proc").glob("[0-9]*/cmdline"):
                with suppress(OSError):
                    if os.getpgid(pid := int(path.parent.name)) == up.pid:
                        found[path.read_text().strip("\0 ").removeprefix("robot_learning.ros ")] = pid
            return set(subset.split(",")) <= set(found)

        self.until(all_found)
        return found

    def cli(self, *words):
        command = [*COMMAND, *map(str, words), "--namespace", self.namespace]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            self.until(lambda: process.poll() is not None)
            return process.returncode, process.stdout.read()

    def wait(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"Timed out; the guard says {self.guard}; the nodes, {self.said}"
            self.executor.spin_once(timeout_sec=0.02)

    def call(self, name):
        self.until(self.clients[name].service_is_ready)
        answer = self.clients[name].call_async(Trigger.Request())
        self.until(answer.done, 10)
        return answer.result()

    def next_states(self, count):
        first = len(self.states)
        self.until(lambda: len(self.states) >= first + count)
        return np.array(self.states[first:])

    def until_moving(self):
        self.until(
            lambda: self.guard.get("summary") == "running" and np.ptp(self.states[-10:] or [0], axis=0).max() > 0.02
        )

    def assert_held(self):
        self.next_states(200)
        sent = len(self.commands)
        assert np.ptp(self.next_states(200), axis=0).max() < 0.02
        assert len(self.commands) > sent + 100

    def close(self):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        rclpy.shutdown(context=self.context)


class Driver:
    """A simulated plant that plays a vendor's driver, on the config's own topics."""

    def __init__(self, graph, config, seed=0, joints=None):
        self.graph, self.rig, self.ticks = graph, Rig(load_setup(config)), 0
        self.plant, node = build_plant(self.rig.setup, self.rig.robot, seed), graph.node
        self.states = node.create_publisher(JointState, "joint_states", qos_profile_sensor_data)
        node.declare_parameter("joints", joints or list(self.rig.robot.inputs))
        node.create_subscription(Float64MultiArray, "commands", graph.note_command, 10)
        self.messages, self.active, self.epoch = state_messages(self.rig), True, time.time()
        self.timer = node.create_timer(self.rig.dt, self.tick)

    def tick(self):
        if self.graph.commands and self.active:
            self.plant.step(np.array(self.graph.commands[-1].data))
        self.ticks += 1
        self.graph.states.append(self.plant.true_state()[: self.rig.robot.pose_size])
        self.states.publish(self.messages.write(self.epoch + self.ticks * self.rig.dt, self.plant.measure()))
