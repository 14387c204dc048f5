"""Reads the fields that only some rows have. A value of the wrong type counts as absent."""

from collections.abc import Mapping
from typing import Any, TypedDict


class Kernel(TypedDict):
    name: str | None
    calls: float | None
    seconds: float | None
    share: float | None  # of the time of all the row's kernels
    place: str | None
    op: str | None
    phase: str | None  # "forward" or "backward", in a row that was timed in place
    grid: str | None
    block: str | None
    registers: float | None
    sharedBytes: float | None
    occupancy: float | None  # from 0 to 1
    digest: str | None


def error(row: Mapping[str, Any]) -> float | None:
    return _amount(row.get("error"))


def host_seconds(row: Mapping[str, Any]) -> float | None:
    return _amount(row.get("host_seconds"))


def process_host_seconds(row: Mapping[str, Any]) -> list[float]:
    amounts = map(_amount, _items(row.get("process_host_seconds")))
    return [each for each in amounts if each is not None]


def kernels(row: Mapping[str, Any]) -> list[Kernel]:
    """Lists a row's kernels, the slowest first and those with no time last."""
    details = [each for each in _items(row.get("kernel_details")) if isinstance(each, dict)]
    total = sum(_amount(each.get("seconds")) or 0 for each in details)
    found = [_kernel(each, total) for each in details]
    return sorted(found, key=lambda kernel: -(kernel["seconds"] or 0))


def kernel_names(row: Mapping[str, Any]) -> list[str]:
    """Names each of a row's kernels once. It may name more than it has details of."""
    names = [*(kernel["name"] for kernel in kernels(row)), *_items(row.get("kernel_names"))]
    return list(dict.fromkeys(filter(None, map(_text, names))))


def _kernel(details: Mapping[str, object], total_seconds: float) -> Kernel:
    seconds = _amount(details.get("seconds"))
    return Kernel(
        name=_text(details.get("name")),
        calls=_amount(details.get("calls")),
        seconds=seconds,
        share=seconds / total_seconds if seconds is not None and total_seconds else None,
        place=_text(details.get("place")),
        op=_text(details.get("op")),
        phase=_text(details.get("phase")),
        grid=_dimensions(details.get("grid")),
        block=_dimensions(details.get("block")),
        registers=_amount(details.get("registers")),
        sharedBytes=_amount(details.get("shared_bytes")),
        occupancy=_amount(details.get("occupancy")),
        digest=_text(details.get("digest")),
    )


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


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
