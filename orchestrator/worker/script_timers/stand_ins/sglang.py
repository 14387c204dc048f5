"""SGLang's `do_bench`, which answers with a `BenchResult`: seconds, and the bytes moved."""

import inspect
from typing import Any

from orchestrator.worker.script_timers.stand_ins import options
from orchestrator.worker.script_timers.timer_call import TimerCall, with_arguments

# What the stand-in relies on. A version that lacks any is answered by its real timer.
HELPERS = {"BenchResult", "_process_metrics", "_get_nbytes_recursive"}
PARAMETERS = {
    *("fn", "input_args", "input_kwargs", "metrics", "use_cuda_graph"),
    *("graph_clone_args", "graph_clone_kwargs", "disable_log_bandwidth"),
    *("memory_args", "memory_output", "extra_memory_args", "extra_memory_footprint"),
}


def do_bench(call: TimerCall) -> Any:
    given, module = call.given, inspect.unwrap(call.timer).__globals__
    bytes_of = module["_get_nbytes_recursive"]
    arguments, named = given["input_args"], given["input_kwargs"]
    function = with_arguments(given["fn"], arguments, named)
    # Inside a graph it cools the cache by taking turns among copies of the inputs it may clone.
    is_warm = given["use_cuda_graph"] and not bytes_of(
        _chosen(dict(enumerate(arguments)), given["graph_clone_args"])
        + _chosen(named, given["graph_clone_kwargs"])
    )
    times = call.milliseconds(options.timed(call, function, is_warm))

    footprint = None
    if not given["disable_log_bandwidth"]:
        read, written = given["memory_args"], given["memory_output"]
        read = [arguments, named] if _is_word(read, "all") else read
        written = function() if _is_word(written, "out") else written
        moved = bytes_of([given["extra_memory_args"], read, written])
        footprint = given["extra_memory_footprint"] + moved
    seconds = module["_process_metrics"](times, given["metrics"])
    return module["BenchResult"](given["metrics"], seconds, footprint)


def _chosen(inputs: dict[Any, Any], keys: Any) -> list[Any]:
    return [inputs[key] for key in (inputs if _is_word(keys, "all") else keys or ())]


def _is_word(value: object, word: str) -> bool:
    return isinstance(value, str) and value == word
