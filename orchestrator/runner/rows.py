"""Turns one side's readings into the rows of a run."""

import itertools
import uuid
from datetime import UTC, datetime
from statistics import median

from orchestrator.analysis.stats import shape, stalls
from orchestrator.analysis.stats.summary import summarise
from orchestrator.hardware import machine
from orchestrator.planning import project
from orchestrator.protocol.cases import STARTS
from orchestrator.protocol.row import FORMAT, Environment, Row, Source
from orchestrator.runner.lab import Lab
from orchestrator.runner.trial import Measurement, Side

_HOST_BOUND_RATIO = 1.25  # of wall time over device time


class RowMaker:
    """Made before measuring starts, to note the time and the commit as they were then."""

    def __init__(self, lab: Lab, side: Side, shard: tuple[int, int] | None = None) -> None:
        self._side = side
        self._seed = lab.conditions.seed
        self._shard = "{}/{}".format(*shard) if shard else None
        self._started = datetime.now(UTC)
        self._run = f"{self._started:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"
        self._revision = project.revision(side.project)
        self._machine = machine.description()
        self._gpu = lab.gpu.description() if lab.gpu else Environment()
        self._has_gpu_for = lab.has_gpu_for

    def rows(self, readings: list[Measurement]) -> list[Row]:
        """Of those that have passed every gate."""
        passed = [each for each in readings if each.side == self._side and each.is_live]
        measured = [each for each in passed if each.samples]
        return [self._row(reading, len(measured)) for reading in measured]

    def _row(self, reading: Measurement, run_rows: int) -> Row:
        case, method = reading.case, reading.method
        assert method
        samples = [[float(f"{sample:.6g}") for sample in process] for process in reading.samples]
        stats = summarise(list(itertools.chain(*samples)))
        # The process is the sample, so one that gave more samples counts for no more.
        seconds = stats["p50"] = median(map(median, samples))
        has_rates = case.measure == "steady" and seconds > 0
        row = Row(
            format=FORMAT,
            run=self._run,
            run_rows=run_rows,
            shard=self._shard,
            commit=self._revision.commit,
            dirty=self._revision.dirty,
            started=f"{self._started:%Y-%m-%dT%H:%M:%SZ}",
            id=reading.id,
            group=case.group,
            benchmark=case.spec.name,
            params=case.point.labels,
            measure=case.measure,
            baseline=reading.tag,
            timer=method.timer,
            checked=reading.checked,
            seconds=seconds,
            stats=stats,
            samples=samples,
            phases=_typical_phases(reading.phases),
            throughput={kind: count / seconds for kind, count in reading.work.items() if has_rates},
            counts=dict(reading.counts),
            environment=self._environment(reading),
            seed=self._seed,
            source=self._source(reading),
        )
        if self._revision.commit:
            row["subject"] = self._revision.subject
        if reading.checked == "none":
            row["unchecked_reason"] = reading.unchecked_reason
        if reading.checked_params:
            row["checked_params"] = reading.checked_params
        if reading.process_means:
            row["process_means"] = [float(f"{mean:.6g}") for mean in reading.process_means]
            row["mean_seconds"] = median(row["process_means"])
        if least := {n: v for n, v in reading.least_counts.items() if v < reading.counts[n]}:
            row["least_counts"] = least
        if reading.work:
            row["work"] = reading.work
        if reading.rank_skews:
            row["rank_skew_seconds"] = median(reading.rank_skews)
        if reading.autotune:
            row["autotune"] = reading.autotune
        _add_device_findings(row, reading)
        notes = [*reading.notes, *shape.warnings(samples), *_machine_warnings(reading)]
        if notes := [*notes, *_stall_warnings(row, reading), *reading.caveats]:
            row["notes"] = notes
        return row

    def _environment(self, reading: Measurement) -> Environment:
        assert reading.software and reading.method
        environment = self._machine.copy()
        on_gpu = self._has_gpu_for(reading.case)
        environment.update(self._gpu if on_gpu else Environment())
        environment["device"] = "cuda" if on_gpu else "cpu"
        if reading.case.spec.options.ranks > 1:
            environment["backend"] = "nccl" if on_gpu else "gloo"
        environment["versions"] = reading.software.versions
        environment["threads"] = reading.case.threads
        environment["ranks"] = reading.case.spec.options.ranks
        environment["cache"] = reading.method.cache
        if reading.software.precision:
            environment["precision"] = reading.software.precision
        if reading.software.target and (reading.compile_only or on_gpu):
            environment["target"] = reading.software.target
        if reading.case.measure in STARTS:
            environment["bytecode"] = "warm"
        if reading.sm_mhz:
            environment["clocks"] = environment["clocks"] | {"sm_mhz": min(reading.sm_mhz)}
            environment["throttled"] = sorted(reading.throttled)
        if reading.other_gpu_processes is not None:
            environment["other_gpu_processes"] = reading.other_gpu_processes
        return environment

    def _source(self, reading: Measurement) -> Source:
        root, suite, _ = self._side.project
        spec = reading.case.spec
        is_own = suite.is_relative_to(root) and "site-packages" not in suite.parts
        is_shipped = suite == project.SHIPPED_SUITE and not is_own
        return Source(
            suite=None if is_shipped else str(suite.relative_to(root) if is_own else suite),
            file=spec.file,
            line=spec.line,
            digest=spec.digest,
        )


def _typical_phases(samples: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for phases in samples for name in phases)
    typical = {name: median(phases.get(name, 0.0) for phases in samples) for name in names}
    return {name: float(f"{seconds:.6g}") for name, seconds in typical.items() if seconds > 0}


def _add_device_findings(row: Row, reading: Measurement) -> None:
    if reading.device_work:
        row["kernel_names"] = list(reading.device_work.names)
    if reading.walls:
        row["wall_seconds"] = median(wall.seconds for wall in reading.walls)
        pace = median(wall.pace for wall in reading.walls)
        row["host_bound"] = pace > _HOST_BOUND_RATIO * row["seconds"]


def _machine_warnings(reading: Measurement) -> list[str]:
    warnings = []
    if reading.throttled:
        reasons = ", ".join(sorted(reading.throttled))
        warnings.append(
            f"timed while the GPU was throttled to {min(reading.sm_mhz)} MHz: {reasons}"
        )
    if reading.other_gpu_processes:
        warnings.append(f"{reading.other_gpu_processes} other process(es) were on the GPU")
    return warnings


def _stall_warnings(row: Row, reading: Measurement) -> list[str]:
    if not stalls.has_stalls(row):
        return []
    factor = row["mean_seconds"] / row["seconds"]
    doubt = "" if reading.knows_waits else "; other programs may be the cause"
    return [f"some calls stall: the mean cost of a call is {factor:.2f} times the median{doubt}"]
