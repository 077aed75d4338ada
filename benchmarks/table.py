"""Our figures beside the peers'. Each benchmark writes its own part of docs/peers.md."""

import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from llvmlite.binding import get_host_cpu_name

from robot_learning.files import cache_folder
from robot_learning.kernels.machine import host_lanes

PAGE = Path(__file__).parents[1] / "docs/peers.md"
START, END = "<!-- {}: written by make bench -->\n", "<!-- end -->"


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    ratio: str
    target: str
    met: bool


def markdown(rows: Sequence[Row]) -> str:
    """A missed target is bold."""
    lines = ["| Work | Ours | Peers | Ratio | Target |", "|---" * 5 + "|"]
    lines += [f"| {' | '.join(row[:4])} | {row.target if row.met else f'**{row.target}: missed**'} |" for row in rows]
    return "\n".join(lines)


def keep(part: str, rows: Sequence[Row], packages: Sequence[str]) -> None:
    """Print a part's rows, and put them on the page with the versions and the hardware that gave them."""
    print(markdown(rows))
    computer = f"{os.cpu_count()} cores ({get_host_cpu_name()}, {host_lanes()} lanes)"
    versions = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in packages)]
    with FileLock(cache_folder() / "table.lock"):
        before, mark, rest = PAGE.read_text().partition(START.format(part))
        text = f"{markdown(rows)}\n\n{computer}; {', '.join(versions)}.\n"
        PAGE.write_text(before + mark + text + rest[rest.index(END) :])
