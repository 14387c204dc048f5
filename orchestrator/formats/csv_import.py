"""Gives back the runs in a file that `export --format csv` wrote."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Any, cast

from msgspec import inspect

from orchestrator.errors import UsageError
from orchestrator.formats.cells import as_number, as_text, as_value, decimal_mark_of
from orchestrator.formats.csv_export import levels
from orchestrator.formats.csv_sheet import records
from orchestrator.protocol.row import Row
from orchestrator.store import fault, warn
from orchestrator.store.retyping import restore_parameter_types


def parse_csv(text: str, file_name: str) -> list[list[Row]]:
    """Oldest first, however the lines were sorted. A row's one sample is its median."""
    decimal_mark = decimal_mark_of(
        (place, column, content)
        for place, record in _records(text, file_name)
        for column, content in record.items()
        if isinstance(_declared_type(column), inspect.FloatType | inspect.IntType)
    )
    runs: dict[tuple[str, str | None], dict[str, Row]] = {}
    for place, record in _records(text, file_name):
        row = _row(record, decimal_mark, place)
        run = runs.setdefault((row["run"], row["shard"]), {})
        if run.setdefault(row["id"], row) != row:
            raise UsageError(f"{place}: run {row['run']} has another, different row {row['id']}")
    recounted = [_recounted(list(run.values()), file_name) for run in runs.values()]
    return sorted(recounted, key=lambda run: run[0]["started"])


def _recounted(run: list[Row], file_name: str) -> list[Row]:
    """Deleting lines is what people do in a spreadsheet, so it does not make a run torn."""
    name, written = run[0]["run"], run[0]["run_rows"]
    if written != len(run):
        warn(f"{file_name}: run {name} had {written} rows, and {len(run)} are in this file")
    for row in run:
        row["run_rows"] = len(run)
    return run


def _records(text: str, file_name: str) -> Iterator[tuple[str, dict[str, str]]]:
    expected = "the CSV that `export --format csv` writes"
    return records(text, file_name, ("run_rows", "id", "seconds"), expected)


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
        except (ValueError, RecursionError) as error:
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
    row["started"] = _in_utc(row["started"])
    return cast(Row, row)


def _in_utc(time: str) -> str:
    """A spreadsheet that knows it for a time may save it with an offset, or with no zone."""
    if time.endswith("Z"):
        return time
    parsed = datetime.fromisoformat(time)
    in_utc = parsed.astimezone(UTC) if parsed.tzinfo else parsed
    return in_utc.replace(tzinfo=None).isoformat() + "Z"


def _value(content: str, declared: inspect.Type, decimal_mark: str) -> Any:
    if isinstance(declared, inspect.UnionType):
        if declared.includes_none and content.strip() == "null":
            return None
        declared = declared.types[0]
    if isinstance(declared, inspect.StrType):
        return as_text(content)
    if not isinstance(declared, inspect.FloatType | inspect.IntType):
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
    """What row.py says of it, which keeps the version 3.10 from becoming a number."""
    declared = inspect.type_info(Row)
    for key in _path(column):
        if isinstance(declared, inspect.TypedDictType):
            fields = {field.name: field.type for field in declared.fields}
            declared = fields.get(key, inspect.AnyType())
        elif isinstance(declared, inspect.DictType):
            declared = declared.value_type
    return declared
