"""The warnings that a row carries about its own reading."""

from collections.abc import Iterator

from orchestrator.analysis.stats import shape, stalls
from orchestrator.protocol.row import Environment, Row
from orchestrator.runner.measurement import Measurement


def of(row: Row, measurement: Measurement) -> list[str]:
    """Returns the row's `notes`, each once."""
    processes = measurement.processes
    notes = (
        *measurement.notes,
        *(note for each in processes for note in each.notes),
        *(
            f"the autotuner of {kernel} chose differently in another process"
            for each in processes
            for kernel, config in each.autotune.items()
            if config != row["autotune"][kernel]
        ),
        *shape.warnings(row["samples"]),
        *_of_machine(row["environment"]),
        *_of_stalls(row, all(each.knows_waits for each in measurement.timings)),
        *(caveat for each in processes for caveat in each.caveats),
    )
    return list(dict.fromkeys(notes))


def _of_machine(environment: Environment) -> Iterator[str]:
    if reasons := environment.get("throttled"):
        lowest = environment["clocks"]["sm_mhz"]
        yield f"timed while the GPU was throttled to {lowest} MHz: {', '.join(reasons)}"
    if others := environment.get("other_gpu_processes"):
        yield f"{others} other process(es) were on the GPU"


def _of_stalls(row: Row, knows_waits: bool) -> Iterator[str]:
    if "mean_seconds" in row and stalls.has_stalls(row):
        factor = row["mean_seconds"] / row["seconds"]
        doubt = "" if knows_waits else "; other programs may be the cause"
        yield f"some calls stall: the mean cost of a call is {factor:.2f} times the median{doubt}"
