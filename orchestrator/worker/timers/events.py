"""Times calls by CUDA events, which see only the current stream and count its idle gaps."""

from collections.abc import Callable
from typing import Any

from orchestrator.protocol.replies import Samples
from orchestrator.worker import devices
from orchestrator.worker.compat.torch_internals import spin_gpu
from orchestrator.worker.devices.cuda import clocks
from orchestrator.worker.timers.base import Timer, with_waits

# The device first spins for about 100 us, so that the call is queued before the clock starts.
_HEAD_START_CYCLES = 200_000


class EventTimer(Timer):
    def take(self, calls: int, samples: int) -> Samples:
        block, record = self.block(calls), clocks["record"]
        start, end = (clocks["Event"](enable_timing=True) for _ in range(2))
        taken, waits = [], []
        for _ in range(samples):
            self.lead_in()
            waited = self.waited()
            spin_gpu(_HEAD_START_CYCLES)
            record(start)
            block()
            record(end)
            waits.append((self.waited() - waited) / calls)  # the device may have stood idle
            devices.synchronize()
            taken.append(clocks["elapsed_time"](start, end) / 1e3 / calls)
        return with_waits(taken, waits)

    def block(self, calls: int) -> Callable[[], Any]:
        """Returns the function that is run between the two events."""
        call = self.instance.call

        def make_calls() -> None:
            for _ in range(calls):
                call()

        return make_calls


TIMER = EventTimer
