"""The kinds of robot: their defaults, and the marks of the keys that are theirs."""

import re
from typing import Any

from pydantic import Field
from pydantic.fields import FieldInfo

KIND_DEFAULTS: dict[str, dict[str, Any]] = {
    "arm": {},
    "helicopter": {
        "robot.rate_hz": 50,
        "task.kind": "funnel",
        "task.laps": 1.5,
        "task.duration": 10,
        "control.tube": 0.5,
        "control.abort_error": 2.0,
        "learning.episodes": 3,
        "teleop.speed": 2.0,
        "ros.state_topic": "/odom",
        "ros.command_topic": "/commands",
        "sim.mass": (0.8, 1.2),
        "sim.motor_gain": (0.75, 1.25),
        "sim.lag": (0.03, 0.08),
        "sim.servo_lag": (0.1, 0.16),
        "sim.delay_steps": (1, 1),
        "sim.position_noise": 0.01,
        "sim.velocity_noise": 0.02,
        "sim.unmodelled": (0.5, 1.5),
    },
    "car": {
        "robot.rate_hz": 50,
        "task.kind": "line",
        "control.tube": 0.25,
        "control.abort_error": 0.8,
        "learning.episodes": 5,
        "teleop.speed": 2.0,
        "ros.state_topic": "/odom",
        "ros.command_topic": "/commands",
        "sim.mass": (0.85, 1.3),
        "sim.lag": (0.04, 0.15),
        "sim.servo_lag": (0.08, 0.2),
        "sim.delay_steps": (1, 1),
        "sim.position_noise": 0.005,
        "sim.velocity_noise": 0.02,
    },
    "segway": {
        "control.tube": 0.1,
        "learning.episodes": 4,
        "sim.delay_steps": (1, 1),
        "sim.position_noise": 1e-4,
        "sim.velocity_noise": 1e-3,
    },
    "class": {"robot.rate_hz": 100, "control.tube": 0.1, "learning.episodes": 4, "sim.position_noise": 1e-4},
}
"""The kinds, with the defaults in which each differs from an arm. `class` is a user's own."""
GOAL_DEFAULTS = {"control.tube": 1.5, "control.abort_error": 10.0}
"""With `task.goal`. About a swing, the tube is this wide only in the directions that are easy to correct."""
COMMANDS: dict[str, dict[str, dict[str, Any]]] = {
    "arm": {mode: {"ros.command_topic": f"/forward_{mode}_controller/commands"} for mode in ("velocity", "position")},
    "car": {"velocity": {"ros.command_message": "twist"}},
    "helicopter": {"rates": {}},
}
"""What a kind's driver can take other than `effort`, with the defaults that go with it."""
MESSAGES = {"twist": "velocity", "ackermann": "velocity", "mavros": "rates"}
"""The command that each message other than an array carries."""


def family(kind: str) -> str:
    """Return the key of `KIND_DEFAULTS` for a value of `robot.kind`."""
    return "class" if ":" in kind else kind


def only(*kinds: str) -> Any:
    """Return the mark of a key that is for these kinds alone."""
    return Field(json_schema_extra={"kinds": list(kinds)})


def kinds_of(field: FieldInfo) -> list[str]:
    """Return the kinds that a key is for."""
    extra: Any = field.json_schema_extra
    return list(extra["kinds"] if extra else KIND_DEFAULTS)


def checked_kind(value: str) -> str:
    """Return a value of `robot.kind` as it is stored."""
    name, built_in = value.strip(), [kind for kind in KIND_DEFAULTS if kind != "class"]
    if name.lower() in built_in:
        return name.lower()
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise ValueError(f"choose from {', '.join(built_in)}, or name a class as module:Class")
    return name
