"""Collects the finer phases of a sample from wherever they happen."""

from orchestrator.light_typing import Any, Callable
from orchestrator.worker import clock

_seconds: dict[str, float] = {}


def add(name: str, seconds: float) -> None:
    """Adds time to the phase of this name."""
    _seconds[name] = _seconds.get(name, 0.0) + seconds


def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function so that its time is added to the phase of this name."""

    def timed_function(*arguments: Any, **options: Any) -> Any:
        start = clock.monotonic()
        try:
            return function(*arguments, **options)
        finally:
            add(name, clock.monotonic() - start)

    return timed_function


def drain() -> dict[str, float]:
    """Returns the seconds of each phase that were added since the last call."""
    drained = dict(_seconds)
    _seconds.clear()
    return drained
