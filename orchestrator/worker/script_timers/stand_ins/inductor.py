"""The methods of inductor's `benchmarker`, which all answer in milliseconds."""

import statistics
from typing import Any

from orchestrator.worker.compat.private import lookup
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.script_timers.stand_ins import options, summaries
from orchestrator.worker.script_timers.timer_call import TimerCall, with_arguments


def benchmark(call: TimerCall) -> Any:
    """Hands the call to the stand-in for its device, as the real method hands it on."""
    given, named = call.given, call.bound.arguments.get("kwargs", {})
    benchmarker, arguments, keywords = given["self"], given["fn_args"], given["fn_kwargs"]
    device = given.get("device") or lookup(benchmarker, "infer_device")(
        *arguments or (), **keywords or {}
    )
    is_on_cpu = str(device).startswith("cpu")
    method = benchmarker.benchmark_cpu if is_on_cpu else benchmarker.benchmark_gpu
    return method(with_arguments(given["fn"], arguments, keywords), **named)


def benchmark_cpu(call: TimerCall) -> float:
    return statistics.median(call.milliseconds(Timed(call.given["_callable"])))


def benchmark_gpu_with_cuda_graph(call: TimerCall) -> Any:
    named = call.bound.arguments.get("kwargs", {})
    return call.given["self"].benchmark_gpu(call.given["_callable"], **named)


def benchmark_gpu(call: TimerCall) -> Any:
    """Answers in the form of the benchmarker's class, which its parameters tell apart."""
    given = call.given
    times = call.milliseconds(options.timed(call, given["_callable"]))
    if "rep" in call.parameters:  # TorchProfilerBenchmarker, which has only a total
        return statistics.fmean(times)
    if "quantiles" in given and "return_mode" not in call.parameters:  # TritonBenchmarker
        return summaries.quantile(times, given["quantiles"][0])
    return summaries.summary(times, None, given.get("return_mode", "median"))
