"""How long `--help` takes, and the bundled arm's nodes until all are ready and the robot moves."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from graph import Graph
from sensor_msgs.msg import JointState
from table import Row, keep

COMMAND = [sys.executable, "-m", "robot_learning"]
REPEATS = 5


def until_moving(forked: bool, run: Path) -> float:
    """Return the time [s] until the first episode's first step, by `up` or as separate programs, as launch has them."""
    graph, desired = Graph("arm", run, 0, 1), []
    graph.node.create_subscription(JointState, "desired", lambda message: desired.append(message.velocity), 10)
    begin, words = time.perf_counter(), ["up", "arm", "--sim", "--run", run, "--namespace", graph.options.namespace]
    up = forked and subprocess.Popen([*COMMAND, *words], stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        if not up:
            graph.spawn()
        graph.spin(200, until=lambda: desired and any(desired[-1]))
        return time.perf_counter() - begin
    finally:
        if up:
            os.killpg(up.pid, signal.SIGKILL)
            up.wait()
        graph.close()
        shutil.rmtree(run)


def row(work: str, seconds: list[float], target: float) -> Row:
    return Row(work, f"{np.median(seconds):.2g} s", "", "", f"{target} s", bool(np.median(seconds) <= target))


def main() -> None:
    """Write the table."""
    helps = []
    for _ in range(4 * REPEATS):
        begin = time.perf_counter()
        subprocess.run([*COMMAND, "--help"], stdout=subprocess.DEVNULL, check=True)
        helps.append(time.perf_counter() - begin)
    with tempfile.TemporaryDirectory() as name:
        run = Path(name) / "run"
        os.environ["ROBOT_LEARNING_CACHE"], os.environ["NUMBA_CACHE_DIR"] = f"{name}/first", f"{name}/numba"
        rows = [
            row("`--help`", helps, 0.3),
            row("`up`, the first time after installing", [until_moving(True, run)], 20),
        ]
        os.environ["ROBOT_LEARNING_CACHE"] = f"{name}/second"
        rows.append(row("`up`, the first time with a robot", [until_moving(True, run)], 20))
        for work, forked in (("`up`, cached", True), ("As separate programs, cached", False)):
            rows.append(row(work, [until_moving(forked, run) for _ in range(REPEATS)], 5))
    keep("start", rows, ["ros-rclpy", "torch"])


if __name__ == "__main__":
    main()
