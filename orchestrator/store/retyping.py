"""Gives back the types that a row loses in a data frame.

A column has one type. So pandas writes null for a field that a row lacked, turns the other
integers and booleans of that column into floats, and takes a column of digits for numbers.
"""

from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

from msgspec import inspect

from orchestrator.protocol.row import Row

# From 1973 to the year 5138, a time's size says whether it counts s, ms, us or ns since 1970.
_EARLIEST_SECONDS, _LATEST_SECONDS = 1e8, 1e11


def retyped(row: dict[str, Any]) -> dict[str, Any]:
    """A value with no exact meaning in its declared type stays, for the reader to refuse."""
    fields = _fields()
    restored = {}
    for name, value in row.items():
        if name not in fields:
            restored[name] = value
        elif value is not None or fields[name].required:
            restored[name] = _time(value) if name == "started" else _as(fields[name].type, value)
    return restored


@cache
def _fields() -> dict[str, inspect.Field]:
    declared = inspect.type_info(Row)
    assert isinstance(declared, inspect.TypedDictType)
    return {field.name: field for field in declared.fields}


def _as(declared: inspect.Type, value: Any) -> Any:
    if isinstance(value, dict):  # pandas leaves these alone, and other tools do not
        if isinstance(declared, inspect.DictType):
            return {key: _as(declared.value_type, item) for key, item in value.items()}
        if isinstance(declared, inspect.TypedDictType):
            types = {field.name: field.type for field in declared.fields}
            return {k: _as(types[k], item) if k in types else item for k, item in value.items()}
    if type(value) not in (int, float) or value % 1:
        return value
    if isinstance(declared, inspect.UnionType):
        declared = declared.types[0]
    if isinstance(declared, inspect.IntType):
        return int(value)
    if isinstance(declared, inspect.BoolType) and value in (0, 1):
        return bool(value)
    if isinstance(declared, inspect.StrType) and abs(value) < 2**53:
        return str(int(value))
    return value


def _time(value: Any) -> Any:
    with suppress(TypeError):
        for per_second in (1, 10**3, 10**6, 10**9):
            if _EARLIEST_SECONDS <= value / per_second < _LATEST_SECONDS:
                moment = datetime.fromtimestamp(value / per_second, UTC)
                return moment.isoformat().replace("+00:00", "Z")
    return value
