"""The launch description behind `sim.launch.py` and `robot.launch.py`."""

from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration

from launch import LaunchDescription
from robot_learning.errors import InputError
from robot_learning.ros.loading import checked_commands
from robot_learning.ros.table import DEFAULT_NAMESPACE, Options

NEVER = "1e9"
"""[s]. Launch would kill the guard, and drop the arm, ten seconds after Ctrl-C."""


def _whole_number(name: str, text: str, least: int) -> int | None:
    if text and not (text.isdecimal() and int(text) >= least):
        raise InputError(f"`{name}:=` needs a whole number of at least {least}, not {text!r}.")
    return int(text) if text else None


def launch_description(simulated: bool) -> LaunchDescription:
    """Return the arguments, and the action that starts the nodes of `ros.table` with them."""
    arguments = {
        "config": ("arm" if simulated else None, "A YAML file, or a bundled config."),
        "run": (None, "The run folder, new or to resume."),
        "namespace": (DEFAULT_NAMESPACE, "The nodes' namespace."),
        "nodes": ("", "Start only these, comma-separated."),
        "seed": ("", "Draws the references and the simulated robot. Default: the run's, or 0."),
        "episodes": ("", "The run's total. Default: the config's."),
        "teleop": ("true", "Start the node that hears the pad."),
        "use_sim_time": ("false", "Follow /clock, which our own simulator then publishes."),
    }
    if simulated:
        arguments["gui"] = "false", "Show the simulator in a window."

    def start_nodes(context: Any) -> list[ExecuteProcess]:
        given = {name: LaunchConfiguration(name).perform(context) for name in arguments}
        options = Options(
            given["config"],
            Path(given["run"]).expanduser(),
            simulated,
            given["namespace"],
            _whole_number("seed", given["seed"], 0),
            _whole_number("episodes", given["episodes"], 1),
            *(given.get(name, "").lower() in ("true", "1") for name in ("gui", "use_sim_time")),
        )
        commands = checked_commands(options, given["nodes"])
        if given["teleop"].lower() in ("false", "0"):
            commands.pop("teleop", None)
        special: dict[str, dict[str, Any]] = (
            {
                "learner": {
                    "on_exit": lambda event, _: Shutdown(reason="learning has ended") if event.returncode >= 0 else None
                }
            }
            if simulated
            else {"guard": {"sigterm_timeout": NEVER}}
        )
        return [
            ExecuteProcess(
                cmd=command,
                name=name,
                output="screen",
                output_format="{line}",
                additional_env=options.environment(),
                **special.get(name, {}),
            )
            for name, command in commands.items()
        ]

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start_nodes)])
