"""Turns one side's measurements into the rows of a run."""

import itertools
import uuid
from collections import ChainMap
from datetime import UTC, datetime
from statistics import median
from typing import cast

from orchestrator.analysis.stats.summary import medians_by_name, summarise
from orchestrator.hardware import machine
from orchestrator.planning import project, search_paths
from orchestrator.protocol.catalog import DEVICES, MEASURES, REPEATED
from orchestrator.protocol.replies import Method
from orchestrator.protocol.row import FORMAT, Environment, Row, Source
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.measurement import Measurement, Timing
from orchestrator.runner.rows import row_details, row_notes
from orchestrator.runner.side import Side
from orchestrator.runner.workers.resources import Resources

# A row is host-bound if the host needs this many times the device's time for a call. The quarter to
# spare keeps noise from marking a call in which the two are level.
_HOST_BOUND_RATIO = 1.25
_UNTIMED = Timing(Method("compile-only", "warm", False), [0.0])


class RowMaker:
    """Makes one side's rows.

    Make it before measuring starts, since it notes the time and the commit.
    """

    def __init__(
        self,
        resources: Resources,
        conditions: Conditions,
        side: Side,
        shard: tuple[int, int] | None = None,
    ) -> None:
        self._side = side
        self._seed, self._keeps_kernels = conditions.seed, bool(conditions.cache)
        self._shard = "{}/{}".format(*shard) if shard else None
        self._started = datetime.now(UTC)
        self._run = f"{self._started:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"
        self._revision = project.revision(side.project)
        self._machine = machine.description()
        self._gpu = resources.gpu.description() if resources.gpu else Environment()
        self._has_gpu_for = resources.has_gpu_for
        self._device = resources.device

    def rows(self, measurements: list[Measurement]) -> list[Row]:
        """Returns the rows of this side's timed measurements that have passed every gate."""
        passed = [each for each in measurements if each.side == self._side and each.is_live]
        measured = [each for each in passed if each.timings]
        return [self._row(measurement, len(measured)) for measurement in measured]

    def row(self, measurement: Measurement) -> Row:
        """Returns a row for comparing, and not for storing. If it was not timed, its time is 0."""
        return self._row(measurement, 1)

    def _row(self, measurement: Measurement, run_rows: int) -> Row:
        case, check = measurement.case, measurement.latest.check
        timings = measurement.timings or [_UNTIMED]
        counts, work = measurement.counts(), measurement.declarations.work
        samples = [[float(f"{sample:.6g}") for sample in each.samples] for each in timings]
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
            id=measurement.id,
            group=case.group,
            benchmark=case.spec.name,
            params=case.point.labels,
            measure=case.measure,
            baseline=measurement.tag,
            timer=timings[-1].method.timer,
            checked=check.by,
            seconds=seconds,
            stats=stats,
            samples=samples,
            phases=_typical_phases(measurement.phases),
            throughput={kind: count / seconds for kind, count in work.items() if has_rates},
            counts=counts.most,
            environment=self._environment(measurement),
            seed=self._seed,
            source=self._source(measurement),
        )
        if self._revision.commit:
            row["subject"] = self._revision.subject
        if check.by == "none":
            row["unchecked_reason"] = check.why_not
        if check.params:
            row["checked_params"] = dict(check.params)
        if check.errors is not None:
            row["error"] = max((each["error"] for each in check.errors.values()), default=0.0)
        if check.errors:
            row["output_errors"] = dict(check.errors)
        if means := [each.mean for each in timings if each.mean is not None]:
            row["process_means"] = [float(f"{mean:.6g}") for mean in means]
            row["mean_seconds"] = median(row["process_means"])
        if counts.least:
            row["least_counts"] = counts.least
        if work:
            row["work"] = work
        if skews := [skew for each in timings for skew in each.rank_skews]:
            row["rank_skew_seconds"] = median(skews)
        if choices := [each.autotune for each in measurement.processes if each.autotune]:
            row["autotune"] = dict(ChainMap(*map(dict, choices)))
        _add_device_findings(row, measurement)
        if kernels := row_details.kernels(measurement):
            row["kernel_details"] = kernels
        if host := row_details.host(measurement):
            row["host_details"] = host
        row.update(cast(Row, measurement.script_fields))
        if self._keeps_kernels and case.measure in REPEATED:
            row["kept_kernels"] = True
        if notes := row_notes.of(row, measurement):
            row["notes"] = notes
        return row

    def _environment(self, measurement: Measurement) -> Environment:
        software = measurement.latest.software
        assert software
        environment = self._machine.copy()
        on_gpu = self._has_gpu_for(measurement.case)
        environment.update(self._gpu if on_gpu else Environment())
        environment["device"] = self._device if on_gpu else "cpu"
        if measurement.case.spec.options.ranks > 1:
            environment["backend"] = DEVICES[environment["device"]].collectives
        environment["versions"] = software.versions
        environment["threads"] = measurement.case.threads
        environment["ranks"] = measurement.case.spec.options.ranks
        environment["cache"] = (measurement.timings or [_UNTIMED])[-1].method.cache
        if software.precision:
            environment["precision"] = software.precision
        if software.target and (measurement.latest.compile_only or on_gpu):
            environment["target"] = software.target
        if MEASURES[measurement.case.measure].first_call == "start":
            environment["bytecode"] = "warm"
        if clocks := [clocks for each in measurement.timings for clocks in each.clocks]:
            lowest = min(each.sm_mhz for each in clocks)
            environment["clocks"] = environment["clocks"] | {"sm_mhz": lowest}
            environment["throttled"] = sorted({why for each in clocks for why in each.throttled})
        others = [each.other_gpu_processes for each in measurement.processes]
        if counted := [each for each in others if each is not None]:
            environment["other_gpu_processes"] = max(counted)
        return environment

    def _source(self, measurement: Measurement) -> Source:
        root, suite, _ = self._side.project
        spec = measurement.case.spec
        is_own = suite.is_relative_to(root) and not search_paths.is_installed(suite)
        is_shipped = bool(measurement.script_fields) or (
            suite == project.SHIPPED_SUITE and not is_own
        )
        return Source(
            suite=None if is_shipped else str(suite.relative_to(root) if is_own else suite),
            file=spec.file,
            line=spec.line,
            digest=spec.digest,
        )


def _typical_phases(samples: list[dict[str, float]]) -> dict[str, float]:
    typical = medians_by_name(samples)
    return {name: float(f"{seconds:.6g}") for name, seconds in typical.items() if seconds > 0}


def _add_device_findings(row: Row, measurement: Measurement) -> None:
    if (work := measurement.latest.device_work) and work.is_traced:
        row["kernel_names"] = list(work.names)
    elif work:
        row["untraced"] = True
    if on_host := [float(f"{median(each.samples):.6g}") for each in measurement.host_timings]:
        row["host_seconds"], row["process_host_seconds"] = median(on_host), on_host
    if walls := [each.wall for each in measurement.processes if each.wall]:
        row["wall_seconds"] = median(wall.seconds for wall in walls)
        row["host_bound"] = median(wall.pace for wall in walls) > _HOST_BOUND_RATIO * row["seconds"]
