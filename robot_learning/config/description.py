"""Read a URDF or xacro file as URDF text."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from robot_learning.errors import InputError
from robot_learning.files import read_input


def read_description(path: Path, arguments: Mapping[str, str | bool]) -> str:
    """Return the URDF without comments, expanded by xacro if the file uses it."""
    try:
        root = ElementTree.fromstring(read_input(path, max_megabytes=20).lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise InputError(f"{path}: not well-formed XML: {error}. Fix the file there.") from error
    if path.suffix.lower() == ".xacro" or any("xacro" in element.tag for element in root.iter()):
        import xacro

        mappings = {k: str(v).lower() if isinstance(v, bool) else v for k, v in arguments.items()}
        try:
            root = ElementTree.fromstring(xacro.process_file(str(path), mappings=mappings).toxml())
        except xacro.XacroException as error:
            raise InputError(f"{path}: xacro: {error}. Fix it, or set `robot.xacro_arguments`.") from error
    if root.tag != "robot":
        raise InputError(f"{path}: the top element is <{root.tag}>. Give a URDF, whose top element is <robot>.")
    return ElementTree.tostring(root, encoding="unicode")
