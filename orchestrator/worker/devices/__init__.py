"""What differs from one kind of device to the next, and the one that this process was given."""

from orchestrator.light_typing import Any, Callable
from orchestrator.protocol.catalog import implementation


class Device:
    """These answers are right for a CPU. Each device's module defines a subclass as `DEVICE`."""

    collectives = "gloo"  # torch.distributed's backend

    def start(self, torch: Any) -> Any:
        """Returns the torch.device."""
        return torch.device("cpu")

    def is_in_use(self) -> bool:
        """Whether it has a queue and memory apart from the host's, and this process uses them."""
        return False

    def waiter(self) -> Callable[[], None] | None:
        """What waits for its queue, with nothing around it that a clock would count."""
        return None

    def evict_cache(self) -> None:
        raise NotImplementedError

    def held_bytes(self) -> int:
        return 0

    def cached_bytes(self) -> int:
        """What its allocator keeps for later tensors, and so withholds from other processes."""
        return 0

    def allocation_totals(self) -> tuple[int, int]:
        """How many tensors it has ever allocated, and their bytes."""
        return 0, 0

    def reset_peak(self) -> int:
        """Returns what `peak_bytes` now starts from."""
        return 0

    def peak_bytes(self) -> int:
        return 0

    def has_run_out_of_memory(self) -> bool:
        """At any time so far, even if the error was caught."""
        return False

    def poison_free_memory(self) -> None:
        """Fills it with NaN bytes."""

    def release_free_memory(self) -> None:
        """Gives it back to the driver."""

    def versions(self) -> dict[str, str]:
        return {}

    def target(self) -> str | None:
        """What Triton compiles for."""
        return None


current = Device()


def select(name: str) -> None:
    global current
    current = implementation("worker.devices", name).DEVICE()


def synchronize() -> None:
    if wait := current.waiter():
        wait()
