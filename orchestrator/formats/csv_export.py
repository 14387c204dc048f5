"""Plain CSV: a line for each row and a column for each value, such as `counts.allocations`."""

import marshal
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain, islice, repeat
from types import NoneType
from typing import Any

import orjson

from orchestrator.formats.cells import cell, positional, quoted, spaced_json
from orchestrator.protocol.row import Row
from orchestrator.store.spool import Spool

_LEADING = (
    *("id", "group", "benchmark", "measure", "baseline", "params", "seconds"),
    *("timer", "checked", "throughput", "counts", "stats", "phases"),
)
# Cells are made for a column of this many rows at once, so that the loops over them run in C.
_BATCH_ROWS = 250
_ABSENT = b""  # of a type that JSON never gives, since null is a value of a parameter
_NO_ITEMS: dict[str, Any] = {}
# Spells out the usual exponents of a time, several times faster than `positional` does.
_ZEROS = {f"e-{power}": "0." + "0" * (power - 1) for power in range(1, 10)}

Column = tuple[str, list[str]]


def render(rows: Iterable[Row]) -> Iterator[str]:
    """Yields the CSV in pieces. The header depends on every row, so cells wait in a spool."""
    names: dict[str, None] = {}
    batches = Spool()
    rest = iter(rows)
    while batch := list(islice(rest, _BATCH_ROWS)):
        columns = dict(_columns(batch))
        names |= dict.fromkeys(columns)
        batches.add(marshal.dumps((len(batch), columns)))
    header = sorted(names, key=_column_order)
    yield ",".join(map(cell, header)) + "\n"
    for size, columns in map(marshal.loads, batches):
        empty = [""] * size
        lines = zip(*(columns.get(name, empty) for name in header), strict=True)
        yield "\n".join(map(",".join, lines)) + "\n"


@cache
def levels(field: str) -> int:
    """Says how many levels of a field become columns. Names below that may hold dots."""
    return 2 if field == "environment" else 1 if field in Row.__annotations__ else 0


def _columns(rows: Sequence[Any]) -> Iterator[Column]:
    for field, values in _by_key(rows):
        if field == "environment":
            yield from _flattened_once_each(field, values)
        elif field != "samples":  # they would overflow a spreadsheet's cell
            if None in values:
                values = [_ABSENT if value is None else value for value in values]
            yield from _flattened(field, values, levels(field))


def _flattened_once_each(field: str, values: list[Any]) -> Iterator[Column]:
    """As `_flattened`, for a field that has many columns and only a few distinct values."""
    texts = list(map(orjson.dumps, values))
    distinct = dict(zip(texts, values, strict=True))
    places = list(map({text: at for at, text in enumerate(distinct)}.__getitem__, texts))
    for name, cells in _flattened(field, list(distinct.values()), levels(field)):
        yield name, list(map(cells.__getitem__, places))


def _by_key(objects: Sequence[dict[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    for key in dict.fromkeys(chain.from_iterable(objects)):
        yield key, list(map(dict.get, objects, repeat(key), repeat(_ABSENT)))


def _flattened(name: str, values: list[Any], depth: int) -> Iterator[Column]:
    """Yields a column of cells for each key of these objects, down to `depth` levels."""
    types = set(map(type, values))
    if not depth or dict not in types:
        yield name, _cells(values, types - {bytes})
        return
    objects = [value if type(value) is dict else _NO_ITEMS for value in values]
    for key, items in _by_key(objects):
        yield from _flattened(f"{name}.{key}", items, depth - 1)
    if types - {dict, bytes}:
        yield from _flattened(name, [_ABSENT if type(v) is dict else v for v in values], 0)


def _cells(values: list[Any], types: set[type]) -> list[str]:
    if float in types and types <= {float, int}:
        return _number_cells(values)
    if types <= {str, int, NoneType} or types == {bool}:  # apart, since True == 1 in a set
        cells = {value: _scalar_cell(value) for value in set(values)}
        return list(map(cells.__getitem__, values))
    if types <= {list, dict}:
        return ["" if value is _ABSENT else _json_cell(value) for value in values]
    return ["" if value is _ABSENT else cell(value) for value in values]


def _number_cells(values: list[Any]) -> list[str]:
    # orjson prints a float's shortest digits, as repr does, in a third of the time.
    text = orjson.dumps(values, default=lambda _: None).decode()[1:-1].replace("null", "")
    if "e" not in text:
        return text.split(",")
    return [
        f"{zeros}{each[0]}{each[2:-3]}"
        if (zeros := _ZEROS.get(each[-3:])) and each[0] != "-"
        else (positional(float(each)) if "e" in each else each)
        for each in text.split(",")
    ]


def _json_cell(value: list[Any] | dict[str, Any]) -> str:
    text = spaced_json(value)
    return quoted(text) if value else text


@lru_cache(maxsize=2**14, typed=True)
def _scalar_cell(value: str | int | bytes | None) -> str:
    return "" if value is _ABSENT else cell(value)


def _column_order(column: str) -> tuple[int, str]:
    """Orders the columns. `format` is last and never empty, which shows a line that was cut."""
    field = column.partition(".")[0]
    if field in _LEADING:
        return _LEADING.index(field), field
    return len(_LEADING) + (field == "format"), field
