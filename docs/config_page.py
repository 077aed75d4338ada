"""Write docs/config.md from the schema: `python docs/config_page.py`. A test checks that it is current."""

import json
import typing
from collections.abc import Iterator
from pathlib import Path

from robot_learning.config.fields import Section
from robot_learning.config.kinds import COMMANDS, GOAL_DEFAULTS, KIND_DEFAULTS, kinds_of
from robot_learning.config.schema import Config

INTRODUCTION = """\
# The config

One YAML file per robot. Paths are relative to it, and an unknown key is an error that suggests the nearest
one. `robot-learning check FILE` checks it. Only `robot.kind` is needed, and for an arm `robot.urdf`:

```yaml
robot:
  kind: arm
  urdf: ur5.urdf
limits:
  velocity: 1.5                      # one value for all joints,
  effort: {wrist_3_joint: 10}        # or values by name, or a list in the order of `robot.joints`
task:
  reference: move.csv
```

**The URDF** is a fixed-base tree of revolute, continuous, prismatic, fixed and mimic joints, with gravity along
−z. A link without `<inertial>` is massless. Meshes are never read. A URDF from a topic is read by
the commands and the nodes, and not by `load_model`.

**A reference** is a UTF-8 CSV file, separated by commas, semicolons, tabs or spaces, in seconds and radians.
Rows up to 0.1 s apart are a trajectory, which gets a run-up and a run-out if it starts or ends in motion. Sparser
rows are waypoints of a cubic spline from rest to rest. One that breaks a limit is refused.

[Robots](robots.md) has the other kinds' tasks and files. Below, `class` is a robot of your own, and a key with no
kinds is for all. A key of another kind is an error.

**Size limits:** 32 joints, 1000 links, 1 MB of config, 20 MB of URDF, 600 s or 200 MB of reference, 5 km of track.
"""


DEFAULTS = KIND_DEFAULTS | {"with a goal": GOAL_DEFAULTS}
DEFAULTS |= {f"{kind} with {mode}": keys for kind, modes in COMMANDS.items() for mode, keys in modes.items()}


def _code(value: object) -> str:
    return f"`{json.dumps(value)}`"


def _sections(section: type[Section], prefix: str = "") -> Iterator[str]:
    rows, inner = [], []
    for name, field in section.model_fields.items():
        kinds = [
            kind for kind in (field.annotation, *typing.get_args(field.annotation)) if kind in Section.__subclasses__()
        ]
        if kinds:
            inner += _sections(kinds[0], f"{prefix}{name}.")
        if field.description:
            key, only = prefix + name, kinds_of(field)
            usual = "required" if field.is_required() else "" if field.default is None else _code(field.default)
            own = {kind: _code(keys[key]) for kind, keys in DEFAULTS.items() if key in keys}
            defaults = [usual] * bool(usual and set(only) - set(own)) + [" ".join(pair) for pair in own.items()]
            named = ", ".join(only) if only != [*KIND_DEFAULTS] else ""
            rows.append(f"| `{name}` | {named} | {'; '.join(defaults)} | {field.description} |")
    if rows:
        header = "| Key | Kinds | Default | Meaning |\n|---|---|---|---|"
        yield "\n".join([f"## `{prefix[:-1]}`\n\n{section.__doc__}\n\n{header}", *rows, ""])
    yield from inner


def page() -> str:
    """Return the page."""
    return "\n".join([INTRODUCTION, *_sections(Config)])


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(page())
