"""Read `--set KEY=VALUE,VALUE`, and make the grid of settings."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from robot_learning.errors import InputError

MOST_SETTINGS = 1000
FILES = ("robot.urdf", "task.reference")
UNUSED = ("ros.", "log.")
OF_A_FROZEN_RUN = ("sim.", "task.", "control.tube", "control.abort_error")


def _values(text: str, frozen: bool) -> tuple[str, list[Any]]:
    key, _, listed = text.partition("=")
    key = key.strip().lower()
    try:
        values = json.loads(json.dumps(yaml.safe_load(f"[{listed}]"), default=str))
    except (yaml.YAMLError, TypeError):
        values = []
    if not (values and "." in key and all(key.split("."))):
        raise InputError(f"--set {text}: give SECTION.KEY=VALUE,VALUE, such as sim.delay_steps=1,2,[3,5].")
    if key.startswith(UNUSED):
        raise InputError(f"--set {text}: no simulation reads that key. Leave it out.")
    if frozen and not key.startswith(OF_A_FROZEN_RUN):
        allowed = ", ".join(own + "*" * own.endswith(".") for own in OF_A_FROZEN_RUN)
        raise InputError(f"--set {text}: a run is frozen, so only {allowed} can change. Give its config.yaml instead.")
    if key in FILES:  # A path that is typed is from where the user stands.
        values = [str(path.absolute()) if (path := Path(str(own)).expanduser()).is_file() else own for own in values]
    return key, values


def read_settings(texts: Sequence[str], frozen: bool) -> list[dict[str, Any]]:
    """Return every combination of the keys' values; without keys, one that changes nothing."""
    axes: dict[str, list[Any]] = {}
    for key, values in (_values(text, frozen) for text in texts):
        if key in axes:
            raise InputError(f"--set {key} is given twice. Give its values once, with commas between them.")
        axes[key] = values
    if (count := math.prod(map(len, axes.values()))) > MOST_SETTINGS:
        raise InputError(f"--set makes {count} settings, and the limit is {MOST_SETTINGS}. Split the campaign.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def as_typed(setting: Mapping[str, Any]) -> list[str]:
    """Return the KEY=VALUE words that `read_settings` makes this setting of."""
    listed = (yaml.safe_dump([value], default_flow_style=True, width=math.inf) for value in setting.values())
    return [f"{key}={text.strip()[1:-1]}" for key, text in zip(setting, listed, strict=True)]
