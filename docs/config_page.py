"""Write docs/config.md from the schema: `python docs/config_page.py`. A test checks that it is current."""

import json
import typing
from collections.abc import Iterator
from pathlib import Path

from robot_learning.config.schema import Config, Section

INTRODUCTION = """\
# The config

One YAML file per robot. Paths are relative to it, and an unknown key is an error that suggests the nearest
one. `robot-learning check FILE` checks it. Only `robot.kind` and `robot.urdf` are needed:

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
−z. A link without `<inertial>` is massless. Meshes are never read.

**A reference** is a UTF-8 CSV file, separated by commas, semicolons, tabs or spaces, in seconds and radians.
Rows up to 0.1 s apart are a trajectory, which gets a run-up and a run-out if it starts or ends in motion. Sparser
rows are waypoints of a cubic spline from rest to rest. One that breaks a limit is refused.

**Size limits:** 32 joints, 1000 links, 1 MB of config, 20 MB of URDF, and 600 s or 200 MB of reference.
"""


def _sections(section: type[Section], prefix: str = "") -> Iterator[str]:
    rows, inner = [], []
    for name, field in section.model_fields.items():
        kinds = [
            kind for kind in (field.annotation, *typing.get_args(field.annotation)) if kind in Section.__subclasses__()
        ]
        if kinds:
            inner += _sections(kinds[0], f"{prefix}{name}.")
        else:
            default = (
                "required" if field.is_required() else "" if field.default is None else f"`{json.dumps(field.default)}`"
            )
            rows.append(f"| `{name}` | {default} | {field.description} |")
    if rows:
        yield "\n".join(
            [f"## `{prefix[:-1]}`\n\n{section.__doc__}\n\n| Key | Default | Meaning |\n|---|---|---|", *rows, ""]
        )
    yield from inner


def page() -> str:
    """Return the page."""
    return "\n".join([INTRODUCTION, *_sections(Config)])


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(page())
