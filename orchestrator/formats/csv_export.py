"""Plain CSV: a line for each row and a column for each value, such as `counts.allocations`."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from orchestrator.formats.cells import cell
from orchestrator.protocol.row import Row

_LEADING = (
    *("id", "group", "benchmark", "measure", "baseline", "params", "seconds"),
    *("timer", "checked", "throughput", "counts", "stats", "phases"),
)


def render(rows: Iterable[Row]) -> str:
    # Cells are made as the rows stream by, so that a long history's samples are never all held.
    columns: dict[str, int] = {}
    lines = []
    for row in rows:
        cells = {columns.setdefault(name, len(columns)): text for name, text in _cells(row)}
        lines.append([cells.get(index, "") for index in range(len(columns))])
    names = sorted(columns, key=_place)
    order = [columns[name] for name in names]
    body = (",".join(line[at] if at < len(line) else "" for at in order) for line in lines)
    return "\n".join([",".join(map(cell, names)), *body, ""])


def _cells(row: Row) -> Iterator[tuple[str, str]]:
    for field, value in row.items():
        if value is None:
            yield field, ""
        elif field != "samples":  # they would overflow a spreadsheet's cell
            yield from _flattened(field, value, levels(field))


@cache
def levels(field: str) -> int:
    """How many levels of objects become columns. Names below that may hold dots of their own."""
    return 2 if field == "environment" else 1 if field in Row.__annotations__ else 0


def _flattened(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    if depth and isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name}.{key}", item, depth - 1)
    else:
        yield name, cell(value)


def _place(column: str) -> tuple[int, str]:
    """`format` is last and never empty, which is how a reader tells that a line was cut short."""
    field = column.partition(".")[0]
    if field in _LEADING:
        return _LEADING.index(field), field
    return len(_LEADING) + (field == "format"), field
