"""Gives back the runs in a file that `export --format csv` wrote."""

import marshal
import sys
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import cache
from typing import Any, cast

from msgspec import inspect

from orchestrator.errors import UsageError
from orchestrator.formats.cells import as_number, as_text, as_value, decimal_mark_of
from orchestrator.formats.csv_export import levels
from orchestrator.formats.csv_sheet import lines_of, records
from orchestrator.formats.importers.readings import in_utc
from orchestrator.protocol.row import Row
from orchestrator.store import fault, warn
from orchestrator.store.retyping import restore_parameter_types
from orchestrator.store.rules import TOO_DEEP, is_too_deep
from orchestrator.store.spool import Spool


class Run(Collection[Row]):
    """The rows of one run, which wait in a spool so that a file of any size can be read."""

    def __init__(self, spool: Spool, first: Row) -> None:
        self._spool, self._places = spool, dict[str, int]()
        self.started, self.written_rows = first["started"], first["run_rows"]

    def add(self, row: Row, place: str) -> None:
        """Adds a row. A line that comes twice counts once."""
        if (earlier := self._places.get(row["id"])) is None:
            self._places[sys.intern(row["id"])] = len(self._spool)
            self._spool.add(marshal.dumps(cast(Any, row)))
        elif marshal.loads(self._spool[earlier]) != row:
            raise UsageError(f"{place}: run {row['run']} has another, different row {row['id']}")

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Row]:
        """Yields the rows as a whole run, even if lines were deleted in a spreadsheet."""
        for place in self._places.values():
            yield marshal.loads(self._spool[place]) | {"run_rows": len(self)}

    def __contains__(self, row: object) -> bool:
        return any(each == row for each in self)


def read_csv(lines: Iterable[str], file_name: str) -> list[Run]:
    """Reads the runs, oldest first however the lines were sorted.

    A row's one sample is its median. It makes several passes over `lines`.
    """
    decimal_mark = decimal_mark_of(
        (place, column, content)
        for place, record in _records(lines, file_name)
        for column, content in record.items()
        if isinstance(_declared_type(column), inspect.FloatType | inspect.IntType)
    )
    spool, runs = Spool(), dict[tuple[str, str | None], Run]()
    for place, record in _records(lines, file_name):
        row = _row(record, decimal_mark, place)
        if (key := (row["run"], row["shard"])) not in runs:
            runs[key] = Run(spool, row)
        runs[key].add(row, place)
    for (name, _), run in runs.items():
        if (written := run.written_rows) != len(run):
            warn(f"{file_name}: run {name} had {written} rows, and {len(run)} are in this file")
    return sorted(runs.values(), key=lambda run: run.started)


def parse_csv(text: str, file_name: str) -> list[list[Row]]:
    """As `read_csv`, for a text that is in memory already."""
    return list(map(list, read_csv(lines_of(text), file_name)))


def _records(lines: Iterable[str], file_name: str) -> Iterator[tuple[str, dict[str, str]]]:
    expected = "the CSV that `export --format csv` writes"
    return records(lines, file_name, ("run_rows", "id", "seconds"), expected)


def _row(record: dict[str, str], decimal_mark: str, place: str) -> Row:
    row: dict[str, Any] = {"shard": None, "commit": None, "baseline": None}
    row |= {field: {} for field in ("params", "phases", "throughput", "counts", "environment")}
    for column, content in record.items():
        *parents, key = _path(column)
        holder = row
        for parent in parents:
            holder = holder.setdefault(parent, {})
            if not isinstance(holder, dict):
                raise UsageError(f"{place}: the columns {parent} and {column} both have a value")
        try:
            holder[key] = _value(content, _declared_type(column), decimal_mark)
        except ValueError as error:
            raise UsageError(f"{place}: {column} is {content[:60]!r}: {error}") from None
    if isinstance(row.get("source"), dict):
        row["source"].setdefault("suite", None)  # pandas takes null for an empty cell
    row["samples"] = [[row.get("seconds", 0)]]
    if "format" not in row:
        raise UsageError(
            f"{place}: nothing is in the column format, so the line is cut short, is not a row, "
            "or has another delimiter than the first header"
        )
    if cause := fault(row):
        raise UsageError(f"{place}: {cause}")
    if not row["seconds"]:
        raise UsageError(f"{place}: seconds is rounded to zero. Save it with more decimals.")
    restore_parameter_types(row)
    if not row["started"].endswith("Z"):  # a spreadsheet saved it with an offset, or with no zone
        row["started"] = in_utc(datetime.fromisoformat(row["started"]))
    return cast(Row, row)


def _value(content: str, declared: inspect.Type, decimal_mark: str) -> Any:
    if isinstance(declared, inspect.UnionType):
        if declared.includes_none and content.strip() == "null":
            return None
        declared = declared.types[0]
    if isinstance(declared, inspect.StrType):
        return as_text(content)
    if not isinstance(declared, inspect.FloatType | inspect.IntType):
        if is_too_deep(content.encode(errors="replace"), levels_above=3):
            raise ValueError(TOO_DEEP)
        return as_value(content, decimal_mark)
    number = as_number(as_text(content), decimal_mark)
    if number is None or abs(number) == float("inf"):
        raise ValueError(f"expected a number like 1{decimal_mark}5")
    if isinstance(declared, inspect.FloatType):
        return number if abs(number) < 2**63 else float(number)
    if number != int(number):
        raise ValueError("expected a whole number")
    return int(number)


@cache
def _path(column: str) -> list[str]:
    return column.split(".", levels(column.partition(".")[0]))


@cache
def _declared_type(column: str) -> inspect.Type:
    """Gives the column's type in `Row`, which keeps the version 3.10 from becoming a number."""
    declared = inspect.type_info(Row)
    for key in _path(column):
        if isinstance(declared, inspect.TypedDictType):
            fields = {field.name: field.type for field in declared.fields}
            declared = fields.get(key, inspect.AnyType())
        elif isinstance(declared, inspect.DictType):
            declared = declared.value_type
    return declared
