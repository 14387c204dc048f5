"""Finds the records in a CSV that a spreadsheet has saved, or that `cat` has joined.

The `csv` module splits the cells. Its `Sniffer` is not used to find the delimiter, since a title or
Excel's `sep=` line above the header defeats it.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from orchestrator.errors import UsageError
from orchestrator.formats.cells import as_text
from orchestrator.store.rules import MAX_LINE_BYTES

_LONGEST_CELL = MAX_LINE_BYTES  # a longer one could not be stored

Record = tuple[str, dict[str, str]]  # a line's place, and its cells that are not empty by column


class Table(NamedTuple):
    delimiter: str
    header: list[str]
    records: list[Record]


def lines_of(text: str) -> list[str]:
    """Splits a text into lines and keeps their endings, which may be of any kind."""
    return io.StringIO(text, newline="").readlines()


def records(
    lines: Iterable[str], file_name: str, needed: Sequence[str], expected: str
) -> Iterator[Record]:
    """Yields the records of a format with known columns. It makes two passes over `lines`.

    Any line that names the `needed` columns is a header, and lines before the first are passed
    over. `expected` names the format in the error.
    """
    # The delimiter is whatever stands beside a column's name.
    beside = re.compile(rf'([,;\t|]) *"?{needed[0]}|{needed[0]}"? *([,;\t|])')
    found = next(filter(None, map(beside.search, lines)), None)
    # A file that was joined to another leaves its byte-order mark before its header.
    unmarked = (line.removeprefix("\ufeff") if needed[0] in line else line for line in lines)
    header: list[str] = []
    for place, cells in _cells(unmarked, file_name, found[1] or found[2] if found else ","):
        if set(needed) <= {cell.strip() for cell in cells}:
            header = _header(cells, place)
        elif header and (record := _record(header, cells, place)):
            yield place, record
    if not header:
        raise UsageError(
            f"{file_name}:1: expected {expected}, but no line names the columns {', '.join(needed)}"
        )


def table_of(text: str, file_name: str) -> Table:
    """Reads a format with any columns. The header is the first line as wide as the table."""
    unsplit = lines_of(text.replace("\ufeff", ""))
    delimiter = ","
    for other in "|;\t":  # a comma is the last choice, since it may be a decimal mark
        with suppress(UsageError):
            if _usual_width(list(_cells(unsplit, file_name, other))) > 1:
                delimiter = other
    lines = list(_cells(unsplit, file_name, delimiter))
    width = _usual_width(lines)
    header: list[str] = []
    found: dict[tuple[tuple[str, str], ...], Record] = {}  # a line that comes twice counts once
    for place, cells in lines:
        if not header:
            header = _header(cells, place) if _width(cells) >= width > 1 else []
        elif list(map(as_text, cells)) != header and (record := _record(header, cells, place)):
            found.setdefault(tuple(record.items()), (place, record))
    if not header:
        raise UsageError(f"{file_name}:1: not a file that import reads: no JSON, and no table")
    return Table(delimiter, [name for name in header if name], list(found.values()))


def _usual_width(lines: list[tuple[str, list[str]]]) -> int:
    widths = Counter(filter(None, (_width(cells) for _, cells in lines)))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _width(cells: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)


def _cells(lines: Iterable[str], file_name: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(max(_LONGEST_CELL, csv.field_size_limit()))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield f"{file_name}:{line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{file_name}:{line}: not valid CSV: {error}") from None


def _header(cells: list[str], place: str) -> list[str]:
    names: list[str] = []
    for name in map(as_text, cells):
        if name and name in names:
            raise UsageError(f"{place}: there are two columns named {name}")
        names.append(name)
    return names


def _record(header: list[str], cells: list[str], place: str) -> dict[str, str]:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise UsageError(f"{place}: the line has {len(cells)} cells, and the header {len(header)}")
    return {name: cell for name, cell in zip(header, cells, strict=False) if name and cell.strip()}
