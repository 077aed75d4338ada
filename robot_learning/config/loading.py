"""Read a config and the files that it names."""

import difflib
import hashlib
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from robot_learning.config.description import Fetch, load_description
from robot_learning.config.fields import Section
from robot_learning.config.kinds import COMMANDS, GOAL_DEFAULTS, KIND_DEFAULTS, MESSAGES, family, kinds_of
from robot_learning.config.operating import SKILLS
from robot_learning.config.schema import Config
from robot_learning.errors import InputError
from robot_learning.files import read_input


def bundled_configs() -> dict[str, Path]:
    """Return the configs that ship with the package, from the checkout or the install prefix."""
    package = Path(__file__).resolve().parents[1]
    roots = [package.parent, *(prefix / "share" / "robot_learning" for prefix in package.parents)]
    root = next(root for root in roots if (root / "package.xml").exists())
    return {path.stem: path for path in sorted((root / "config").glob("*.yaml"))}


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence with the choice nearest to `word`, or with all of them."""
    by_lower = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean `{by_lower[nearest[0]]}`?"
    return f"Choose from: {', '.join(by_lower.values())}."


@dataclass(frozen=True)
class Setup:
    """A valid config with the contents of the files that it names."""

    path: Path
    config: Config
    urdf: str
    """Empty for a kind that has none."""
    reference: bytes | None

    @property
    def dt(self) -> float:
        """The control period [s]."""
        return 1 / self.config.robot.rate_hz

    @property
    def reference_name(self) -> str:
        """The reference's path, for messages."""
        return str(self.path.parent / str(self.config.task.reference))

    @property
    def digest(self) -> str:
        """A hash of what gives a version's weights their meaning: the robot and its limits."""
        keys = self.config.model_dump_json(
            include={"robot": True, "limits": True},
            exclude={"robot": {"urdf", "xacro_arguments"}},
            exclude_defaults=True,
        )
        return hashlib.sha256((keys + self.urdf).encode()).hexdigest()[:16]

    def error(self, key: str, problem: str) -> InputError:
        """Return the error for a bad value of `key`."""
        return InputError(f"{self.path}: `{key}`: {problem}")

    def per_joint(self, key: str, joints: Sequence[str]) -> list[Any]:
        """Return the value of a key such as `limits.effort` for each joint; None where it is silent."""
        section, name = key.split(".")
        value = getattr(getattr(self.config, section), name)
        if isinstance(value, dict):
            for joint in value:
                if joint not in joints:
                    raise self.error(key, f"`{joint}` is not one of its joints. {suggest(joint, joints)}")
            return [value.get(joint) for joint in joints]
        if not isinstance(value, list):
            return [value] * len(joints)
        if len(value) != len(joints):
            raise self.error(key, f"has {len(value)} entries. Give one for each of: {', '.join(joints)}.")
        return value


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _explain(problems: Sequence[Mapping[str, Any]]) -> str:
    """Put the most telling of pydantic's problems into words."""
    # A misspelt key also makes one go missing; of a union's branches the deepest is the one meant.
    problem = max(
        problems, key=lambda p: (p["type"] == "extra_forbidden", not p["type"].endswith("_type"), len(p["loc"]))
    )
    section: type[Section] = Config
    path: list[str] = []
    for part in problem["loc"]:
        if isinstance(part, int) and section is not Config and path[-1] not in section.model_fields:
            continue  # An entry of a list of sections.
        if part not in section.model_fields:
            break
        path.append(part)
        kind = section.model_fields[part].annotation
        inner = [k for k in (kind, *typing.get_args(kind)) if k in Section.__subclasses__()]
        if not inner:
            break
        section = inner[0]
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        word = problem["loc"][-1]
        return f"unknown key `{'.'.join([*path, word])}`. {suggest(word, section.model_fields)}"
    field = section.model_fields.get(path[-1]) if path else None
    meaning = f" {field.description}" if field and field.description else ""
    if problem["type"] == "missing" and problem["loc"][-1] in path:
        return f"`{key}` is missing; add it.{meaning}"
    if problem["type"] == "model_type":
        return f"{f'`{key}`' if key else 'the file'} must hold keys, such as `{next(iter(section.model_fields))}:`."
    got = "" if isinstance(problem["input"], dict | list) else f" (got {problem['input']!r:.60})"
    return f"`{key or 'top level'}`: {problem['msg'].removeprefix('Value error, ')}{got}.{meaning}"


