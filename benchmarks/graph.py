"""What the benchmarks over ROS share: a namespace of processes, watched from outside."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from std_srvs.srv import Trigger

from robot_learning.ros.spinner import Spinner
from robot_learning.ros.table import Options, dds_environment


class Graph:
    """The nodes of one simulated robot, each of which can be started on its own."""

    def __init__(self, config: Path | str, run: Path, seed: int, episodes: int) -> None:
        os.environ.update(dds_environment())
        self.options = Options(str(config), run, True, f"/bench_{os.getpid()}", seed, episodes)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.guard: dict[str, str] = {}
        self._context = rclpy.Context()
        rclpy.init(context=self._context)
        self.node = rclpy.create_node("watcher", namespace=self.options.namespace, context=self._context)
        self.node.serves_action, self.node.caught_up = False, {}
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._note, 50)
        self.start = self.node.create_client(Trigger, "start")
        self._spinner = Spinner(self.node)

    def _note(self, message: Any) -> None:
        if (status := message.status[0]).name == f"{self.options.namespace}/guard":
            self.guard = {"summary": status.message} | {pair.key: pair.value for pair in status.values}

    def spawn(self, *names: str) -> None:
        for name, words in self.options.commands(",".join(names)).items():
            environment = os.environ | self.options.environment()
            self.processes[name] = subprocess.Popen(words, env=environment, stderr=subprocess.DEVNULL)

    def spin(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        end = time.monotonic() + seconds
        self._spinner.refresh()
        while time.monotonic() < end and not until():
            self._spinner.spin_once()

    def close(self) -> None:
        for process in self.processes.values():
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGKILL)
            process.wait()
        rclpy.shutdown(context=self._context)
