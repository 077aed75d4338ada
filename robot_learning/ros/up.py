"""Start the nodes as processes, and end them in order, on machines without `ros2 launch`.

Imports are most of a node's start, so this process makes them once and forks. It must never start a thread or DDS.
"""

import gc
import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from robot_learning.ros.process import catch_end_signals, run_node
from robot_learning.ros.table import PROGRAM, Options

FORK = multiprocessing.get_context("fork")
KILL_AFTER = 10.0
"""[s] after the signal to end. The guard of a real robot is never killed."""
ORPHANED_SIMULATION = 20.0
"""How long a simulation goes on after its learner was killed [s], as a real robot would."""


def _become(words: list[str], signals: list[int]) -> None:
    os.environ["SPT_NOENV"] = "1"  # Or the title would overwrite the environment.
    import_module("setproctitle").setproctitle(f"{PROGRAM[-1]} {words[0]}")
    os.dup2(2, 1)
    sys.exit(run_node(words, signals))


def _send(process: multiprocessing.process.BaseProcess, number: int) -> None:
    if process.pid and process.is_alive():
        os.kill(process.pid, number)


def up(options: Options, subset: str = "") -> int:
    """Run the nodes until the simulation has learned, or until Ctrl-C; return the exit status."""
    os.environ.update(options.environment())  # Before NumPy reads it.
    from robot_learning.ros.loading import checked_commands

    gc.freeze()
    with ProcessPoolExecutor(1, FORK) as apart:  # The checks may read a topic, or run a user's code.
        commands = apart.submit(checked_commands, options, subset).result()
    print(f"Starting {', '.join(commands)}. The first use of a robot compiles its model.", file=sys.stderr)
    signals = catch_end_signals()
    nodes = {name: FORK.Process(target=_become, args=(c[len(PROGRAM) :], signals)) for name, c in commands.items()}
    for process in nodes.values():
        process.start()
    statuses: dict[str, int] = {}
    end_at = kill_at = float("inf")
    while len(statuses) < len(nodes):
        time.sleep(0.05)
        now, ending = time.monotonic(), kill_at < float("inf")
        for name, process in nodes.items():
            if name not in statuses and (status := process.exitcode) is not None:
                statuses[name] = status
                if status and not (ending or signals):
                    print(f"The {name} node ended with status {status}.", file=sys.stderr)
                if status == 2 or (options.simulated and name == "learner"):
                    end_at = min(end_at, now + ORPHANED_SIMULATION * (status < 0))
        if signals or (now >= end_at and not ending):
            signals.clear()
            kill_at = min(kill_at, now + KILL_AFTER)
            for process in nodes.values():
                _send(process, signal.SIGINT)
        for name, process in nodes.items():
            if now > kill_at and (options.simulated or name != "guard"):
                _send(process, signal.SIGKILL)
    return 2 if 2 in statuses.values() else int(any(statuses.values()))
