"""What pytest-benchmark writes with --benchmark-json or --benchmark-save. Times are in seconds."""

from collections.abc import Iterator
from typing import Any

import msgspec

from orchestrator.formats.importers.documents import shaped
from orchestrator.formats.importers.readings import Origin, Reading, parse_time, run_of
from orchestrator.formats.importers.source import Skipped, Source
from orchestrator.formats.importers.units import NotATime, positive
from orchestrator.protocol.row import Environment, Row

TOOL = "pytest-benchmark"


class _Stats(msgspec.Struct):
    median: float
    data: list[float] | None = None  # each round's time for one call; --benchmark-save omits it


class _Benchmark(msgspec.Struct):
    fullname: str
    stats: _Stats


class _Commit(msgspec.Struct):
    id: str | None = None
    dirty: bool = False


class _File(msgspec.Struct):
    machine_info: dict[str, Any]
    benchmarks: list[_Benchmark]
    datetime: str
    commit_info: _Commit = msgspec.field(default_factory=_Commit)


def parse(source: Source, skipped: Skipped) -> Iterator[list[Row]]:
    for place, file in shaped(source.text, source.file_name, _File, TOOL):
        environment = _environment(file.machine_info)
        readings = []
        for benchmark in file.benchmarks:
            try:
                positive(benchmark.stats.median)
                samples = benchmark.stats.data or [benchmark.stats.median]
                samples = [sample and positive(sample) for sample in samples]  # a coarse clock's 0
                readings.append(Reading(benchmark.fullname, samples, environment=environment))
            except NotATime as reason:
                skipped.add(benchmark.fullname, reason)
        stored = file.commit_info
        commit = None if stored.id in ("unversioned", "unknown") else stored.id
        started = parse_time(file.datetime, f"{place}: the datetime")
        commit = source.options.commit or commit
        yield run_of(Origin(TOOL, "pytest_benchmark", started, commit, stored.dirty), readings)


def _environment(machine: dict[str, Any]) -> Environment:
    """Describes the machine. It names no `device`, since a test may time a GPU."""
    environment = Environment()
    if host := machine.get("node"):
        environment["host"] = str(host)
    if isinstance(cpu := machine.get("cpu"), dict) and cpu.get("brand_raw"):
        environment["cpu"] = str(cpu["brand_raw"])
    if version := machine.get("python_version"):
        environment["versions"] = {"python": str(version)}
    return environment
