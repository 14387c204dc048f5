"""What every timer has in common: the steps before a call, which are never on the clock."""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from orchestrator.protocol.replies import RecordsLost, Samples
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers import cpu_waits


class Timer(ABC):
    name: str
    on_device = True
    replay: Callable[[], Any] | None = None  # what it runs in place of the call, to be checked too

    def __init__(self, instance: Instance, cache: str) -> None:
        self.instance = instance
        self.cache = cache

    @property
    def in_blocks(self) -> bool:
        is_alone = self.instance.host.world_size == 1  # ranks meet at a barrier before each call
        return self.cache == "warm" and is_alone and not self.instance.has_prelude

    @abstractmethod
    def take(self, calls: int, samples: int) -> Samples | RecordsLost:
        """Seconds a call, for each of `samples` blocks of `calls`."""

    def waited(self) -> float:
        return cpu_waits.so_far(has_one_core=self.instance.host.setup.threads == 1)

    def lead_in(self) -> None:
        self.instance.prelude()
        if self.cache == "cold":
            # By reading: writing would leave dirty lines for the timed kernel to pay for.
            _larger_than_l2().sum()
        self.instance.host.barrier()


def with_waits(seconds: list[float], waits: list[float]) -> Samples:
    return Samples(
        seconds, [max(each, 0.0) for each in waits] if cpu_waits.are_reported() else None
    )


@functools.cache
def _larger_than_l2() -> Any:
    torch = sys.modules["torch"]
    l2_bytes = torch.cuda.get_device_properties().L2_cache_size
    return torch.ones(l2_bytes, dtype=torch.float32, device="cuda")  # four times its size
