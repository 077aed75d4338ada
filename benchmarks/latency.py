"""From the driver's publishing a state to its having the command, while the learner trains.

This process is the simulated driver, so both trips through DDS count. It is timed alone.
"""

import argparse
import gc
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import yaml
from graph import Graph
from std_msgs.msg import Float64MultiArray

from robot_learning.config.loading import bundled_configs, load_setup
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Controller
from robot_learning.ros.states import state_messages
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant


def measure(name: str, rate: int, folder: Path) -> str:
    """Return a row of the table."""
    source = bundled_configs()[name]
    config = yaml.safe_load(source.read_text()) | {"ros": {}}
    config["robot"] |= {"rate_hz": rate, "urdf": str(source.parent / config["robot"]["urdf"])}
    (path := folder / "config.yaml").write_text(yaml.safe_dump(config))
    rig = Rig(load_setup(path))
    plant, messages = build_plant(rig.setup, rig.robot, 0), state_messages(rig)
    with closing(Graph(path, folder / "run", 0, 6)) as graph:
        states = graph.node.create_publisher(messages.kind, "sim/joint_states", 10)
        commands = graph.node.create_subscription(Float64MultiArray, "sim/commands", lambda _: None, 1)
        graph.spawn("guard", "perception", "expert", "policy", "learner")
        gc.disable()
        command, ticks, latencies, pending = None, 0, [], []
        began = time.perf_counter()

        def receive(message: Float64MultiArray) -> None:
            nonlocal command
            command = np.array(message.data)
            if pending:
                latencies.append(time.perf_counter() - pending[0])
                pending.clear()

        commands.callback = receive

        def tick() -> None:
            nonlocal ticks
            if command is not None:
                plant.step(command)
            else:
                pending.clear()
            ticks += 1
            message = messages.write(1000 + ticks * rig.dt, plant.measure())
            pending.append(time.perf_counter())
            states.publish(message)

        graph.node.create_timer(rig.dt, tick)
        graph.spin(90, lambda: not ticks % 100 and graph.processes["learner"].poll() is not None)
        achieved = ticks / (time.perf_counter() - began)
        gc.enable()
    episodes, (median, worst) = Run(folder / "run").episodes, 1e3 * np.quantile(latencies, [0.5, 0.99])
    late = np.mean(np.concatenate([e.streams["controller"] != Controller.POLICY for e in episodes[2:]]))
    figures = f"{median:.2f} | {worst:.2f} | {1e3 * max(latencies):.0f} | {achieved:.0f} | {late:.1%}"
    return f"| {name}, {rate} Hz | {figures} | {sum(bool(e.fault) for e in episodes)} of {len(episodes)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["arm:200", "arm:500", "ur5e:200", "ur5e:500"])
    print(
        "| | Median [ms] | 99% [ms] | Worst [ms] | Achieved [Hz] | Policy too late | Episodes stopped |\n"
        + "|---" * 7
        + "|"
    )
    for case in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(case.partition(":")[0], int(case.partition(":")[2]), Path(folder)), flush=True)


if __name__ == "__main__":
    main()
