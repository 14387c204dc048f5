"""What every timer has in common: the steps before a call, which are never on the clock."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from orchestrator.protocol.replies import RecordsLost, Samples
from orchestrator.worker import devices
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers import cpu_waits


class Timer(ABC):
    """Times an instance's calls, with the device's cache "warm" or "cold"."""

    # What it runs in place of the call, such as a CUDA graph's replay. The gates check that too.
    replay: Callable[[], Any] | None = None

    def __init__(self, instance: Instance, cache: str) -> None:
        self.instance = instance
        self.cache = cache

    @property
    def in_blocks(self) -> bool:
        """Whether calls can be timed back to back, which needs there to be no step between them."""
        is_alone = self.instance.runtime.world_size == 1  # ranks meet at a barrier before each call
        return self.cache == "warm" and is_alone and not self.instance.has_prelude

    @abstractmethod
    def take(self, calls: int, samples: int) -> Samples | RecordsLost:
        """Times `samples` blocks of `calls` calls, and returns the seconds of a call in each."""

    def waited(self) -> float:
        """Returns how long other programs have kept this thread from the CPU so far."""
        return cpu_waits.so_far(has_one_core=self.instance.runtime.setup.threads == 1)

    def lead_in(self) -> None:
        """Does what must come before each block, off the clock."""
        self.instance.prelude()  # restores the inputs, and runs `b.before_each`
        if self.cache == "cold":
            devices.current.evict_cache()
        self.instance.runtime.barrier()


def with_waits(seconds: list[float], waits: list[float]) -> Samples:
    """Returns the samples, with each one's wait for the CPU if the system reports those."""
    return Samples(
        seconds, [max(each, 0.0) for each in waits] if cpu_waits.are_reported() else None
    )
