"""One thing that was seen to differ between two rows, and how its quantities are written."""

from collections.abc import Sequence
from typing import NamedTuple


class Cause(NamedTuple):
    """One line of an explanation, with the time that it accounts for."""

    seconds: float  # negative for a speed-up, and 0 where it is not known
    text: str
    is_exact: bool = True  # something differs besides a time


class Change(NamedTuple):
    """The two times whose difference is to be explained."""

    base: float
    new: float

    @property
    def seconds(self) -> float:
        return self.new - self.base


def duration(seconds: float) -> str:
    """Formats seconds to three significant digits, with no trailing zeros, as in "1.5 ms"."""
    units = (1, "s"), (1e-3, "ms"), (1e-6, "us")
    unit, name = next((each for each in units if abs(seconds) >= each[0]), (1e-9, "ns"))
    return f"{float(f'{seconds / unit:.3g}'):g} {name}"


def durations(before: float, after: float) -> str:
    """Formats a change of time, as in "2 us -> 3 us". A time of zero reads "nothing"."""
    return " -> ".join(duration(each) if each else "nothing" for each in (before, after))


def at(place: str | None) -> str:
    """Gives " at FILE:LINE" to append to a phrase, or nothing if the place is not known."""
    return f" at {place}" if place else ""


def first_names(names: Sequence[str], most: int) -> str:
    """Lists up to `most` names and counts the rest, as in "a, b and 3 more"."""
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed
