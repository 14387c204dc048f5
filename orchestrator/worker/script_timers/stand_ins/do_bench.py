"""Triton's `do_bench` and its kin, with the copies in TileLang, Helion and xformers."""

import statistics
from typing import Any

from orchestrator.worker.script_timers.stand_ins import options
from orchestrator.worker.script_timers.stand_ins.summaries import summary
from orchestrator.worker.script_timers.timer_call import TimerCall


def do_bench(call: TimerCall) -> Any:
    """Returns milliseconds: one figure, or a list for `quantiles` or `return_mode="all"`."""
    given = call.given
    backend = given.get("backend")  # TileLang's
    # Back-to-back calls in a graph find the cache warm. Helion's graph holds a flush of its own.
    is_warm = "cudagraph" in call.timer.__name__ or backend == "cudagraph"
    times = call.milliseconds(options.timed(call, given["fn"], is_warm))
    if backend == "cupti":  # which has only a total, whatever it is asked for
        return statistics.fmean(times)
    return summary(times, given.get("quantiles"), given.get("return_mode", "mean"))


def interleaved_bench(call: TimerCall) -> list[float]:
    """Makes a row of each function, and returns their median milliseconds, as Helion does."""
    rows = (options.timed(call, each) for each in call.given["fns"])
    return [statistics.median(call.milliseconds(each)) for each in rows]