def _for_its_kind(path: Path, config: Config) -> Config:
    """Return the config with its kind's defaults, if it has only keys of that kind."""
    kind, data = family(config.robot.kind), config.model_dump(exclude_unset=True)
    for name, keys in data.items():
        for key in keys:
            if kind not in (kinds := kinds_of(type(getattr(config, name)).model_fields[key])):
                raise InputError(f"{path}: `{name}.{key}` is only for the kind {' or '.join(kinds)}. Remove it.")
    if kind == "arm" and not config.robot.urdf:
        raise InputError(f"{path}: `robot.urdf` is missing; add it. A URDF or xacro file.")
    command, commands = config.robot.command, {"effort": {}, **COMMANDS.get(kind, {})}
    if command not in commands:
        raise InputError(f"{path}: `robot.command`: for the kind {kind}, choose from {', '.join(commands)}.")
    if (carried := MESSAGES.get(config.ros.command_message, command)) != command:
        raise InputError(f"{path}: `ros.command_message`: that message goes with `robot.command: {carried}`.")
    if config.ros.holding_controller and not config.ros.hand_back_service:
        data["ros"]["hand_back_service"] = "/controller_manager/switch_controller"
    for key, value in (
        (KIND_DEFAULTS[kind] if config.task.goal is None else GOAL_DEFAULTS) | commands[command]
    ).items():
        section, name = key.split(".")
        data.setdefault(section, {}).setdefault(name, value)
    if (teaching := config.teaching).method in SKILLS:
        data["teaching"] |= {"sees": teaching.sights, "rounds": teaching.lessons - teaching.demonstrations}
    return Config.model_validate(data)


def _with_key(data: Any, key: str, value: Any) -> dict[str, Any]:
    """Return YAML data with a dotted key set. The file may spell that key in any case."""
    (name, _, inner), data = key.partition("."), data if isinstance(data, dict) else {}
    name = next((own for own in data if str(own).strip().lower() == name), name)
    return {**data, name: _with_key(data.get(name), inner, value) if inner else value}


def load_setup(source: str | Path, fetch: Fetch | None = None, changes: Mapping[str, Any] | None = None) -> Setup:
    """Read a YAML file, or the bundled config of that name. `fetch` reads a URDF from a topic.

    `changes` are values by keys such as `sim.payload`, which are taken as if the file had them.

    Raises:
        InputError: With the file, the key and the remedy.
    """
    path = Path(source).expanduser()
    if not path.is_file():
        bundled = bundled_configs()
        if str(source).lower() not in bundled:
            raise InputError(f"{source}: no such file. Give a YAML file or a bundled config: {', '.join(bundled)}.")
        path = bundled[str(source).lower()]
    try:
        data = yaml.load(read_input(path, max_megabytes=1), _Loader)
        for key, value in (changes or {}).items():
            data = _with_key(data, key, value)
        config = _for_its_kind(path, Config.model_validate(data))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}. Fix the YAML there; indent with spaces.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not YAML text. Save it as UTF-8.") from error
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error.errors())}") from error

    robot, reference = config.robot, config.task.reference and path.parent / config.task.reference.expanduser()
    if reference and not reference.is_file():
        raise InputError(f"{path}: `task.reference`: there is no file {reference}. Paths are relative to the config.")
    try:
        urdf = load_description(robot.urdf, path.parent, robot.xacro_arguments, fetch) if robot.urdf else ""
    except FileNotFoundError as error:
        raise InputError(f"{path}: `robot.urdf`: {error}") from error
    return Setup(path, config, urdf, read_input(reference, max_megabytes=200) if reference else None)
