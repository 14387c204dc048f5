"""Makes the one warm call that Nsight Compute profiles, under the command that a verdict prints."""

import contextlib
import sys

from orchestrator.worker import devices
from orchestrator.worker.instance import Instance

_WARM_UP_CALLS = 3  # the first compiles and tunes, and the next may still fill a cache


def make(instance: Instance) -> None:
    for _ in range(_WARM_UP_CALLS):
        instance.prelude()
        instance.call()
    instance.prelude()
    devices.synchronize()
    on_gpu = devices.current.is_in_use()
    with sys.modules["torch"].cuda.profiler.profile() if on_gpu else contextlib.nullcontext():
        instance.call()
        devices.synchronize()
