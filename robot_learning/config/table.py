"""Read named columns of numbers from a CSV file, as people and spreadsheets save it."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import suggest
from robot_learning.errors import InputError

SEPARATORS = ",;\t| "
HEADER_LINES = 100


def _cells(line: str, separator: str) -> list[str]:
    line = line.lstrip("# ").replace("\t", " ") if separator == " " else line.lstrip("#")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


class Header(NamedTuple):
    """Where a file has the columns that are wanted."""

    columns: Sequence[str]
    line: int
    separator: str
    places: list[int]
    width: int


def find_header(name: str, lines: Sequence[str], columns: Sequence[str]) -> Header:
    """Return the line, among a file's first, that names the most of these columns; raise if it lacks one."""
    wanted = {column.lower() for column in columns}
    candidates = [(i, s, _cells(line[:100_000], s)) for i, line in enumerate(lines[:HEADER_LINES]) for s in SEPARATORS]
    line, separator, cells = max(
        candidates, key=lambda candidate: len(wanted & {cell.lower() for cell in candidate[2]}), default=(0, ",", [])
    )
    places = []
    for column in columns:
        matches = [i for i, cell in enumerate(cells) if cell == column]
        matches = matches or [i for i, cell in enumerate(cells) if cell.lower() == column.lower()]
        if len(matches) > 1:
            raise InputError(f"{name}, line {line + 1}: there are two columns `{column}`. Keep one.")
        if not matches:
            others = [cell[:40] for cell in cells[:100] if cell and cell.lower() not in wanted]
            hint = f" {suggest(column, others)}" if others and len(others) < len(cells) else ""
            raise InputError(f"{name}: no column `{column}`.{hint} The header must name: {', '.join(columns)}.")
        places += matches
    return Header(columns, line, separator, places, len(cells))


def text_lines(name: str, data: bytes) -> list[str]:
    """Return a file's lines."""
    try:
        return io.StringIO(data.decode("utf-8-sig"), newline=None).read().split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: not UTF-8 text. Save it as CSV in UTF-8.") from error


def read_columns(name: str, lines: Sequence[str], columns: Sequence[str], first: int = 1) -> tuple[Array, list[int]]:
    """Return the (rows, columns) values, and the line of the file that each row is on; `lines` begin at `first`."""
    header = find_header(name, lines, columns)
    return read_rows(name, header, lines[header.line + 1 :], header.line + 1 + first)


def read_rows(name: str, header: Header, lines: Sequence[str], first: int) -> tuple[Array, list[int]]:
    """Return the same for lines below a header, which begin at the file's line `first`."""
    (columns, _, separator, places, width), rows, numbers = header, [], []
    last = max(places)
    for number, line in enumerate(lines, first):
        if line.lstrip().startswith("# ") or not line.strip(SEPARATORS + '"'):
            continue
        # Only where the comma is not the separator can it be a decimal mark.
        plain = line if separator == "," else line.replace(",", ".")
        cells = _cells(plain, separator) if separator == " " or '"' in line else plain.split(separator)
        if len(cells) <= last or "".join(cells[width:]).strip():
            raise InputError(f"{name}, line {number}: {len(cells)} cells under a header of {width}. Correct the row.")
        row: list[float] = []
        try:
            row.extend(map(float, map(cells.__getitem__, places)))
        except ValueError:
            problem = f"`{columns[len(row)]}` is {cells[places[len(row)]].strip()[:40]!r}. Write a plain number."
            raise InputError(f"{name}, line {number}: {problem}") from None
        rows.append(row)
        numbers.append(number)
    values = np.array(rows).reshape(-1, len(columns))
    for row_index, column_index in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(f"{name}, line {numbers[row_index]}: `{columns[column_index]}` is not finite. Write a number.")
    return values, numbers
