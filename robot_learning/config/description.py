"""Read URDF text from a URDF or xacro file, a ROS package, or a topic."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from robot_learning.errors import InputError
from robot_learning.files import read_input

Fetch = Callable[[str], str]
"""From a topic's name to the text that is latched on it."""
PACKAGE = "package://"


def _parse(name: object, data: bytes | str) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise InputError(f"{name}: not well-formed XML: {error}. Fix the file there.") from error
    if root.tag != "robot":
        raise InputError(f"{name}: the top element is <{root.tag}>. Give a URDF, whose top element is <robot>.")
    return root


def _read(path: Path, arguments: Mapping[str, str | bool]) -> ElementTree.Element:
    root = _parse(path, read_input(path, max_megabytes=20))
    if path.suffix.lower() != ".xacro" and not any("xacro" in element.tag for element in root.iter()):
        return root
    import xacro

    mappings = {k: str(v).lower() if isinstance(v, bool) else v for k, v in arguments.items()}
    try:
        return _parse(path, xacro.process_file(str(path), mappings=mappings).toxml())
    except xacro.XacroException as error:
        raise InputError(f"{path}: xacro: {error}. Fix it, or set `robot.xacro_arguments`.") from error


def _in_package(source: str) -> Path:
    package, _, inner = source.removeprefix(PACKAGE).partition("/")
    try:
        from ament_index_python import get_package_share_directory

        return Path(get_package_share_directory(package)) / inner
    except (ImportError, LookupError, OSError, ValueError) as error:
        raise FileNotFoundError(f"there is no package `{package}`. Source the workspace that has it.") from error


def load_description(source: str, folder: Path, arguments: Mapping[str, str | bool], fetch: Fetch | None) -> str:
    """Return the URDF without comments, expanded by xacro if it uses that. A path is relative to `folder`.

    Raises:
        FileNotFoundError: With the remedy, if `source` leads nowhere.
    """
    path = _in_package(source) if source.startswith(PACKAGE) else folder / Path(source).expanduser()
    if path.is_file():
        root = _read(path, arguments)
    elif path.name != "robot_description":
        raise FileNotFoundError(f"there is no file {path}. Paths are relative to the config.")
    elif fetch:
        root = _parse(source, fetch(source))
    else:
        raise FileNotFoundError(f"only the commands and the nodes read {source}. Use a run folder's config.yaml.")
    return ElementTree.tostring(root, encoding="unicode")


def absent_meshes(urdf: str) -> list[str]:
    """Return the meshes that a URDF names in a package, and that are not there."""
    names = {mesh.get("filename", "") for mesh in ElementTree.fromstring(urdf).iter("mesh")}
    absent = []
    for name in sorted(name for name in names if name.startswith(PACKAGE)):
        with suppress(FileNotFoundError):
            if _in_package(name).is_file():
                continue
        absent.append(name)
    return absent
