"""Records what one run of a program has found of a row. The source has made that run already."""

from statistics import fmean, median
from typing import NamedTuple

from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case
from orchestrator.protocol.details import KernelDetail
from orchestrator.protocol.programs import Part
from orchestrator.protocol.replies import Counts, DeviceWork, Method, Software
from orchestrator.protocol.row import IN_PLACE, Basis, InPlace
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks.result_checks import ResultChecks
from orchestrator.runner.client import WorkerClient
from orchestrator.runner.context import RunContext
from orchestrator.runner.measurement import CheckStatus, Measurement, Timing
from orchestrator.runner.measures.base import Measure
from orchestrator.runner.rows import row_details
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.side import Side
from orchestrator.runner.sources.source import CaseSource

_METHOD = Method(IN_PLACE, "warm", in_blocks=False)
_MOST_NAMES = 32  # of kernels, which keeps a stored row small
_OF_A_WARM_CALL = ("syncs", "kernels", "operators", "allocations")
_UNCHECKED = "it was timed in place, where nothing compares its results"
_UNCHECKED_TEST = "its test passed, and nothing else compares its results"
_UNDER_TRACER = "it ran too few times to be timed without the tracer, which slows Python down"
_WITHOUT_CUPTI = (
    "CUPTI is denied or held by another tool, so the wall clock timed it, with a wait for the GPU "
    "at each end"
)
_ONLY_COMPILED = "with no GPU a Triton kernel is compiled, but not run"


class Reading(NamedTuple):
    """What one run of a program has found of one row, on one side."""

    part: Part
    samples: list[float]
    basis: Basis
    software: Software
    worker: Worker
    lacks_cupti: bool
    needs_host_time: bool


class InPlaceMeasure(Measure):
    """Records the readings that `load` has given it. It asks nothing of a worker."""

    def __init__(self, context: RunContext, source: CaseSource) -> None:
        super().__init__(context, ResultChecks(context, source.has_standalone_cases), source)
        self._readings: dict[Side, Reading] = {}
        self._is_of_host = False
        self._tables: dict[Measurement, list[list[KernelDetail]]] = {}

    def load(self, readings: dict[Side, Reading], is_of_host: bool) -> None:
        """Takes the readings that the next visit records, as host times or as the row's own."""
        self._readings, self._is_of_host = readings, is_of_host

    def order(self, side: Side, case: Case) -> tuple[int, int, str]:
        return 0, 1, ""

    def visit(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        # BASE comes first, so that it is recorded even if NEW is then refused.
        for side in (each for each in case_run.sides if each in sides):
            (measurement,) = case_run.measurements(side)
            reading = self._readings.get(side)
            if self._is_of_host:
                _record_host_time(measurement, reading)
            elif reading:
                self._record(case_run, measurement, reading, effort)

    def _record(
        self, case_run: CaseRun, measurement: Measurement, reading: Reading, effort: Effort
    ) -> None:
        part, client = reading.part, WorkerClient(measurement, reading.worker)
        client.update(
            check=CheckStatus(why_not=_UNCHECKED_TEST if part.test else _UNCHECKED),
            software=reading.software,
            details=part.details | {"digest": part.digest},
            counts=Counts(part.counts, {}),
            compile_only=part.is_only_compiled,
        )
        if part.on_device:
            names = dict.fromkeys(each["name"] for each in part.kernels)
            client.update(device_work=DeviceWork(tuple(names)[:_MOST_NAMES], ()))
        if reading.lacks_cupti:
            client.update(device_work=DeviceWork((), (), is_traced=False))
            client.note(_WITHOUT_CUPTI)
        if part.is_only_compiled:
            measurement.skip_because(_ONLY_COMPILED)
        elif effort.is_timed:
            client.update(timing=Timing(_METHOD, reading.samples, _mean(reading.samples)))
        if reading.basis == "wall" and reading.samples is part.traced_seconds and part.work_seconds:
            client.note(_UNDER_TRACER)
        if part.lost_repeats:
            client.note(
                f"the traces of {part.lost_repeats} repeat(s) lost records, and were dropped"
            )
        if case_run.scarce_memory:
            client.note(case_run.why_apart)
        self._require_check(case_run, client)
        self._commit(client)
        self._describe(measurement, reading)
        measurement.ask_for_host_time(reading.needs_host_time and effort.is_timed)

    def _describe(self, measurement: Measurement, reading: Reading) -> None:
        """Adds the fields that say which part of the program the row is, and its kernels."""
        part = reading.part
        described = InPlace(kind=part.kind, basis=reading.basis, repeats=part.repeats)
        if part.test:
            described["test"] = part.test
        measurement.add_script_fields(in_place=described)
        if not (part.is_only_compiled or reading.lacks_cupti):  # or the operators only stand in
            tables = self._tables.setdefault(measurement, [])
            tables.append(part.kernels)
            measurement.add_script_fields(kernel_details=_typical(tables))


def _record_host_time(measurement: Measurement, reading: Reading | None) -> None:
    measurement.add_host_visit(reading and Timing(_METHOD, reading.samples))
    if reading and reading.part.kind == "test":  # whose first call held its warm-up
        cold, warm = measurement.counts().most, reading.part
        counts = cold | {n: warm.counts[n] for n in _OF_A_WARM_CALL if n in warm.counts}
        host_details = row_details.host(measurement) | {"functions": warm.details["functions"]}
        measurement.add_script_fields(counts=counts, host_details=host_details)


def _mean(samples: list[float]) -> float | None:
    """Returns the mean without the slowest sample, which shows work that only some steps do.

    What happens only once may be a late warm-up.
    """
    return fmean(sorted(samples)[:-1]) if len(samples) > 1 else None


def _typical(tables: list[list[KernelDetail]]) -> list[KernelDetail]:
    """Returns the last process's kernels, each with its median time over all processes."""
    seconds: dict[object, list[float]] = {}
    for kernel in (each for table in tables for each in table):
        seconds.setdefault(_identity(kernel), []).append(kernel["seconds"] or 0.0)
    return [
        each | KernelDetail(seconds=float(f"{median(seconds[_identity(each)]):.6g}"))
        for each in tables[-1]
    ]


def _identity(kernel: KernelDetail) -> object:
    return kernel["name"], kernel["place"], kernel.get("op"), kernel.get("phase")
