"""What the worker needs of torch that torch has no public name for."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from orchestrator.worker.compat.private import lookup


def version_of(tensor: Any) -> int:
    """It rises with each of torch's own writes to the tensor."""
    return int(lookup(tensor, "_version"))


def was_changed(tensor: Any) -> bool:
    """In place, since it was made."""
    return bool(version_of(tensor))


def dynamo_may_run_eagerly() -> bool:
    config = lookup(sys.modules["torch"], "_dynamo.config")
    return bool(lookup(config, "suppress_errors") or lookup(config, "disable"))


def spin_gpu(cycles: int) -> None:
    lookup(sys.modules["torch"], "cuda._sleep")(cycles)


@contextlib.contextmanager
def subclass_code_off() -> Iterator[None]:
    core = lookup(sys.modules["torch"], "_C")
    with lookup(core, "DisableTorchFunctionSubclass")(), lookup(core, "_DisableTorchDispatch")():
        yield


def profiler_events(profile: Any) -> list[Any]:
    """Kineto's own. The public ones take far longer to build."""
    return list(lookup(profile, "kineto_results.events")())


def profiler_config(records_waits: bool) -> Any:
    config = lookup(sys.modules["torch"], "_C._profiler._ExperimentalConfig")
    return config(enable_cuda_sync_events=records_waits)
