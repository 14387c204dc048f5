"""What a script's call of a timer is reduced to, and who is told of it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol


class Timed(NamedTuple):
    """The function that a script has asked a timer to time, and how to time it."""

    call: Callable[[], Any]
    before_each: tuple[Callable[[], object], ...] = ()  # run before each call, off the clock
    timer: str | None = None
    cache: str | None = None
    name: str | None = None  # where the script gives one
    named: dict[str, Any] | None = None  # parameters for the row's id, where the script gives any
    # Runs the script's real timer, where only that can answer. The recipient calls it once,
    # whether or not the row was measured: after any measuring, and before it reseeds.
    real_timer: Callable[[], object] | None = None


class Recipient(Protocol):
    """Receives a script's calls of timers. `scripts.runner.ScriptRunner` makes rows of them."""

    def is_scripts_call(self) -> bool:
        """Whether the call being made should be a row. If not, the real timer gets it."""

    def samples_of(self, timed: Timed) -> list[float]:
        """Makes a row, and returns its samples in seconds."""

    def run_point(self, function: Any, benchmark: Any, given: dict[str, Any]) -> Any:
        """Calls `function(**given)` for one point of a sweep such as `perf_report`'s."""
