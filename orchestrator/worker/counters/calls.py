"""Counts a call's Python calls, and the Triton kernels among them."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from orchestrator.protocol.replies import Finding
from orchestrator.worker import devices
from orchestrator.worker.compat import no_gpu, resources
from orchestrator.worker.compat.call_tracer import CallTracer
from orchestrator.worker.counters import Counted
from orchestrator.worker.instance import Instance


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    tracer, python_calls, launches = CallTracer(), [], []
    for _ in calls:
        earlier, tracer.calls, call = no_gpu.launches, 0, instance.call
        with _backward_on_this_thread():
            sys.setprofile(tracer.note)
            try:
                call()
            finally:
                sys.setprofile(None)
        devices.synchronize()
        python_calls.append(tracer.calls)
        launches.append(no_gpu.launches - earlier)
        if "triton" not in sys.modules:  # nothing that is judged comes of more calls
            break
    usual = {"python_calls": min(python_calls)} | resources.of_kernels([*tracer.kernels.values()])
    by_call = [usual | ({"kernels": each} if any(launches) else {}) for each in launches]
    return Counted(by_call, (Finding("eager_fallback", tracer.eager_functions()),), tracer.autotune)


def _backward_on_this_thread() -> AbstractContextManager[Any]:
    """For a GPU, autograd has a thread of its own, where the tracer would miss the kernels."""
    torch = sys.modules.get("torch")
    return torch.autograd.set_multithreading_enabled(False) if torch else nullcontext()
