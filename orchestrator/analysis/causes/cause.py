"""One thing that was seen to differ between two rows, and how its quantities are written."""

from typing import NamedTuple

_LONGEST_NAME = 80


class Cause(NamedTuple):
    seconds: float  # that it accounts for; negative for a gain, and 0 where that is not known
    text: str
    is_structural: bool = True  # something differs besides a time


def duration(seconds: float) -> str:
    unit, name = next((u for u in ((1, "s"), (1e-3, "ms")) if abs(seconds) >= u[0]), (1e-6, "us"))
    return f"{float(f'{seconds / unit:.3g}'):g} {name}"


def shortened(name: str) -> str:
    """That of a C++ template can fill a screen."""
    name = (
        name.removeprefix("void ")
        .replace("at::native::", "")
        .replace("(anonymous namespace)::", "")
    )
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def at(place: str | None) -> str:
    return f" at {place}" if place else ""
