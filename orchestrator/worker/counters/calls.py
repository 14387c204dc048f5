"""The counts of warm calls: the most of any, and the least where they differ."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import FrameType
from typing import Any, NamedTuple

from orchestrator.worker import clock
from orchestrator.worker.compat import compilers, no_gpu, resources
from orchestrator.worker.counters import allocations
from orchestrator.worker.devices import runtime
from orchestrator.worker.instance import Instance

# Calls and seconds. Many calls, to catch what only some of them do.
_USUAL_WINDOW, _LONG_WINDOW = (64, 0.2), (1024, 1.0)


class Census(NamedTuple):
    counts: dict[str, int]
    least_counts: dict[str, int]
    autotune: dict[str, str]
    eager_functions: dict[str, str]


def take(instance: Instance, has_budget: bool, with_allocations: bool, is_long: bool) -> Census:
    tracer, by_call = _Tracer(), []
    for _ in window(instance, is_long):
        launches, tracer.calls, call = no_gpu.launches, 0, instance.call
        with _backward_on_this_thread():
            sys.setprofile(tracer.note)
            try:
                call()
            finally:
                sys.setprofile(None)
        runtime.synchronize()
        by_call.append({"python_calls": tracer.calls, "kernels": no_gpu.launches - launches})
        if "triton" not in sys.modules:  # nothing that is judged comes of more calls
            break
    counts, least = extremes(by_call)
    counts["python_calls"] = least.pop("python_calls", counts["python_calls"])
    if not counts["kernels"]:
        del counts["kernels"]
    counts |= resources.of_kernels(list(tracer.kernels.values()))

    if "torch" in sys.modules and with_allocations:
        most_allocated, least_allocated = extremes(allocated(instance, is_long))
        counts, least = counts | most_allocated, least | least_allocated
    elif has_budget and not {"torch", "numpy"} & sys.modules.keys():  # nothing can make a tensor
        counts["allocations"] = counts["allocated_bytes"] = 0
    runtime.synchronize()
    return Census(counts, least, tracer.autotune, tracer.eager_functions())


def allocated(instance: Instance, is_long: bool) -> list[dict[str, int]]:
    by_call = allocations.of_calls(instance.call, window(instance, is_long))
    return [{"allocations": count, "allocated_bytes": size} for count, size in by_call]


def window(instance: Instance, is_long: bool) -> Iterator[None]:
    """Yields when a call is due, with its prelude done."""
    most_calls, seconds = _LONG_WINDOW if is_long else _USUAL_WINDOW
    deadline = clock.monotonic() + seconds
    for made in range(most_calls):
        runtime.synchronize()
        if made >= 2 and not instance.host.on_any_rank(clock.monotonic() < deadline):
            return
        instance.prelude()
        yield


def extremes(by_call: Sequence[dict[str, int]]) -> tuple[dict[str, int], dict[str, int]]:
    most = {name: max(call[name] for call in by_call) for name in by_call[0]}
    least = {name: min(call[name] for call in by_call) for name in most}
    return most, {name: count for name, count in least.items() if count < most[name]}


def _backward_on_this_thread() -> AbstractContextManager[Any]:
    """For a GPU, autograd has a thread of its own, where the tracer would miss the kernels."""
    torch = sys.modules.get("torch")
    return torch.autograd.set_multithreading_enabled(False) if torch else nullcontext()


class _Tracer:
    """Counts Python calls, and spots kernels, autotuners and uncompiled functions among them."""

    def __init__(self) -> None:
        self.calls = 0
        self.kernels: dict[str, Any] = {}
        self.autotune: dict[str, str] = {}
        self._given_up: dict[str, str] = {}
        self._enters_dynamo = False

    def note(self, frame: FrameType, event: str, _argument: Any) -> None:
        code = frame.f_code
        if event == "call":
            self.calls += 1
            if code.co_qualname == "CompiledKernel.launch_metadata":
                kernel = frame.f_locals["self"]
                self.kernels[kernel.hash] = kernel
            elif code.co_name == "compile_wrapper":
                self._enters_dynamo = True
            elif id(code) in compilers.given_up:  # a compiled function runs as other code
                self._given_up[code.co_name] = compilers.given_up[id(code)][1]
        elif event == "return" and code.co_qualname == "Autotuner.run":
            tuner = frame.f_locals["self"]
            if config := getattr(tuner, "best_config", None):
                self.autotune[tuner.base_fn.__name__] = str(config)

    def eager_functions(self) -> dict[str, str]:
        if not self._enters_dynamo:
            return {}
        compiles = compilers.so_far()
        is_idle = not (self._given_up or compiles.graphs or compiles.loaded)
        return {"the call": "it made no graph"} if is_idle else self._given_up
