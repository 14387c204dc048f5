"""Finds out whether two sides can hold a case at once, from a worker that holds it."""

import contextlib
import re
from pathlib import Path

from orchestrator.hardware.gpu import Gpu
from orchestrator.process.worker import Worker
from orchestrator.runner.events import Failure

_GPU_HEADROOM = 1.25  # for the timer's L2 flush and the copies that later checks make


def too_small_for_two(
    worker: Worker, max_memory: int, gpu: Gpu | None, gpu_free_before: int
) -> str | None:
    """Returns "host" or "GPU" if that memory could not hold a second such worker."""
    if 2 * _peak_bytes(worker) > max_memory:
        return "host"
    free = free_gpu_bytes(gpu)
    return "GPU" if free < _GPU_HEADROOM * (gpu_free_before - free) else None


def ran_out_on_gpu(failure: Failure) -> bool:
    cause = failure.cause
    return ("CUDA" in cause and "out of memory" in cause) or "CUBLAS_STATUS_ALLOC_FAILED" in cause


def free_gpu_bytes(gpu: Gpu | None) -> int:
    memory = gpu.query("MemoryInfo") if gpu else None
    return memory.free if memory else 0


def _peak_bytes(worker: Worker) -> int:
    peak = 0
    for process in worker.processes():
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak += 1024 * sum(map(int, re.findall(r"VmHWM:\s*(\d+) kB", status)))
    return max(peak, worker.resident_bytes())
