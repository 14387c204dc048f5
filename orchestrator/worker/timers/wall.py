"""Times calls by the host's clock, up to the end of their work on the device."""

from itertools import repeat

from orchestrator.protocol.replies import Samples
from orchestrator.worker import devices
from orchestrator.worker.clock import perf_counter
from orchestrator.worker.timers.base import Timer, with_waits

_TYPICAL_BLOCK_SECONDS = 0.004  # long enough to spread the last wait over many calls
_MOST_TYPICAL_CALLS = 50  # in such a block, so that its launches do not fill the device's queue


class WallTimer(Timer):
    waits_for_device = True

    def take(self, calls: int, samples: int) -> Samples:
        call = self.instance.call
        wait = devices.current.waiter() if self.waits_for_device else None
        taken, waits = [], []
        for _ in range(samples):
            self.lead_in()
            devices.synchronize()
            waited = self.waited()
            block = repeat(None, calls)
            start = perf_counter()
            for _ in block:
                call()
            if wait:
                wait()
            taken.append((perf_counter() - start) / calls)
            waits.append((self.waited() - waited) / calls)
        devices.synchronize()
        return with_waits(taken, waits)

    def typical(self) -> float:
        """Returns a quick reading of a call's seconds, to set beside one from the device."""
        (once,) = self.take(1, 1).seconds
        if self.instance.runtime.on_any_rank(once > _TYPICAL_BLOCK_SECONDS):
            return once
        calls = (
            min(int(_TYPICAL_BLOCK_SECONDS / once), _MOST_TYPICAL_CALLS) if self.in_blocks else 1
        )
        if self.instance.is_brief:
            return min(once, *self.take(calls, 1).seconds)
        return sorted(self.take(calls, 3).seconds)[1]


TIMER = WallTimer
