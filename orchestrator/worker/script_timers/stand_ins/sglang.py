"""SGLang's `do_bench`, which answers with a `BenchResult`: seconds, and the bytes moved."""

import functools
import inspect
import math
import types
from typing import Any

from orchestrator.worker.script_timers.recipient import Recipient
from orchestrator.worker.script_timers.stand_ins import options
from orchestrator.worker.script_timers.timer_call import TimerCall, with_arguments

MODULES = ("sglang.kernels.jit.benchmark.marker", "sglang.jit_kernel.benchmark.marker")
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


def route_points(recipient: Recipient, marker: Any) -> None:
    """Makes a sweep by `marker.benchmark` name its rows as one by Triton's `perf_report` does."""
    if getattr(getattr(marker, "Benchmark", None), "__module__", None) != marker.__name__:
        return  # this version has no sweeps, or only passes on those of the other module
    initialise = marker.Benchmark.__init__

    def initialise_routed(self: Any, fn: Any, line_arg: str, line_vals: Any, **named: Any) -> None:
        @functools.wraps(fn)
        def run_point(**given: Any) -> Any:
            sweep = types.SimpleNamespace(
                x_names=[name for name in given if name != line_arg],
                line_arg=line_arg,
                line_vals=line_vals,
                line_names=line_vals,
                args={},
                ylabel="",
            )
            result = recipient.run_point(fn, sweep, given)
            if isinstance(result, float) and math.isnan(result):
                marker.skip("its rows were not selected")
            return result

        initialise(self, run_point, line_arg, line_vals, **named)

    marker.Benchmark.__init__ = initialise_routed


def _chosen(inputs: dict[Any, Any], keys: Any) -> list[Any]:
    """Returns the inputs with these keys. `keys` may also be "all" or None."""
    return [inputs[key] for key in (inputs if _is_word(keys, "all") else keys or ())]


def _is_word(value: object, word: str) -> bool:
    """Compares with a string, where the value may be a tensor."""
    return isinstance(value, str) and value == word
