"""Changes every text in a record."""

from collections.abc import Callable
from typing import Any


def replaced(value: Any, change: Callable[[str], str]) -> Any:
    """Returns a value with `change` applied to each text in its records, lists and dicts."""
    if type(value) is str:
        return change(value)
    if isinstance(value, dict):
        return {replaced(key, change): replaced(each, change) for key, each in value.items()}
    if isinstance(value, tuple | list):
        parts = [replaced(each, change) for each in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    return value
