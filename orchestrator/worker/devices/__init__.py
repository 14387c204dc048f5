"""What differs from one kind of device to the next, and the one that this process was given."""

from orchestrator.light_typing import Any, Callable
from orchestrator.protocol.catalog import implementation


class Device:
    """A kind of device, with the answers for a CPU. Each device's module defines its `DEVICE`."""

    collectives = "gloo"  # torch.distributed's backend

    def start(self, torch: Any) -> Any:
        """Makes the device ready for use, and returns its torch.device."""
        return torch.device("cpu")

    def is_in_use(self) -> bool:
        """Whether it has a queue and memory apart from the host's, and this process uses them."""
        return False

    def waiter(self) -> Callable[[], None] | None:
        """Returns the bare function that waits for its queue, or None if it has no queue."""
        return None

    def evict_cache(self) -> None:
        """Pushes a call's data out of the device's last-level cache."""
        raise NotImplementedError

    def held_bytes(self) -> int:
        """Returns the size of the tensors that are alive on it."""
        return 0

    def cached_bytes(self) -> int:
        """Returns what its allocator keeps for later tensors, and so withholds from others."""
        return 0

    def allocation_totals(self) -> tuple[int, int]:
        """Returns how many tensors it has ever allocated, and their bytes."""
        return 0, 0

    def reset_peak(self) -> int:
        """Starts a new measurement of the peak, and returns what `peak_bytes` starts from."""
        return 0

    def peak_bytes(self) -> int:
        return 0

    def has_run_out_of_memory(self) -> bool:
        """Whether an allocation has ever failed, even if the error was caught."""
        return False

    def poison_free_memory(self) -> None:
        """Fills its allocator's free blocks with NaN bytes."""

    def release_free_memory(self) -> None:
        """Gives its allocator's free blocks back to the driver."""

    def versions(self) -> dict[str, str]:
        return {}

    def target(self) -> str | None:
        """Returns the architecture that Triton compiles for, such as `sm_90`."""
        return None


current = Device()


def select(name: str) -> None:
    """Makes the device of this name `current`."""
    global current
    current = implementation("worker.devices", name).DEVICE()


def synchronize() -> None:
    """Waits for all work that is queued on the current device."""
    if wait := current.waiter():
        wait()
