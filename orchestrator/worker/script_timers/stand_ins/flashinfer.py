"""FlashInfer's `bench_gpu_time` and its variants, which answer with a list of milliseconds."""

from orchestrator.worker import values
from orchestrator.worker.script_timers.stand_ins import options, summaries
from orchestrator.worker.script_timers.timer_call import TimerCall, with_arguments


def bench_gpu_time(call: TimerCall) -> list[float]:
    given = call.given
    inputs = given.get("input_args"), given.get("input_kwargs")
    timed = options.timed(call, with_arguments(given["fn"], *inputs))
    # Inside a graph it cools the cache by taking turns among copies of the inputs that it is given.
    if _repeats_inside_a_graph(call) and "input_args" in given and not _has_tensors(inputs):
        timed = timed._replace(cache="warm")
    return summaries.exactly(given.get("repeat_iters"), call.milliseconds(timed))


def _repeats_inside_a_graph(call: TimerCall) -> bool:
    if call.timer.__name__ == "bench_gpu_time":
        return bool(call.given.get("use_cuda_graph") and not call.given.get("enable_cupti"))
    return call.timer.__name__.endswith("cudagraph")


def _has_tensors(inputs: object) -> bool:
    return any(map(values.is_tensor, values.numeric_parts(inputs)))
