"""What Google Benchmark writes with --benchmark_out or --benchmark_format=json."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from orchestrator.errors import UsageError
from orchestrator.formats.importers.documents import shaped
from orchestrator.formats.importers.readings import Origin, Reading, parse_time, run_of
from orchestrator.formats.importers.source import Skipped, Source
from orchestrator.formats.importers.units import ASK_FOR_UNIT, NotATime, to_seconds
from orchestrator.protocol.row import Environment, Row

TOOL = "Google Benchmark"


class _Entry(msgspec.Struct):
    """A repetition of a benchmark, or a statistic of its repetitions."""

    name: str
    run_name: str | None = None
    aggregate_name: str | None = None
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: str | None = None
    threads: int = 1
    bytes_per_second: float | None = None
    items_per_second: float | None = None
    error_occurred: bool = False
    error_message: str = "it failed"
    skipped: bool = False
    skip_message: str = "it was skipped"


class _Context(msgspec.Struct):
    date: str | None = None
    host_name: str | None = None


class _File(msgspec.Struct):
    context: _Context
    benchmarks: list[_Entry]


def parse(source: Source, skipped: Skipped) -> Iterator[list[Row]]:
    for place, file in shaped(source.text, source.file_name, _File, TOOL):
        date, host = file.context.date, file.context.host_name
        started = parse_time(date, f"{place}: the date") if date else source.modified
        by_name = defaultdict(list)
        for entry in file.benchmarks:
            if entry.aggregate_name not in ("BigO", "RMS"):  # fitted over a whole family
                by_name[entry.run_name or entry.name].append(entry)
        readings = []
        for name, entries in by_name.items():
            try:
                times = _times(entries)
                units = [entry.time_unit or source.options.unit or "" for entry in times]
                if not all(units):
                    raise UsageError(f"{place}: {name} has no time_unit. {ASK_FOR_UNIT}")
                samples = list(map(to_seconds, (entry.real_time for entry in times), units))
                environment = Environment(host=host) if host else Environment()
                work = _work(name, times[0], units[0])
                readings.append(Reading(name, samples, work=work, environment=environment))
            except NotATime as reason:
                skipped.add(name, reason)
        commit = source.options.commit
        yield run_of(
            Origin(TOOL, "google_benchmark", started, commit, is_dated=bool(date)), readings
        )


def _times(entries: list[_Entry]) -> list[_Entry]:
    """Picks the repetitions, or their median in a file that has only statistics."""
    for entry in entries:
        if entry.error_occurred or entry.skipped:
            raise NotATime(entry.error_message if entry.error_occurred else entry.skip_message)
    for statistic in (None, "median", "mean"):
        if found := [entry for entry in entries if entry.aggregate_name == statistic]:
            return found
    raise NotATime("it has no time")


def _work(name: str, entry: _Entry, unit: str) -> dict[str, float]:
    """Works out the bytes and elements of one call from the file's rates.

    Those are per second of CPU time, unless the benchmark's name says otherwise.
    """
    is_real = not {"real_time", "manual_time"}.isdisjoint(name.split("/"))
    time = entry.real_time if is_real else entry.cpu_time
    if entry.threads > 1 or not time:  # a rate of all threads is not that of one call
        return {}
    rates = {"bytes": entry.bytes_per_second, "elements": entry.items_per_second}
    return {kind: rate * to_seconds(time, unit) for kind, rate in rates.items() if rate}
