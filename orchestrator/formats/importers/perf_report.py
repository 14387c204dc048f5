"""The CSV of `triton.testing.perf_report`: a column for each parameter, then one for each line.

Recent Tritons head a line's column "NAME (YLABEL)". Older ones write NAME alone, so that the file
says neither its unit nor where its parameters end.
"""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.errors import UsageError, suggestion
from orchestrator.formats.cells import as_number, as_text, decimal_mark_of
from orchestrator.formats.csv_sheet import Table, table_of
from orchestrator.formats.importers import units
from orchestrator.formats.importers.formula import evaluate
from orchestrator.formats.importers.readings import Origin, Reading, run_of
from orchestrator.formats.importers.source import Options, Skipped, Source
from orchestrator.protocol.row import Row
from orchestrator.store import warn

TOOL = "perf_report"

_LABELLED = re.compile(r"(.+?) \(((?:[^()]|\([^()]*\))*)\)")  # the label may be "Time (ms)"
_BOOLEANS = {"true": True, "false": False}
# perf_report prints six. A setting, such as a dropout of 0.25, needs one or two.
_MEASURED_DECIMALS = 4


class _Line(NamedTuple):
    """A line of the plot, which is one implementation and one column of the file."""

    column: str
    name: str
    unit: str


def parse(source: Source, skipped: Skipped) -> Iterator[list[Row]]:
    options, file_name = source.options, source.file_name
    table = table_of(source.text, file_name)
    if not table.records:
        return
    cells = [(place, *item) for place, record in table.records for item in record.items()]
    # pandas wrote the points, unless a spreadsheet has changed the delimiter or brought commas.
    is_as_written = table.delimiter == "," and not any("," in cell for *_, cell in cells)
    mark = "." if is_as_written else decimal_mark_of(cells)
    names = _parameters(table, mark, source)
    lines = _lines([column for column in table.header if column not in names], source)
    ours = [line for line in lines if line.name not in options.baseline]
    benchmark = options.name or Path(file_name).stem
    readings = []
    for place, record in table.records:
        if record.keys().isdisjoint(names):
            warn(f"{place}: skipped a line with no parameters")
            continue
        params = {name: _parameter(record.get(name), mark) for name in names}
        for line in lines:
            try:
                value = as_number(as_text(record.get(line.column, "")), mark)
                seconds, work = _time_and_work(value, line.unit, params, options)
            except units.NotATime as reason:
                skipped.add(line.name, reason)
                continue
            baseline = None if line in ours else line.name
            # The only line that is not a baseline shares their id, which pairs it with them.
            is_plain = baseline is not None or (options.baseline and len(ours) == 1)
            labels = params if is_plain else params | {"line": line.name}
            readings.append(Reading(benchmark, [seconds], labels, baseline, work))
    yield run_of(Origin(TOOL, benchmark, source.modified, options.commit, is_dated=False), readings)


def _parameters(table: Table, mark: str, source: Source) -> list[str]:
    """Names the columns that are parameters: by --params, by their labels or by their values."""
    header = table.header
    if source.options.params:
        names = [name.strip() for name in source.options.params.split(",")]
        for name in set(names) - set(header):
            raise UsageError(f"{source.file_name} has no column {name}. {suggestion(name, header)}")
        return sorted(set(names))
    labels = [_split(column)[1] for column in header]
    if lines := [at for at, label in enumerate(labels) if label == "" or units.named_in(label)]:
        # What follows the last line was added in a spreadsheet, unless the columns were moved.
        others = [at for at in range(len(header)) if at not in lines]
        names = [header[at] for at in [at for at in others if at < lines[-1]] or others]
    else:
        names = header[: _count_parameters(table, mark)]
        if len(names) > 1 and source.options.unit:
            warn(f"took {', '.join(names)} for parameters. If they are not, give --params.")
    if not names or not all(name.isidentifier() for name in names):
        raise UsageError(
            f"{source.file_name} was taken for {TOOL}'s CSV, and does not show which of its "
            f"columns are parameters: {', '.join(header[:12])}. Name them, as in --params M,N."
        )
    return sorted(names)  # so that moving a column changes no id


