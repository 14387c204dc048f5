"""An NVIDIA GPU."""

import os
import sys

from orchestrator.light_typing import Any, Callable
from orchestrator.protocol.cases import CARD_VARIABLE
from orchestrator.protocol.catalog import DEVICES
from orchestrator.worker import spans
from orchestrator.worker.devices import Device
from orchestrator.worker.loading import imports

clocks: dict[str, Any] = {}  # as torch's import left them, before a library could patch them


class Cuda(Device):
    collectives = DEVICES["cuda"].collectives

    def __init__(self) -> None:
        self._larger_than_l2: Any = None
        imports.after("torch", _keep_clocks)

    def start(self, torch: Any) -> Any:
        spans.timed("device_start", _make_context)(torch)
        return torch.device("cuda", torch.cuda.current_device())

    def is_in_use(self) -> bool:
        return bool(_started())

    def waiter(self) -> Callable[[], None] | None:
        return clocks["synchronize"] if _started() else None

    def evict_cache(self) -> None:
        if self._larger_than_l2 is None:
            torch = sys.modules["torch"]
            l2_bytes = torch.cuda.get_device_properties().L2_cache_size
            self._larger_than_l2 = torch.ones(l2_bytes, dtype=torch.float32, device="cuda")
        # By reading: writing would leave dirty lines for the timed kernel to pay for.
        self._larger_than_l2.sum()

    def held_bytes(self) -> int:
        return int(cuda.memory_allocated()) if (cuda := _started()) else 0

    def cached_bytes(self) -> int:
        return int(cuda.memory_reserved() - cuda.memory_allocated()) if (cuda := _started()) else 0

    def allocation_totals(self) -> tuple[int, int]:
        if not (cuda := _started()):
            return 0, 0
        stats = cuda.memory_stats_as_nested_dict()
        return stats["allocation"]["all"]["allocated"], stats["requested_bytes"]["all"]["allocated"]

    def reset_peak(self) -> int:
        if cuda := _started():
            cuda.reset_peak_memory_stats()
        return self.peak_bytes()

    def peak_bytes(self) -> int:
        """Counts the bytes requested, since the blocks that serve them depend on earlier use."""
        if not (cuda := _started()):
            return 0
        return int(cuda.memory_stats_as_nested_dict()["requested_bytes"]["all"]["peak"])

    def has_run_out_of_memory(self) -> bool:
        return bool((cuda := _started()) and cuda.memory_stats_as_nested_dict()["num_ooms"])

    def poison_free_memory(self) -> None:
        if not (cuda := _started()):
            return
        import ctypes

        memset = ctypes.CDLL("libcuda.so.1").cuMemsetD8_v2
        memset.argtypes = [ctypes.c_uint64, ctypes.c_ubyte, ctypes.c_size_t]
        cuda.synchronize()
        for segment in cuda.memory_snapshot():
            if any(segment["segment_pool_id"]):  # a CUDA graph still uses its pool's free blocks
                continue
            for block in segment["blocks"]:
                if block["state"] == "inactive" and (
                    status := memset(block["address"], 0xFF, block["size"])
                ):
                    raise RuntimeError(f"cuMemsetD8 failed with status {status}")
        cuda.synchronize()

    def release_free_memory(self) -> None:
        if cuda := _started():
            cuda.empty_cache()

    def versions(self) -> dict[str, str]:
        return {"cuda": str(sys.modules["torch"].version.cuda)} if _started() else {}

    def target(self) -> str | None:
        return "sm_{}{}".format(*cuda.get_device_capability()) if (cuda := _started()) else None


DEVICE = Cuda


def _started() -> Any:
    """Returns torch.cuda if this process has used the GPU, else None."""
    torch = sys.modules.get("torch") if clocks else None  # which is empty while torch imports
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _keep_clocks(torch: Any) -> None:
    event = torch.cuda.Event
    clocks.update(synchronize=torch.cuda.synchronize, Event=event)
    clocks.update(record=event.record, elapsed_time=event.elapsed_time)


def _make_context(torch: Any) -> None:
    if not torch.cuda.is_available():
        from orchestrator.worker.refusal import Refusal

        raise Refusal(
            f"this machine has a GPU, but torch {torch.__version__} cannot use it. "
            "Install a CUDA build that suits the driver, or pass --device cpu."
        )
    if card := int(os.environ.get(CARD_VARIABLE, 0)):
        torch.cuda.set_device(card)
    torch.cuda.synchronize()
