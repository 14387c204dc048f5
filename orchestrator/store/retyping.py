"""Gives back the types that a row loses in a data frame.

A column has one type. So pandas writes null for a field that a row lacked, turns the other
integers and booleans of that column into floats, and takes a column of digits for numbers.
"""

from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import unquote

from msgspec import inspect

from orchestrator.protocol.row import Row

# From 1973 to the year 5138, a time's size says whether it counts s, ms, us or ns since 1970.
_EARLIEST_SECONDS, _LATEST_SECONDS = 1e8, 1e11


def retyped(row: dict[str, Any]) -> dict[str, Any]:
    """Converts each field to its declared type, where that loses nothing."""
    fields = _fields()
    restored = {}
    for name, value in row.items():
        if name not in fields:
            restored[name] = value
        elif value is not None or fields[name].required:
            restored[name] = (
                _iso_time(value) if name == "started" else _converted(fields[name].type, value)
            )
    restore_parameter_types(restored)
    return restored


def restore_parameter_types(row: dict[str, Any]) -> None:
    """Gives each whole parameter the type that the row's id spells: 1024 or 1024.0, 1 or True."""
    params, checked = row.get("params"), row.get("checked_params")
    if not isinstance(params, dict):
        return
    spelled = dict(unquote(part).partition("=")[::2] for part in str(row.get("id")).split("/"))
    for name, value in params.items():
        if _is_whole(value):
            forms: list[float] = [int(value), float(value)]
            if value in (0, 1):
                forms.append(bool(value))
            params[name] = next((form for form in forms if str(form) == spelled.get(name)), value)
    if isinstance(checked, dict):
        for name, value in checked.items():
            if _is_whole(value) and type(params.get(name)) is int:
                checked[name] = int(value)


def _is_whole(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63 and not value % 1


@cache
def _fields() -> dict[str, inspect.Field]:
    declared = inspect.type_info(Row)
    assert isinstance(declared, inspect.TypedDictType)
    return {field.name: field for field in declared.fields}


def _converted(declared: inspect.Type, value: Any) -> Any:
    """Converts a whole number to the declared type, and looks into objects for more."""
    if isinstance(value, dict):  # pandas leaves these alone, and other tools do not
        if isinstance(declared, inspect.DictType):
            return {key: _converted(declared.value_type, item) for key, item in value.items()}
        if isinstance(declared, inspect.TypedDictType):
            types = {field.name: field.type for field in declared.fields}
            return {
                k: _converted(types[k], item) if k in types else item for k, item in value.items()
            }
    if not _is_whole(value):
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


def _iso_time(value: Any) -> Any:
    """Turns a count of s, ms, us or ns since 1970 back into an ISO 8601 time."""
    with suppress(TypeError):
        for per_second in (1, 10**3, 10**6, 10**9):
            if _EARLIEST_SECONDS <= value / per_second < _LATEST_SECONDS:
                moment = datetime.fromtimestamp(value / per_second, UTC)
                return moment.isoformat().replace("+00:00", "Z")
    return value
