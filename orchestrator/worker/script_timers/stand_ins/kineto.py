"""`bench_kineto`, as DeepGEMM, DeepEP, FlashInfer and SGLang have it.

The row is the whole call. The script asks for the seconds of the kernels that it names, which each
copy picks from a profile in a way of its own, so the real timer answers.
"""

import statistics
from typing import Any

from orchestrator.worker import no_gpu
from orchestrator.worker.script_timers.stand_ins import options
from orchestrator.worker.script_timers.timer_call import TimerCall


def bench_kineto(call: TimerCall) -> Any:
    timed = options.timed(call, call.given["fn"], is_warm=True)
    if not no_gpu.is_pretended:
        return call.real_answer(timed)
    # The GPU is only pretended, so a profile would have no kernel. Each gets the call's time.
    seconds, names = statistics.fmean(call.seconds(timed)), call.given["kernel_names"]
    return seconds if isinstance(names, str) else tuple(seconds for _ in names)
