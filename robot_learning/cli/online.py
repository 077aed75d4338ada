"""The commands that start ROS nodes or talk to them."""

import json
from argparse import Namespace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from robot_learning.errors import RunError
from robot_learning.ros.table import Options, checked_namespace


def _ros_module(name: str) -> Any:
    if find_spec("rclpy") is None:
        raise RunError(
            'ROS 2 is not installed. Source your ROS install, or run `pip install ".[ros]"` in the checkout.'
        )
    return import_module(f"robot_learning.ros.{name}")


def up(arguments: Namespace) -> int:
    a = arguments
    options = Options(a.config, a.run.expanduser(), a.sim, a.namespace, a.seed, a.episodes, a.gui, a.use_sim_time)
    return int(_ros_module("up").up(options, a.nodes))


def check_live(arguments: Namespace) -> int:
    a = arguments
    options = Options(a.config, Path(), a.sim, checked_namespace(a.namespace), use_sim_time=a.use_sim_time)
    findings = _ros_module("live").check_live(options, a.seconds)
    if a.json:
        print(json.dumps([finding._asdict() for finding in findings], indent=1))
    for level, subject, text in () if a.json else findings:
        print(f"{level.upper() if level == 'failure' else level:8}{subject:10}{text}")
    return int(any(finding.level == "failure" for finding in findings))


def start(arguments: Namespace) -> None:
    """Call the service that has the command's name."""
    success, message = _ros_module("client").call(checked_namespace(arguments.namespace), arguments.command)
    if not success:
        raise RunError(message)
    print(message)


stop = perform = start


def teleop(arguments: Namespace) -> None:
    _ros_module("keyboard").teleop(checked_namespace(arguments.namespace))


def status(arguments: Namespace) -> None:
    nodes = _ros_module("client").status(checked_namespace(arguments.namespace))
    if arguments.json:
        print(json.dumps(nodes, indent=1))
        return
    for name, figures in nodes.items():
        summary = figures.pop("summary")
        print(f"{name:11}{summary}", *(f"{'':13}{key}: {value}" for key, value in figures.items()), sep="\n")
