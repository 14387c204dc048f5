"""What a script's call of a timer is reduced to, and who is told of it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol


class Timed(NamedTuple):
    call: Callable[[], Any]
    before_each: tuple[Callable[[], object], ...] = ()  # run before each call, off the clock
    timer: str | None = None
    cache: str | None = None
    name: str | None = None  # where the script gives one
    named: dict[str, Any] | None = None
    # Runs the script's real timer, where only that can answer. The recipient calls it once,
    # whether or not the row was measured: after any measuring, and before it reseeds.
    real_timer: Callable[[], object] | None = None


class Recipient(Protocol):
    def is_scripts_call(self) -> bool: ...
    def samples_of(self, timed: Timed) -> list[float]: ...
    def run_point(self, function: Any, benchmark: Any, given: dict[str, Any]) -> Any: ...
