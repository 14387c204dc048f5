"""Finds kernels on another stream that the current one never waits for.

A check waits for the whole device, so it sees a right result where the next kernel would not.
"""

import gc
import sys

from orchestrator.protocol.replies import RecordsLost
from orchestrator.worker import devices
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.compat.torch_internals import spin_gpu
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers import cupti

_DELAY_CYCLES = 20_000_000  # about 10 ms, in which the host can issue the whole call
_SLACK_NS = 2000  # for the skew between two streams' timestamps
_TRIES = 4  # a trace that lost records is made again


def probe(_: Checker, instance: Instance) -> tuple[str, ...] | RecordsLost | None:
    """Delays the other streams, and names their kernels that outlast the current stream's work."""
    if not devices.current.is_in_use() or instance.runtime.world_size > 1:
        return None
    cuda = sys.modules["torch"].cuda
    tracer, current = cupti.tracer(), cuda.current_stream()
    held = {each for each in gc.get_objects() if type(each) is cuda.Stream}
    others = held - {current, tracer.stream}

    def call() -> None:
        spin_gpu(_DELAY_CYCLES // 2)  # a stream that the call makes for itself queues behind this
        for stream in others:
            with cuda.stream(stream):
                spin_gpu(_DELAY_CYCLES)
        instance.call()
        spin_gpu(1)

    for _try in range(_TRIES):
        by_call = tracer.trace_calls(cupti.after_each(instance.prelude, 1), call)
        if not isinstance(by_call, RecordsLost):
            *work, end = by_call[0][1 + len(others) :]
            elsewhere = (each for each in work if each.stream != end.stream)
            return cupti.names_of(
                each for each in elsewhere if each.end_ns > end.start_ns + _SLACK_NS
            )
    assert isinstance(by_call, RecordsLost)
    return by_call
