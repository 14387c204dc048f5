"""The `cold_start` and `warm_start` measures: from a process's birth to its first call's end."""

import sys

from orchestrator.light_typing import TYPE_CHECKING, Callable
from orchestrator.protocol.requests import TakeFirstCall
from orchestrator.worker import compilers
from orchestrator.worker.loading.body import Body
from orchestrator.worker.measures.first_call import Sample, Stopwatch

if TYPE_CHECKING:
    from orchestrator.protocol.replies import FirstCall


def take(
    request: TakeFirstCall, load_body: Callable[[], Body], started: tuple[float, float]
) -> "FirstCall":
    spawned, booted = started
    watch = Stopwatch(spawned)
    watch.lap("interpreter")
    watch.add_ending_at_last_lap("interpreter.harness", booted)
    body = load_body()
    watch.lap("import")
    sample = Sample(body, request.tag)
    watch.lap("setup")
    sample.call()
    watch.lap("first_call")
    counts = {"modules": sum(not name.startswith("orchestrator") for name in sys.modules)}
    return sample.report(watch, compilers.so_far(), counts, request.with_probes)
