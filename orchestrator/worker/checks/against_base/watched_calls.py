"""Watches the Python of one call, for its readings of a clock or the tensors that it passes on."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from orchestrator.worker import clock, user_code, values
from orchestrator.worker.counters.calls import backward_on_this_thread

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "now")
_MOST_DELAYS = 8  # so that a loop which polls the clock is not held up for long
# A delay is the sum of these, which is well beyond the noise of any time that spans it.
_DELAY_SECONDS = 0.1
_DELAY_SHARE = 0.1  # of the call so far


@contextlib.contextmanager
def delaying_clock_readings(readings: list[str]) -> Iterator[None]:
    """Waits before each reading of a clock or record of a CUDA event, and adds it to `readings`."""
    start = clock.monotonic()

    def delay(frame: FrameType, event: str, function: Any) -> None:
        name = function.__name__ if event == "c_call" else frame.f_code.co_qualname
        is_clock = event == "c_call" and name.removesuffix("_ns") in _CLOCKS
        is_event = event == "call" and name == "Event.record"
        if (is_clock or is_event) and len(readings) < _MOST_DELAYS:
            readings.append(name)
            clock.sleep(_DELAY_SECONDS + _DELAY_SHARE * (clock.monotonic() - start))

    with _profiled_by(delay):
        yield


def passes_on(call: Callable[[], object], tensor: Any) -> bool:
    """Makes the call, and says whether one of the user's functions got the tensor as an argument.

    It may lie in a list or a dict, but the attributes of an object are that object's own affair.
    """
    is_passed = False

    def look(frame: FrameType, event: str, _: Any) -> None:
        nonlocal is_passed
        if event == "call" and user_code.is_users(frame.f_code.co_filename):
            not_given = {"self", *frame.f_code.co_freevars}
            arguments = [each for name, each in frame.f_locals.items() if name not in not_given]
            with contextlib.suppress(RecursionError):  # a dict may hold itself
                is_passed |= values.overlaps(tensor, [*values.numeric_parts(arguments)])

    with _profiled_by(look):
        call()
    return is_passed


@contextlib.contextmanager
def _profiled_by(function: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    earlier = sys.getprofile()
    with backward_on_this_thread():
        sys.setprofile(function)
        try:
            yield
        finally:
            sys.setprofile(earlier)
