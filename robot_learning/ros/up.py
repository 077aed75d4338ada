"""Start the nodes as processes, and end them in order, on machines without `ros2 launch`."""

import os
import signal
import subprocess
import sys
import time

from robot_learning.ros.loading import checked_commands
from robot_learning.ros.table import END_SIGNALS, Options

KILL_AFTER = 10.0
"""[s] after the signal to end. The guard of a real robot is never killed."""
ORPHANED_SIMULATION = 20.0
"""How long a simulation goes on after its learner was killed [s], as a real robot would."""


def up(options: Options, subset: str = "") -> int:
    """Run the nodes until the simulation has learned, or until Ctrl-C; return the exit status."""
    commands = checked_commands(options, subset)
    print(f"Starting {', '.join(commands)}. The first use of a robot compiles its model.", file=sys.stderr)
    signals: list[int] = []
    for number in END_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    environment = os.environ | options.environment()
    nodes = {
        name: subprocess.Popen(c, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        for name, c in commands.items()
    }
    statuses: dict[str, int] = {}
    end_at = kill_at = float("inf")
    while len(statuses) < len(nodes):
        time.sleep(0.05)
        now, ending = time.monotonic(), kill_at < float("inf")
        for name, process in nodes.items():
            if name not in statuses and (status := process.poll()) is not None:
                statuses[name] = status
                if status and not (ending or signals):
                    print(f"The {name} node ended with status {status}.", file=sys.stderr)
                if status == 2 or (options.simulated and name == "learner"):
                    end_at = min(end_at, now + ORPHANED_SIMULATION * (status < 0))
        if signals or (now >= end_at and not ending):
            signals.clear()
            kill_at = min(kill_at, now + KILL_AFTER)
            for process in nodes.values():
                process.send_signal(signal.SIGINT)
        for name, process in nodes.items():
            if now > kill_at and (options.simulated or name != "guard"):
                process.kill()
    return 2 if 2 in statuses.values() else int(any(statuses.values()))
