"""A call's work on the host must be done when it returns."""

from collections.abc import Sequence

from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.findings import Leftover

_BUSY_CALLS = 3  # after fewer calls, a busy thread may be a coincidence
_LEAST_BUSY_SECONDS = 3e-4  # less may be a thread pool going back to sleep
_LEAST_BUSY_SHARE = 0.1  # of the call; less would hardly change its time


def judge(leftovers: Sequence[Leftover], _: Expected) -> Judgement:
    busy = [
        each.busy_seconds
        for each in leftovers
        if each.busy_seconds > max(_LEAST_BUSY_SECONDS, _LEAST_BUSY_SHARE * each.call_seconds)
    ]
    if any(each.result_changed for each in leftovers):
        found = "that the result changed after that"
    elif len(busy) >= _BUSY_CALLS:
        found = f"other threads or processes busy for {min(busy) * 1e3:.3g} ms after that"
    else:
        return
    expected = "the work to be done when the call returns"
    advice = "Wait for that work inside the timed function."
    yield Fault("unfinished work", expected, found, advice, spoils_worker=True)
