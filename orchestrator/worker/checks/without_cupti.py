"""Inspects a call where CUPTI is denied, or is held by another tool such as Nsight Systems.

Run as a module, for `doctor`, it prints whether CUPTI can trace here.
"""

import functools
import sys
from collections.abc import Callable
from statistics import median

from orchestrator.protocol.replies import DeviceWork, Evidence, Finding, Inspection, RecordsLost
from orchestrator.worker import clock, devices
from orchestrator.worker.compat.torch_internals import spin_gpu
from orchestrator.worker.devices.cuda import clocks
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers import cupti

_TRACES = 4  # after each failure the tracer allows for more skew of the device's clock
_TRIES = 5  # readings, so that their median ignores a disturbed one
_CYCLES_A_SECOND = 3e9  # no card's clock is faster
# The device spins for twice the time that the host takes to issue a call, within these limits.
_LEAST_HEAD_START = 2e-4
_MOST_HEAD_START = 0.02
_SHORTEST_KERNEL = 0.5e-6  # an empty kernel put 1.5 us between two events, and a view 0.03 at most
_LONGEST_IDLE_WAIT = 50e-6  # waiting for an idle device took 11 to 15 us


@functools.cache
def why_unavailable() -> str | None:
    """Returns why this process cannot trace the GPU, or None if a trace of markers works."""
    for _ in range(_TRACES):
        traced = cupti.tracer().trace_calls([None], _nothing)
        if not isinstance(traced, RecordsLost):
            return None
        why = traced.detail
    return why


def applies(instance: Instance) -> bool:
    """Whether any rank lacks CUPTI. All ranks must then make the same calls, so none traces."""
    return instance.runtime.on_any_rank(why_unavailable() is not None)


def inspection(instance: Instance, evidence: Evidence) -> Inspection:
    """Finds whether events can time the call, and tells the gates that there is no trace."""
    lost = RecordsLost(why_unavailable() or "CUPTI recorded nothing on another rank")
    issue_seconds, left_running = _host_seconds(instance)
    head_start = min(max(2 * issue_seconds, _LEAST_HEAD_START), _MOST_HEAD_START)
    idle = _seconds_between_events(_nothing, _nothing, _LEAST_HEAD_START)
    busy = _seconds_between_events(instance.prelude, instance.call, head_start)
    uses_stream = instance.runtime.on_any_rank(busy - idle > _SHORTEST_KERNEL)
    escapes = instance.runtime.on_any_rank(left_running > _LONGEST_IDLE_WAIT)
    work = DeviceWork((), (), is_traced=False, suits_events=uses_stream and not escapes)
    found = Finding("untimed_work", lost), Finding("kernel_names", lost)
    return Inspection(work, evidence.plus(*found))


def _host_seconds(instance: Instance) -> tuple[float, float]:
    """Returns how long a call takes to issue, and how long other streams outlast the current."""
    stream = sys.modules["torch"].cuda.current_stream()
    issuing, left_running = [], []
    for _ in range(_TRIES):
        instance.prelude()
        devices.synchronize()
        start = clock.monotonic()
        instance.call()
        issuing.append(clock.monotonic() - start)
        stream.synchronize()
        start = clock.monotonic()
        devices.synchronize()
        left_running.append(clock.monotonic() - start)
    return median(issuing), min(left_running)


def _seconds_between_events(
    prelude: Callable[[], object], call: Callable[[], object], head_start: float
) -> float:
    """Times a call by events, queued while the device spins so that the host's time is left out."""
    start, end = (clocks["Event"](enable_timing=True) for _ in range(2))
    seconds = []
    for _ in range(_TRIES):
        prelude()
        spin_gpu(int(head_start * _CYCLES_A_SECOND))
        clocks["record"](start)
        call()
        clocks["record"](end)
        devices.synchronize()
        seconds.append(clocks["elapsed_time"](start, end) / 1e3)
    return float(median(seconds))


def _nothing() -> None:
    pass


if __name__ == "__main__":
    torch = __import__("torch")
    devices.select("cuda")
    devices.current.start(torch)
    print(f"traces: {why_unavailable() is None}")
