"""Reads the fields that only some rows have. A value of the wrong type counts as absent."""

from collections.abc import Mapping
from typing import Any, TypedDict


class Kernel(TypedDict):
    name: str | None
    calls: float | None
    seconds: float | None
    grid: str | None
    block: str | None
    registers: float | None
    sharedBytes: float | None
    occupancy: float | None  # from 0 to 1
    digest: str | None


def error(row: Mapping[str, Any]) -> float | None:
    return _amount(row.get("error"))


def kernels(row: Mapping[str, Any]) -> list[Kernel]:
    details = row.get("kernel_details")
    if not isinstance(details, list):
        return []
    return [_kernel(each) for each in details if isinstance(each, dict)]


def _kernel(details: Mapping[str, object]) -> Kernel:
    return Kernel(
        name=_text(details.get("name")),
        calls=_amount(details.get("calls")),
        seconds=_amount(details.get("seconds")),
        grid=_dimensions(details.get("grid")),
        block=_dimensions(details.get("block")),
        registers=_amount(details.get("registers")),
        sharedBytes=_amount(details.get("shared_bytes")),
        occupancy=_amount(details.get("occupancy")),
        digest=_text(details.get("digest")),
    )


def _amount(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
        return value
    return None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _dimensions(value: object) -> str | None:
    sizes = value if isinstance(value, list) else [value]
    if not sizes or None in map(_amount, sizes):
        return None
    return "\N{MULTIPLICATION SIGN}".join(map(str, sizes))
