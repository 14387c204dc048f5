"""The private parts of the timers that scripts call: torch's, Triton's and pytest-benchmark's."""

from collections.abc import Callable
from typing import Any, NamedTuple

from orchestrator.worker.compat.private import lookup

INDUCTOR_BENCHMARKING = "torch._inductor.runtime.benchmarking"
INDUCTOR_UTILS = "torch._inductor.utils"


class TimerParts(NamedTuple):
    task: Any  # a TaskSpec: the statement, its set-up and its labels
    scope: dict[str, Any]
    clock: Callable[[], float]


def parts_of(timer: Any) -> TimerParts | None:
    """Returns the parts of a `torch.utils.benchmark.Timer`, or None if its statement is C++."""
    if lookup(timer, "_language").name != "PYTHON":
        return None
    inner = lookup(timer, "_timer")
    return TimerParts(lookup(timer, "_task_spec"), inner.inner.__globals__, inner.timer)


def new_stats(fixture: Any, iterations: int) -> Any:
    """Registers a result with pytest-benchmark, for its tables and its files."""
    return lookup(fixture, "_make_stats")(iterations)


def route_points(run_point: Callable[[Any, Any, dict[str, Any]], Any], testing: Any) -> None:
    """Makes `perf_report` hand each point to `run_point`, with its function and its Benchmark."""
    run = lookup(testing, "Mark._run")

    def run_points(mark: Any, benchmark: Any, *arguments: Any, **named: Any) -> Any:
        function = mark.fn
        mark.fn = lambda **given: run_point(function, benchmark, given)
        try:
            return run(mark, benchmark, *arguments, **named)
        finally:
            mark.fn = function

    testing.Mark._run = run_points
