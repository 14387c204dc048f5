"""The worker's clocks. They come from a private copy of `time`, which no library can patch."""

import _imp
import sys

from orchestrator.light_typing import TYPE_CHECKING

if TYPE_CHECKING:
    import time as _time
else:
    _time = _imp.create_builtin(sys.modules["_frozen_importlib"].ModuleSpec("time", None))
    _imp.exec_builtin(_time)

monotonic, perf_counter, sleep = _time.monotonic, _time.perf_counter, _time.sleep
time_ns = _time.time_ns
process_time, thread_time, read = _time.process_time, _time.thread_time, _time.clock_gettime
