"""The host's clock, up to the end of a call's work or only until the call returns."""

from itertools import repeat

from orchestrator.protocol.replies import Samples, Wall
from orchestrator.worker.clock import perf_counter
from orchestrator.worker.devices import runtime
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers.base import Timer, with_waits

_TYPICAL_BLOCK_SECONDS = 0.004  # long enough to spread the last wait over many calls


class WallTimer(Timer):
    name = "wall"
    on_device = False
    waits_for_device = True

    def take(self, calls: int, samples: int) -> Samples:
        call, on_gpu = self.instance.call, runtime.started_cuda()
        wait = runtime.cuda_clocks["synchronize"] if on_gpu and self.waits_for_device else None
        taken, waits = [], []
        for _ in range(samples):
            self.lead_in()
            runtime.synchronize()
            waited = self.waited()
            block = repeat(None, calls)
            start = perf_counter()
            for _ in block:
                call()
            if wait:
                wait()
            taken.append((perf_counter() - start) / calls)
            waits.append((self.waited() - waited) / calls)
        runtime.synchronize()
        return with_waits(taken, waits)

    def typical(self) -> float:
        """A quick reading, to set beside one from the device."""
        (once,) = self.take(1, 1).seconds
        if self.instance.host.on_any_rank(once > _TYPICAL_BLOCK_SECONDS):
            return once
        calls = min(int(_TYPICAL_BLOCK_SECONDS / once), 50) if self.in_blocks else 1
        return sorted(self.take(calls, 3).seconds)[1]


class LaunchTimer(WallTimer):
    """The queue is drained before each block, and the parent keeps blocks too short to fill it."""

    waits_for_device = False


def typical_wall(instance: Instance) -> Wall:
    """A call that is clocked singly adds the device's time to the host's, so it is issued apart."""
    timer = WallTimer(instance, "warm")
    seconds = timer.typical()
    return Wall(seconds, seconds if timer.in_blocks else LaunchTimer(instance, "warm").typical())
