"""Fills memory that is about to be allocated with NaN bytes.

Otherwise torch.empty can hand a kernel the block that held the reference's result a moment ago,
and a kernel that writes nothing looks right.
"""

import contextlib
import ctypes
import sys
from collections.abc import Iterator

from orchestrator.worker.devices import runtime

_M_PERTURB = -6
_FILL_WITH_FF = 0x100  # glibc fills new blocks with the complement of this value's low byte


@contextlib.contextmanager
def poisoned(on_gpu: bool = True) -> Iterator[None]:
    if "torch" not in sys.modules and "numpy" not in sys.modules:
        yield
        return
    if on_gpu:
        _poison_free_gpu_blocks()
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_PERTURB, _FILL_WITH_FF)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)


def _poison_free_gpu_blocks() -> None:
    if not (cuda := runtime.started_cuda()):
        return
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
