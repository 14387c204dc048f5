"""Reduces a row's samples in the ways that timers offer."""

import math
import statistics
from collections.abc import Callable, Iterable
from typing import Any

_BY_MODE: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}


def summary(times: list[float], quantiles: Iterable[Any] | None, mode: str) -> Any:
    """Summarises the times as Triton's `do_bench` does, and raises the same errors."""
    assert mode in _BY_MODE, f"return_mode must be one of {', '.join(_BY_MODE)}"
    if quantiles is None:
        return _BY_MODE[mode](times)
    found = [quantile(times, each) for each in quantiles]
    return found[0] if len(found) == 1 else found


def quantile(times: list[float], share: Any) -> Any:
    if not 0 <= share <= 1:
        raise ValueError("Quantiles must be in the range [0, 1]")
    ordered, place = sorted(times), share * (len(times) - 1)
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place - math.floor(place))


def exactly(count: int | None, times: list[float]) -> list[float]:
    """Returns `count` samples, picked evenly by rank to keep their distribution."""
    if count is None:
        return times
    ordered = sorted(times)
    return [ordered[int((each + 0.5) * len(ordered) / count)] for each in range(count)]
