"""Counts the tensors that each call allocates, and the most that it holds, on host and GPU."""

import bisect
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from orchestrator.protocol.replies import Finding
from orchestrator.worker import devices, values
from orchestrator.worker.compat.torch_internals import profiler_events
from orchestrator.worker.counters import Counted, extremes
from orchestrator.worker.instance import Instance

_NAMES = "allocations", "allocated_bytes", "peak_bytes"
_CALL = "orchestrator: counted call"


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    totals = []
    if "torch" in sys.modules:
        totals = _totals_by_call(instance.call, calls)
    elif instance.has_allocation_budget and "numpy" not in sys.modules:  # nothing can make a tensor
        totals = [(0, 0, 0)]
    by_call = [dict(zip(_NAMES, each, strict=True)) for each in totals]
    return Counted(by_call, (Finding("allocations", extremes(by_call).most),))


def _totals_by_call(call: Callable[[], Any], turns: Iterable[object]) -> list[tuple[int, int, int]]:
    """Returns each call's figures, in the order of `_NAMES`.

    The GPU's come from its allocator. The host's come from the profiler, which also sees inside
    composite and compiled ops.
    """
    autograd = sys.modules["torch"].autograd
    profiler, cpu = autograd.profiler, autograd.DeviceType.CPU
    on_gpu = []
    with profiler.profile(profile_memory=True, use_kineto=True) as profile:
        for _ in turns:
            count_before, bytes_before = devices.current.allocation_totals()
            held = devices.current.reset_peak()
            with profiler.record_function(_CALL):
                result = call()
            count_after, bytes_after = devices.current.allocation_totals()
            peak = devices.current.peak_bytes() - held
            del result
            on_gpu.append((count_after - count_before, bytes_after - bytes_before, peak))
    totals = []
    for (count, size, peak), events in zip(
        on_gpu, _events_by_call(profiler_events(profile)), strict=True
    ):
        sizes = _host_allocations(events, cpu)
        totals.append((count + len(sizes), size + sum(sizes), peak + _host_peak(events, cpu)))
    return totals


def _host_memory_events(events: list[Any], cpu: Any) -> list[Any]:
    return [each for each in events if each.name() == "[memory]" and each.device_type() == cpu]


def _host_peak(events: list[Any], cpu: Any) -> int:
    memory = _host_memory_events(events, cpu)
    sizes = (each.nbytes() for each in sorted(memory, key=lambda event: event.start_ns()))
    tensors = (size for size in sizes if abs(size) > values.LARGEST_SCALAR_BYTES)
    return max(itertools.accumulate(tensors, initial=0))


def _events_by_call(events: list[Any]) -> list[list[Any]]:
    spans = sorted((each.start_ns(), each.end_ns()) for each in events if each.name() == _CALL)
    starts = [start for start, _ in spans]
    by_call: list[list[Any]] = [[] for _ in spans]
    for event in events:
        call = bisect.bisect_right(starts, event.start_ns()) - 1
        if call >= 0 and event.start_ns() <= spans[call][1]:
            by_call[call].append(event)
    return by_call


def _host_allocations(events: list[Any], cpu: Any) -> list[int]:
    """Returns the size of each tensor that one call allocated on the host.

    It leaves out those that torch wraps Python numbers in, as for `x.mul_(2)`. They are tiny and
    freed within the call, and are made outside any op, or by an op that casts one.
    """
    memory = _host_memory_events(events, cpu)
    ops = [each for each in events if each.name().startswith("aten::")]
    tiny_frees = sum(-values.LARGEST_SCALAR_BYTES <= event.nbytes() < 0 for event in memory)
    sizes = []
    for event in memory:
        if 0 < event.nbytes() <= values.LARGEST_SCALAR_BYTES and tiny_frees:
            moment = event.start_ns()
            within = [op.name() for op in ops if op.start_ns() <= moment <= op.end_ns()]
            if not within or "aten::to" in within[1:]:
                tiny_frees -= 1
                continue
        if event.nbytes() > 0:
            sizes.append(event.nbytes())
    return sizes
