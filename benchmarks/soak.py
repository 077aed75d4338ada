"""Learn over ROS for a long time, while nodes other than the guard are killed or frozen at random.

Each is brought back after a moment, and the robot is started again. It is timed alone.
"""

import argparse
import signal
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from graph import Graph
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from robot_learning.records.messages import Step
from robot_learning.records.wire import unflatten
from robot_learning.ros.base import EVERY
from robot_learning.runs.run import Run

VICTIMS = ("perception", "expert", "policy", "learner")


def megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="arm")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=3000)
    parser.add_argument("--run", type=Path, help="a new folder in which to keep the run")
    arguments = parser.parse_args()
    rng, events, memory = np.random.default_rng(arguments.seed), 0, dict[str, list[tuple[float, float]]]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.run or Path(scratch) / "run"
        with closing(Graph(arguments.config, folder, arguments.seed, 100_000)) as graph:
            graph.spawn()
            graph.spin(300, lambda: graph.guard.get("summary") == "running")
            rig, moves, violations, resting = Run(folder).rig, list[list[int]](), 0, True
            stamps, ages = list[float](), dict.fromkeys(graph.processes, time.monotonic())

            def note(message: Float64MultiArray) -> None:
                """A move is a stretch with a moving target."""
                nonlocal violations, resting
                step = unflatten(Step, np.array(message.data))
                violations += int(rig.robot.limits.violated(step.state))
                if step.driven and np.abs(step.desired[rig.robot.pose_size :]).max() > 0.05:
                    if resting:
                        moves.append([step.number, step.number])
                    moves[-1][1], resting = step.number, False
                elif not step.driven or (moves and step.number - moves[-1][1] > 0.15 / rig.dt):
                    resting = True

            topic = f"internal/{rig.origin}_{rig.digest}/step"
            graph.node.create_subscription(Float64MultiArray, topic, note, EVERY)
            graph.node.create_subscription(
                Float64MultiArray, "sim/commands", lambda _: stamps.append(time.monotonic()), EVERY
            )
            began = time.monotonic()

            def run_for(seconds: float) -> None:
                end = time.monotonic() + seconds
                while time.monotonic() < end:
                    if graph.guard["summary"] != "running":
                        graph.start.call_async(Trigger.Request())
                    graph.spin(1.0)

            while time.monotonic() < began + 60 * arguments.minutes:
                run_for(rng.uniform(10, 30))
                for name, process in graph.processes.items():
                    if time.monotonic() - ages[name] > 10:
                        memory.setdefault(name, []).append((time.monotonic() - began, megabytes(process.pid)))
                chosen = [str(name) for name in rng.choice(VICTIMS, rng.choice([1, 1, 2, 4]), replace=False)]
                kill, events = rng.random() < 0.6, events + 1
                for name in chosen:
                    graph.processes[name].send_signal(signal.SIGKILL if kill else signal.SIGSTOP)
                graph.spin(rng.uniform(0.3, 3))
                for name in chosen:
                    if kill:
                        graph.processes[name].wait()
                        graph.spawn(name)
                        ages[name] = time.monotonic()
                    else:
                        graph.processes[name].send_signal(signal.SIGCONT)
            watched = len(moves) - 1
            run_for(25)
        run = Run(folder)
        episodes = run.episodes
        stored = set(np.concatenate([episode.streams["number"] for episode in episodes]).tolist())
        lost = [rig.dt * sum(k not in stored for k in range(first, last + 1)) for first, last in moves[:watched]]
        whole = [episode for episode in episodes if not episode.fault]
        print(f"| {arguments.minutes:g} minutes, {events} kills and freezes | |\n|---|---|")
        print(f"| Episodes stored; of those, cut short | {len(episodes)}; {len(episodes) - len(whole)} |")
        print("| Cut short by |", ", ".join(sorted({str(e.fault) for e in episodes if e.fault})), "|")
        print(f"| The most motion that is in no episode, of any one move [s] | {max(lost):.2f} |")
        print(f"| Steps outside a limit | {violations} |")
        print(f"| Longest time between commands [ms] | {1e3 * np.diff(stamps).max():.0f} |")
        error = 1e3 * np.median([rig.rms_error(episode) for episode in whole[-10:]])
        print(f"| Error in the last ten whole episodes [{rig.robot.error_unit}] | {error:.3g} |")
        for name, samples in memory.items():
            thirds = [np.median(part) for part in np.array_split([size for _, size in samples], 3)]
            print(f"| {name}: memory in each third [MB] | {', '.join(f'{size:.0f}' for size in thirds)} |")


if __name__ == "__main__":
    main()
