"""A CSV log, read a block of lines at a time."""

import itertools
from pathlib import Path

import numpy as np

from robot_learning.config.table import HEADER_LINES, find_header, read_rows
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.robots.jointed import Jointed
from robot_learning.workflows.logs.log import Log, differenced

LINES, MOST_GIGABYTES = 20_000, 10


def read_csv(rig: Rig, path: Path, commanded: bool = True) -> Log:
    """Return the columns that the config's `log` section names. Unless it is `commanded`, the commands are zeros."""
    setup, robot, section = rig.setup, rig.robot, rig.config.log
    if section is None:
        raise setup.error("log", "is missing. For a CSV file it names the columns of `time`, `position` and `command`.")
    n, derivable = len(robot.coordinates), isinstance(robot, Jointed) and not section.velocity
    sizes = {"position": robot.pose_size, "velocity": n * (not derivable), "command": robot.input_size}
    for key, size in list(sizes.items())[: 2 + commanded]:
        if len(getattr(section, key)) != size:
            raise setup.error(f"log.{key}", f"names {len(getattr(section, key))} columns, and this robot has {size}.")
    if path.stat().st_size > MOST_GIGABYTES * 2**30:
        raise InputError(f"{path}: larger than the limit of {MOST_GIGABYTES} GB. Split it.")
    columns, blocks = [section.time, *section.position, *section.velocity, *section.command * commanded], []
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [line.rstrip("\n") for line in itertools.islice(file, max(LINES, HEADER_LINES))]
            header = find_header(str(path), lines, columns)
            first, lines = header.line + 2, lines[header.line + 1 :]
            while lines:
                blocks.append(read_rows(str(path), header, lines, first)[0])
                first, lines = first + len(lines), [line.rstrip("\n") for line in itertools.islice(file, LINES)]
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as CSV in UTF-8, or give a rosbag2 folder.") from error
    values = np.concatenate([np.zeros((0, len(columns))), *blocks])
    values = values if commanded else np.pad(values, ((0, 0), (0, robot.input_size)))
    stamps, states, commands = values[:, 0], values[:, 1 : -robot.input_size], values[:, -robot.input_size :]
    if derivable:
        states = np.hstack([states, differenced(rig, stamps, states)])
    return Log(path, stamps, states, commands)
