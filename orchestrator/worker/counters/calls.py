"""Counts a call's Python calls, and the Triton kernels among them."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from orchestrator.protocol.details import Details, KernelDetail
from orchestrator.protocol.replies import Finding
from orchestrator.worker import compilers, devices, no_gpu, reachable, values
from orchestrator.worker.compilers import every_config, kernel_facts
from orchestrator.worker.compilers.call_tracer import CallTracer
from orchestrator.worker.counters import Counted
from orchestrator.worker.instance import Instance

_LARGEST_INDEX_TENSOR = 4096  # elements; lengths and offsets are few, and a larger one is data


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    python_calls, launches = [], []
    tracer = busiest = CallTracer()
    for _ in calls:
        earlier, tracer = no_gpu.launches, traced(instance)
        python_calls.append(tracer.calls)
        launches.append(no_gpu.launches - earlier)
        busiest = max(tracer, busiest, key=lambda each: len(each.launches))
        if "triton" not in sys.modules:  # nothing that is judged comes of more calls
            break
    kernels = kernel_facts.details(busiest.launches)
    usual = {"python_calls": min(python_calls)} | _resources(kernels)
    details = Details(compiled=kernels, recompilations=compilers.recompilations())
    if tracer.enters_dynamo:
        usual["graph_breaks"] = len(tracer.graph_breaks)
        details["places"] = {"graph_breaks": list(tracer.graph_breaks)}
    if any(launches):
        details["index_tensors"] = _digest_of_index_tensors(instance)
    if any(launches) and tracer.enters_dynamo:
        details["compile_options"] = values.short_digest(tracer.compile_options())
    if any(launches) and tracer.autotune:
        details["other_configs"] = _digest_of_every_config(instance)
    by_call = [usual | ({"kernels": each} if any(launches) else {}) for each in launches]
    findings = (Finding("eager_fallback", tracer.eager_functions()),)
    return Counted(by_call, findings, tracer.autotune, details)


def traced(instance: Instance) -> CallTracer:
    """Makes one call under a tracer, and returns the tracer. The prelude must have been run."""
    tracer, call = CallTracer(), instance.call
    with backward_on_this_thread():
        sys.setprofile(tracer.note)
        try:
            call()
        finally:
            sys.setprofile(None)
    devices.synchronize()
    return tracer


def _resources(kernels: list[KernelDetail]) -> dict[str, int]:
    """Returns the most registers and shared memory of any kernel, and the spills of all."""
    if not kernels:
        return {}
    return {
        "registers": max(each["registers"] or 0 for each in kernels),
        "spill_bytes": sum(each["spill_bytes"] for each in kernels),
        "shared_bytes": max(each["shared_bytes"] or 0 for each in kernels),
    }


def _digest_of_index_tensors(instance: Instance) -> str:
    """Hashes the small tensors of whole numbers that a call reads, such as sequence lengths.

    They set a kernel's work as its arguments do.
    """
    torch, written = sys.modules.get("torch"), instance.outputs + instance.mutated
    contents = [
        each.flatten().tolist()
        for each in reachable.numeric(instance.functions).values()
        if torch and values.is_tensor(each) and each.dtype in (torch.int32, torch.int64)
        if each.numel() <= _LARGEST_INDEX_TENSOR and not values.overlaps(each, written)
    ]
    not_addresses = [each for each in contents if max(map(abs, each), default=0) < 2**32]
    return values.short_digest(not_addresses)


def _digest_of_every_config(instance: Instance) -> str:
    """Hashes the kernels that each of the autotuners' configs would launch.

    With no GPU the first config stands in, but on one any of them could be chosen.
    """

    def launched() -> list[object]:
        instance.prelude()
        kernels = kernel_facts.details(traced(instance).launches)
        return [(each["digest"], each["launches"], each["block"]) for each in kernels]

    return values.short_digest(list(every_config.outcomes(launched)))


def backward_on_this_thread() -> AbstractContextManager[Any]:
    """Returns a context in which autograd runs a backward pass on the calling thread.

    For a GPU it has a thread of its own, where a tracer would miss the kernels.
    """
    torch = sys.modules.get("torch")
    return torch.autograd.set_multithreading_enabled(False) if torch else nullcontext()
