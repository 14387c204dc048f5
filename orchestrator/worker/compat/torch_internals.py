"""Wraps the small things that the worker needs of torch, and that have no public name."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from orchestrator.worker.compat.private import lookup


def version_of(tensor: Any) -> int:
    """Returns a number that rises with each of torch's own writes to the tensor."""
    return int(lookup(tensor, "_version"))


def base_of(tensor: Any) -> Any:
    """Returns the tensor that this one is a view of, or None if torch knows of none."""
    return lookup(tensor, "_base")


def was_changed(tensor: Any) -> bool:
    """Whether torch has written to the tensor in place since it was made."""
    return bool(version_of(tensor))


def dynamo_may_run_eagerly() -> bool:
    config = lookup(sys.modules["torch"], "_dynamo.config")
    return bool(lookup(config, "suppress_errors") or lookup(config, "disable"))


def spin_gpu(cycles: int) -> None:
    """Queues a kernel that keeps the current stream busy for this many clock cycles."""
    lookup(sys.modules["torch"], "cuda._sleep")(cycles)


@contextlib.contextmanager
def subclass_code_off() -> Iterator[None]:
    """Within this context, operations on a tensor subclass run none of its overrides."""
    core = lookup(sys.modules["torch"], "_C")
    with lookup(core, "DisableTorchFunctionSubclass")(), lookup(core, "_DisableTorchDispatch")():
        yield


def profiler_events(profile: Any) -> list[Any]:
    """Returns Kineto's own events of a profile. The public ones take far longer to build."""
    return list(lookup(profile, "kineto_results.events")())


def profiler_config(records_waits: bool) -> Any:
    """Returns the profiler's option for whether CUPTI records each synchronisation."""
    config = lookup(sys.modules["torch"], "_C._profiler._ExperimentalConfig")
    return config(enable_cuda_sync_events=records_waits)
