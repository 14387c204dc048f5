"""One thing that was seen to differ between two rows, and how its quantities are written."""

from typing import NamedTuple


class Cause(NamedTuple):
    seconds: float  # that it accounts for; negative for a gain, and 0 where that is not known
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
    units = (1, "s"), (1e-3, "ms"), (1e-6, "us")
    unit, name = next((each for each in units if abs(seconds) >= each[0]), (1e-9, "ns"))
    return f"{float(f'{seconds / unit:.3g}'):g} {name}"


def durations(before: float, after: float) -> str:
    return " -> ".join(duration(each) if each else "nothing" for each in (before, after))


def at(place: str | None) -> str:
    return f" at {place}" if place else ""
