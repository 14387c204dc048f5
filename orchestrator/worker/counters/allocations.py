"""Counts the tensors that each call allocates, on the host and on the GPU."""

import bisect
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from orchestrator.protocol.replies import Finding
from orchestrator.worker import devices
from orchestrator.worker.compat.torch_internals import profiler_events
from orchestrator.worker.counters import Counted, extremes
from orchestrator.worker.instance import Instance

_LARGEST_SCALAR = 16
_CALL = "orchestrator: counted call"


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    totals = []
    if "torch" in sys.modules:
        totals = _of_calls(instance.call, calls)
    elif instance.has_allocation_budget and "numpy" not in sys.modules:  # nothing can make a tensor
        totals = [(0, 0)]
    by_call = [{"allocations": number, "allocated_bytes": size} for number, size in totals]
    return Counted(by_call, (Finding("allocations", extremes(by_call).most),))


def _of_calls(call: Callable[[], Any], turns: Iterable[object]) -> list[tuple[int, int]]:
    """Allocations and their bytes. The profiler also sees inside composite and compiled ops."""
    autograd = sys.modules["torch"].autograd
    profiler, cpu = autograd.profiler, autograd.DeviceType.CPU
    on_gpu = []
    with profiler.profile(profile_memory=True, use_kineto=True) as profile:
        for _ in turns:
            count_before, bytes_before = devices.current.allocation_totals()
            with profiler.record_function(_CALL):
                result = call()
            count_after, bytes_after = devices.current.allocation_totals()
            del result
            on_gpu.append((count_after - count_before, bytes_after - bytes_before))
    on_host = (_host_allocations(each, cpu) for each in _by_call(profiler_events(profile)))
    return [
        (count + len(sizes), size + sum(sizes))
        for (count, size), sizes in zip(on_gpu, on_host, strict=True)
    ]


def _by_call(events: list[Any]) -> list[list[Any]]:
    spans = sorted((each.start_ns(), each.end_ns()) for each in events if each.name() == _CALL)
    starts = [start for start, _ in spans]
    by_call: list[list[Any]] = [[] for _ in spans]
    for event in events:
        call = bisect.bisect_right(starts, event.start_ns()) - 1
        if call >= 0 and event.start_ns() <= spans[call][1]:
            by_call[call].append(event)
    return by_call


def _host_allocations(events: list[Any], cpu: Any) -> list[int]:
    """Leaves out the tensors that torch wraps Python numbers in, as for `x.mul_(2)`.

    Those are tiny and freed within the call. They are made outside any op, or by an op casting one.
    """
    memory = [each for each in events if each.name() == "[memory]" and each.device_type() == cpu]
    ops = [each for each in events if each.name().startswith("aten::")]
    tiny_frees = sum(-_LARGEST_SCALAR <= event.nbytes() < 0 for event in memory)
    sizes = []
    for event in memory:
        if 0 < event.nbytes() <= _LARGEST_SCALAR and tiny_frees:
            moment = event.start_ns()
            within = [op.name() for op in ops if op.start_ns() <= moment <= op.end_ns()]
            if not within or "aten::to" in within[1:]:
                tiny_frees -= 1
                continue
        if event.nbytes() > 0:
            sizes.append(event.nbytes())
    return sizes
