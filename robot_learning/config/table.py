"""Read named columns of numbers from a CSV file, as people and spreadsheets save it."""

import csv
import io
from collections.abc import Sequence

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import suggest
from robot_learning.errors import InputError

SEPARATORS = ",;\t| "
HEADER_LINES = 100


def _cells(line: str, separator: str) -> list[str]:
    line = line.lstrip("# ").replace("\t", " ") if separator == " " else line.lstrip("#")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _header(name: str, lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str, list[int], int]:
    """Return the header's line, its separator, the place of each column, and its number of cells."""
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
    return line, separator, places, len(cells)


def text_lines(name: str, data: bytes) -> list[str]:
    """Return a file's lines."""
    try:
        return io.StringIO(data.decode("utf-8-sig"), newline=None).read().split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: not UTF-8 text. Save it as CSV in UTF-8.") from error


def read_columns(name: str, lines: Sequence[str], columns: Sequence[str], first: int = 1) -> tuple[Array, list[int]]:
    """Return the (rows, columns) values, and the line of the file that each row is on; `lines` begin at `first`."""
    header, separator, places, width = _header(name, lines, columns)
    rows, numbers = [], []
    for number, line in enumerate(lines[header + 1 :], header + 1 + first):
        if line.lstrip().startswith("# ") or not line.strip(SEPARATORS + '"'):
            continue
        cells = _cells(line, separator) if separator == " " or '"' in line else line.split(separator)
        if len(cells) <= max(places) or any(cell.strip() for cell in cells[width:]):
            raise InputError(f"{name}, line {number}: {len(cells)} cells under a header of {width}. Correct the row.")
        row = []
        for column, place in zip(columns, places, strict=True):
            # Only where the comma is not the separator can it be a decimal mark.
            text = cells[place] if separator == "," else cells[place].replace(",", ".")
            try:
                row.append(float(text))
            except ValueError:
                problem = f"`{column}` is {cells[place].strip()[:40]!r}. Write a plain number."
                raise InputError(f"{name}, line {number}: {problem}") from None
        rows.append(row)
        numbers.append(number)
    values = np.array(rows).reshape(-1, len(columns))
    for row_index, column_index in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(f"{name}, line {numbers[row_index]}: `{columns[column_index]}` is not finite. Write a number.")
    return values, numbers
