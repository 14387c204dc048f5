"""Collects the finer phases of a sample from wherever they happen."""

from orchestrator.light_typing import Any, Callable
from orchestrator.worker import clock

_seconds: dict[str, float] = {}


def add(name: str, seconds: float) -> None:
    _seconds[name] = _seconds.get(name, 0.0) + seconds


def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def timed_function(*arguments: Any, **options: Any) -> Any:
        start = clock.monotonic()
        try:
            return function(*arguments, **options)
        finally:
            add(name, clock.monotonic() - start)

    return timed_function


def drain() -> dict[str, float]:
    """What was added since the last call."""
    drained = dict(_seconds)
    _seconds.clear()
    return drained
