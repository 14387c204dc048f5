"""Makes the one warm call that Nsight Compute profiles, under the command that a verdict prints."""

import os
import sys
from collections.abc import Iterator

from orchestrator.protocol.cases import NCU_VARIABLE
from orchestrator.worker import devices
from orchestrator.worker.counters import Counted
from orchestrator.worker.counters.calls import backward_on_this_thread
from orchestrator.worker.instance import Instance


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    if os.environ.get(NCU_VARIABLE) and devices.current.is_in_use():
        cuda = sys.modules["torch"].cuda
        next(calls)
        devices.synchronize()
        # The range belongs to a thread, and is what tells the sides apart in the report.
        side = cuda.nvtx.range(instance.runtime.setup.side.partition(" ")[0] or "call")
        with backward_on_this_thread(), side, cuda.profiler.profile():
            instance.call()
            devices.synchronize()
    return Counted([])