def _count_parameters(table: Table, mark: str) -> int:
    """Counts the leading columns that are parameters, or gives 0 if that is in doubt.

    Parameters are text or whole numbers, and measured values have fractions.
    """
    decimals = [_decimals(table, column, mark) for column in table.header]
    seems_reversed = decimals[0] and decimals[-1] == 0
    if seems_reversed or (decimals[0] or 0) >= _MEASURED_DECIMALS:
        return 0
    if len(decimals) == 2:
        return 1
    first = next((at for at, count in enumerate(decimals) if at and count), 0)
    if not first or None in (rest := decimals[first:]):
        return 0
    is_like_a_setting = (rest[0] or 0) <= 2 and max(filter(None, rest)) >= _MEASURED_DECIMALS
    return 0 if is_like_a_setting else first


def _decimals(table: Table, column: str, mark: str) -> int | None:
    """Gives the most decimals that a column's numbers need, or None for a column of text."""
    cells = [as_text(record[column]) for _, record in table.records if column in record]
    if not cells:
        return _MEASURED_DECIMALS  # pandas leaves a line that gave only NaN empty
    numbers = [number for cell in cells if (number := as_number(cell, mark)) is not None]
    return max((len(f"{number % 1:.6f}"[2:].rstrip("0")) for number in numbers), default=None)


def _lines(columns: list[str], source: Source) -> list[_Line]:
    options, file_name = source.options, source.file_name
    labels = {column: _split(column)[1] for column in columns}
    stated = {column: units.named_in(label) for column, label in labels.items()}
    if any(stated.values()):
        for column in [column for column in columns if not stated[column]]:
            warn(f"{file_name}: skipped the column {column!r}, which has no unit as the others do")
            columns.remove(column)
    has_one_label = len({labels[column] for column in columns}) == 1
    lines = []
    for column in columns:
        name = _split(column)[0] if has_one_label or stated[column] else column
        if not (unit := options.unit or stated[column]):
            raise UsageError(
                f"{file_name} was taken for {TOOL}'s CSV, and its column {column!r} does not give "
                f"a unit. {units.ASK_FOR_UNIT}"
            )
        if stated[column] not in (None, unit):
            warn(f"{file_name}: read the column {column!r} in {unit}, as --unit says")
        if (rate := units.work_rate(unit)) and not options.work:
            raise UsageError(
                f"{file_name}: {name} is in {unit}, which is a rate, and a row needs a time. Give "
                f"the {rate[0]} of one call, as the script counts them: for example, --work '2*M*N'"
            )
        if options.work and not rate:
            raise UsageError(f"--work turns a rate into a time, and {name} is in {unit} already")
        lines.append(_Line(column, name, unit))
    known = [line.name for line in lines]
    for name in set(options.baseline) - set(known):
        raise UsageError(f"{file_name} has no line {name}. {suggestion(name, known)}")
    return lines


def _split(column: str) -> tuple[str, str | None]:
    """Splits a heading, such as "Triton (ms)", into the line and its label."""
    match = _LABELLED.fullmatch(column)
    return (match[1], match[2]) if match else (column, None)


def _parameter(cell: str | None, mark: str) -> Any:
    if cell is None:
        return None
    text = as_text(cell)
    number = as_number(unicodedata.normalize("NFKC", text), mark)
    return _BOOLEANS.get(text.lower(), text) if number is None else number


def _time_and_work(
    value: float | None, unit: str, params: dict[str, Any], options: Options
) -> tuple[float, dict[str, float]]:
    if not (rate := units.work_rate(unit)):
        return units.to_seconds(value, unit), {}
    kind, scale = rate
    amount = evaluate(options.work or "", params)
    return units.positive(amount / scale / units.positive(value)), {kind: amount}
