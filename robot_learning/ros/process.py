"""The life of one node's process."""

import argparse
import gc
import logging
import logging.handlers
import os
import queue
import signal
import sys
from importlib import import_module
from pathlib import Path

from robot_learning.errors import exit_status
from robot_learning.ros.table import DEFAULT_NAMESPACE, END_SIGNALS, NODES, Options


def catch_end_signals() -> list[int]:
    """Return a list that gets each request to end from now on."""
    signals: list[int] = []
    for number in END_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    return signals


def _spin(name: str, options: Options, ros_arguments: list[str], signals: list[int]) -> int:
    parent = os.getppid()
    if name == "learner":  # Before it imports torch, which takes seconds while the robot may be moving.
        os.nice(10)
    os.environ.update(options.environment())

    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from robot_learning.ros.loading import load_rig
    from robot_learning.ros.spinner import Spinner

    # rclpy's own handlers would shut the context down before the guard could brake.
    rclpy.init(args=ros_arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = getattr(import_module(f"robot_learning.ros.nodes.{name}"), NODES[name])(load_rig(options), options)
        spinner = Spinner(node)
        gc.collect()
        gc.freeze()  # A full collection of all that was imported would take several control periods.
        while node.exit_status is None:
            if signals or (os.getppid() != parent and node.interrupted_at is None):
                signals.clear()
                node.interrupt()
                spinner.refresh()
            try:
                spinner.spin_once()
            except Exception as error:
                node.survive(error)
        node.destroy_node()
        return int(node.exit_status)
    finally:
        # Python drops its handlers as it exits, and a repeated Ctrl-C would then kill a node that has ended well.
        for number in END_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        rclpy.try_shutdown()


def run_node(words: list[str], signals: list[int]) -> int:
    """Parse the options, and spin the node until it ends itself."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NODES)
    parser.add_argument("--config", required=True)
    parser.add_argument("--run", type=Path, required=True)
    parser.add_argument("--namespace", default=DEFAULT_NAMESPACE)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--episodes", type=int)
    parser.add_argument("--simulated", action="store_true")
    parser.add_argument("--gui", action="store_true")
    known, ros_arguments = parser.parse_known_args(words)
    name = vars(known).pop("name")

    # Another thread writes the log, so a full pipe never holds up a command.
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.basicConfig(format=f"[{name}] %(message)s", handlers=[logging.handlers.QueueHandler(records)])
    logging.getLogger(name).setLevel(logging.INFO)
    writer = logging.handlers.QueueListener(records, logging.StreamHandler())
    writer.start()
    try:
        return exit_status(lambda: _spin(name, Options(**vars(known)), [sys.argv[0], *ros_arguments], signals))
    finally:
        writer.stop()
