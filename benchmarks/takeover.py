"""From a pad's message to the person's first command, over ROS, with the simulator running. It is timed alone."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from graph import Graph
from sensor_msgs.msg import Joy
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Controller, Step
from robot_learning.records.wire import unflatten
from robot_learning.ros.base import EVERY

PRESSES, TAKEOVER = 50, 9


def measure(name: str, folder: Path) -> str:
    """Return a row of the table."""
    rig, rng, steps = Rig(load_setup(name)), np.random.default_rng(0), list[tuple[float, int]]()
    with closing(Graph(name, folder, 0, 1)) as graph:

        def note(message: Float64MultiArray) -> None:
            steps.append((time.perf_counter(), unflatten(Step, np.array(message.data)).controller))

        graph.node.create_subscription(Float64MultiArray, f"internal/{rig.origin}_{rig.digest}/step", note, EVERY)
        pad = graph.node.create_publisher(Joy, rig.config.teleop.topic, 10)
        graph.spawn("guard", "perception", "expert", "policy", "teleop", "sim")
        for _ in range(100):
            if graph.guard.get("summary") != "running":
                graph.start.call_async(Trigger.Request())
                graph.spin(1.0)
        delays, passed = [], []
        for press in range(PRESSES):
            for held in (0, 1):
                message = Joy(
                    axes=[0, 0.3 * (-1) ** press, 0, 0, 0, 0], buttons=[held * (i == TAKEOVER) for i in range(21)]
                )
                first, pressed = len(steps), time.perf_counter()
                pad.publish(message)
                graph.spin(rng.uniform(0.1, 0.2))
            passed.append([controller for _, controller in steps[first:]].index(Controller.PERSON))
            delays.append(1e3 * (steps[first + passed[-1]][0] - pressed))
        own = graph.guard["latency_ms"]
    return f"| {name}, {1 / rig.dt:g} Hz | {np.median(delays):.1f} | {max(delays):.1f} | {max(passed)} | {own} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=["arm", "car", "helicopter"])
    print("| | Median [ms] | Worst [ms] | Most steps that came between | The guard's step [ms] |\n" + "|---" * 5 + "|")
    for name in parser.parse_args().configs:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(name, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
