"""Reads how long other programs have kept this thread from the CPU, which is no call's cost."""

import functools
import os

from orchestrator.worker import clock

_SCHEDULER_TOTALS = "/proc/thread-self/schedstat"  # gVisor has none


@functools.cache
def are_reported() -> bool:
    return os.path.exists(_SCHEDULER_TOTALS)


def so_far(has_one_core: bool) -> float:
    """Returns the seconds that this thread has waited for the CPU in all.

    On one core, the time that the process's other threads took is the call's own doing.
    """
    if not are_reported():
        return 0.0
    totals = os.open(_SCHEDULER_TOTALS, os.O_RDONLY)  # a benchmark may close what is kept open
    try:
        waited = int(os.read(totals, 64).split()[1]) / 1e9
    finally:
        os.close(totals)
    if has_one_core:
        return waited - (clock.process_time() - clock.thread_time())
    return waited
