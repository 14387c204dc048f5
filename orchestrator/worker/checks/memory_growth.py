"""Finds memory that grows with every call, before thousands of samples turn that into a crash."""

import ctypes
import gc

from orchestrator.protocol.findings import Growth
from orchestrator.worker import clock, devices
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.instance import Instance

# The least growth a call that counts. The smallest host tensor takes more; a list's slot, less.
_LEAST_BYTES = {"host": 256, "GPU": 1}

# A bounded cache grows at first too. It has until one of these to level off.
_MOST_CALLS, _MOST_BYTES, _MOST_SECONDS = 2048, 2**29, 2.0
_FEWEST_CALLS = 8


class _MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo`. Its figures wrap at 4 GiB, which differences survive."""

    _fields_ = [(f"field_{number}", ctypes.c_uint) for number in range(10)]


_mallinfo = ctypes.CDLL(None).mallinfo
_mallinfo.restype = _MallocInfo


def probe(_: Checker, instance: Instance) -> tuple[Growth, ...]:
    gc.freeze()  # so that a collection walks what the calls made, and not all of torch
    try:
        return _growth(instance)
    finally:
        gc.unfreeze()


def _growth(instance: Instance) -> tuple[Growth, ...]:
    """Doubles the calls for as long as some memory has grown in every round."""
    growing = dict.fromkeys(_LEAST_BYTES, 0)
    calls, total_calls, total_bytes = 1, 0, 0
    seconds = 0.0  # of calls alone: in a large process, collections would use them all up
    while instance.runtime.on_any_rank(bool(growing)):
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
            if grown[memory] >= _LEAST_BYTES[memory] * calls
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
    return tuple(Growth(memory, size, total_calls) for memory, size in growing.items())


def _live_bytes(collect: bool) -> dict[str, int]:
    devices.synchronize()
    if collect:
        gc.collect()
    return {"GPU": devices.current.held_bytes(), "host": _host_bytes()}


def _host_bytes() -> int:
    info = _mallinfo()
    return int(info.field_4 + info.field_7)  # mapped blocks, and heap in use
