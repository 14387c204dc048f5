"""Finds memory that grows with every call, before thousands of samples turn that into a crash."""

import ctypes
import gc
import itertools
import sys

from orchestrator.protocol.findings import Growth
from orchestrator.protocol.replies import RecordsLost
from orchestrator.worker import clock, devices
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers import cupti

# The least growth a call that counts. The smallest host tensor takes more; a list's slot, less.
_LEAST_BYTES = {"host": 256, "GPU": 1}

# A bounded cache grows at first too. It has until one of these to level off.
_MOST_CALLS = 2048
_MOST_BYTES = 2**29
_MOST_SECONDS = 2.0
_FEWEST_CALLS = 8  # even if they pass those limits, so that growth is seen in several rounds
# glibc counts the freed blocks in a thread's cache as in use, which is up to 7 of each of 64 small
# sizes. A slow call runs out of time while that cache is still filling.
_MALLOC_CACHE_BYTES = 2**18
_CONTROL_ROUND = 2  # when CUPTI's own leak is measured; most calls have levelled off by then
_CONTROL_LAUNCHES = 256  # enough for a few bytes a launch to show
_MOST_TRACES = 4  # one that lost records is made again


class _MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo`. Its figures wrap at 4 GiB, which differences survive."""

    _fields_ = [(f"field_{number}", ctypes.c_uint) for number in range(10)]


_mallinfo = ctypes.CDLL(None).mallinfo
_mallinfo.restype = _MallocInfo


def probe(_: Checker, instance: Instance) -> tuple[Growth, ...]:
    """Returns the growth of each kind of memory that never levelled off."""
    gc.freeze()  # so that a collection walks what the calls made, and not all of torch
    try:
        return _growth(instance)
    finally:
        gc.unfreeze()


def _growth(instance: Instance) -> tuple[Growth, ...]:
    """Doubles the calls for as long as some memory has grown in every round."""
    growing, least = dict.fromkeys(_LEAST_BYTES, 0), dict(_LEAST_BYTES)
    calls, total_calls, total_bytes = 1, 0, 0
    seconds = 0.0  # of calls alone: in a large process, collections would use them all up
    for number in itertools.count():
        if not instance.runtime.on_any_rank(bool(growing)):
            break
        if number == _CONTROL_ROUND:
            least["host"] += _kept_by_profiler(instance)
        is_suspect = total_calls > 1  # a collection takes too long to do without cause
        before = _live_bytes(collect=is_suspect)
        start = clock.monotonic()
        for _call in range(calls):
            instance.prelude()
            instance.call()
        devices.synchronize()
        seconds += clock.monotonic() - start
        after = _live_bytes(collect=is_suspect)
        grown = {"GPU": after["GPU"] - before["GPU"]}
        grown["host"] = ctypes.c_int(after["host"] - before["host"]).value
        growing = {
            memory: grown[memory] // calls
            for memory in growing
            if grown[memory] >= least[memory] * calls
        }
        total_calls += calls
        total_bytes += max(grown.values())
        is_spent = instance.runtime.on_any_rank(
            total_bytes > _MOST_BYTES or seconds > _MOST_SECONDS
        )
        if total_calls >= _MOST_CALLS or (is_spent and total_calls >= _FEWEST_CALLS):
            break
        fastest = instance.runtime.most_of_any_rank(max([1, *growing.values()]))
        calls = min(2 * calls, max(1, _MOST_BYTES // 4 // fastest))
    if growing.get("host", 0) * total_calls < _MALLOC_CACHE_BYTES:
        growing.pop("host", None)
    return tuple(Growth(memory, size, total_calls) for memory, size in growing.items())


def _kept_by_profiler(instance: Instance) -> int:
    """Returns the bytes of host memory that CUPTI itself leaks in one call.

    Once CUPTI has traced and a CUDA graph has then been made, every launch leaks 32 bytes.
    """
    if not devices.current.is_in_use() or not cupti.has_traced():
        return 0
    scratch = sys.modules["torch"].zeros(1, device="cuda")
    for _ in range(2):  # the first time warms it up
        before = _live_bytes(collect=False)["host"]
        for _launch in range(_CONTROL_LAUNCHES):
            scratch.zero_()
        grown = ctypes.c_int(_live_bytes(collect=False)["host"] - before).value
    by_launch = max(round(grown / _CONTROL_LAUNCHES), 0)
    if not instance.runtime.on_any_rank(by_launch > 0):
        return 0
    for _ in range(_MOST_TRACES):
        traced = cupti.tracer().trace_calls(cupti.after_each(instance.prelude, 1), instance.call)
        if not instance.runtime.on_any_rank(isinstance(traced, RecordsLost)):
            break
    return 0 if isinstance(traced, RecordsLost) else by_launch * len(traced[0])


def _live_bytes(collect: bool) -> dict[str, int]:
    devices.synchronize()
    if collect:
        gc.collect()
    return {"GPU": devices.current.held_bytes(), "host": _host_bytes()}


def _host_bytes() -> int:
    info = _mallinfo()
    return int(info.field_4 + info.field_7)  # mapped blocks, and heap in use
