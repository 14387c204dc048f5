"""Makes the one warm call that Nsight Compute profiles, under the command that a verdict prints."""

import os
import sys
from collections.abc import Iterator

from orchestrator.protocol.cases import NCU_VARIABLE
from orchestrator.worker import device_lock, devices
from orchestrator.worker.counters import Counted
from orchestrator.worker.instance import Instance


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    if os.environ.get(NCU_VARIABLE) and devices.current.is_in_use():
        next(calls)
        devices.synchronize()
        profile = sys.modules["torch"].cuda.profiler.profile
        with device_lock.changed_to(device_lock.ALONE):  # or the other side's work would be counted
            with profile():
                instance.call()
                devices.synchronize()
            devices.synchronize()  # the profiler has to finish before the other side begins
    return Counted([])
