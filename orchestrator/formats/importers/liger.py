"""Liger-Kernel's all_benchmark_data.csv: a line for each point of each sweep."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from orchestrator.errors import UsageError
from orchestrator.formats.cells import as_number, as_text, decimal_mark_of
from orchestrator.formats.csv_sheet import lines_of, records
from orchestrator.formats.importers.readings import Origin, Reading, parse_time, run_of
from orchestrator.formats.importers.source import Skipped, Source
from orchestrator.formats.importers.units import ASK_FOR_UNIT, NotATime, to_seconds
from orchestrator.protocol.row import Environment, Row

TOOL = "Liger-Kernel"

_NEEDED = ("kernel_provider", "kernel_name", "metric_name", "x_name", "x_value", "timestamp")
_TIME = "y_value_50"


def parse(source: Source, skipped: Skipped) -> Iterator[list[Row]]:
    """Yields a run for each kernel, card and version, since each kernel has its own script."""
    needed, expected = (*_NEEDED, _TIME), f"{TOOL}'s CSV"
    lines = list(records(lines_of(source.text), source.file_name, needed, expected))
    mark = decimal_mark_of((place, _TIME, line.get(_TIME, "")) for place, line in lines)
    distinct: dict[tuple[datetime, str, float], Reading] = {}
    for place, cells in lines:
        line = {column: as_text(cell) for column, cell in cells.items()}
        for column in _NEEDED:
            if column not in line:
                raise UsageError(f"{place}: nothing is in the column {column}")
        if line["metric_name"] == "memory":
            skipped.add("memory", "it is not a time")
            continue
        started = parse_time(line["timestamp"], f"{place}: timestamp").replace(tzinfo=None)
        try:
            reading = _reading(line, mark, source.options.unit, place)
        except NotATime as reason:
            skipped.add(line["kernel_name"], reason)
            continue
        point = repr((reading.benchmark, reading.params, reading.baseline, reading.environment))
        distinct[started, point, reading.samples[0]] = reading

    # A point that comes again, as when two copies of the file were joined, starts another run.
    repeats: Counter[str] = Counter()
    runs: dict[str, list[tuple[datetime, Reading]]] = defaultdict(list)
    for (started, point, _), reading in sorted(distinct.items(), key=lambda item: item[0][0]):
        repeats[point] += 1
        run = repr((reading.benchmark, reading.environment, repeats[point]))
        runs[run].append((started, reading))
    for dated in runs.values():
        started, first = dated[0]
        origin = Origin(TOOL, first.benchmark, started, source.options.commit)
        yield run_of(origin, [reading for _, reading in dated])


def _reading(line: dict[str, str], mark: str, given_unit: str | None, place: str) -> Reading:
    if not (unit := line.get("metric_unit") or given_unit):
        raise UsageError(f"{place}: nothing is in the column metric_unit. {ASK_FOR_UNIT}")
    seconds = to_seconds(as_number(line.get(_TIME, ""), mark), unit)
    params = _configuration(line.get("extra_benchmark_config_str", "null"), place)
    x = as_number(line["x_value"], mark)
    params[line["x_name"]] = line["x_value"] if x is None else x
    # Not "mode", which some configurations have with another meaning.
    if mode := line.get("kernel_operation_mode"):
        params["operation"] = mode
    provider = line["kernel_provider"]
    is_liger = provider.startswith("liger")  # as Liger's own scripts tell
    if is_liger and provider != "liger":
        params["provider"] = provider
    environment = Environment()
    if card := line.get("gpu_name"):
        environment["gpu"] = card
    if version := line.get("liger_version"):
        environment["versions"] = {"liger_kernel": version}
    baseline = None if is_liger else provider
    return Reading(line["kernel_name"], [seconds], params, baseline, environment=environment)


def _configuration(text: str, place: str) -> dict[str, Any]:
    try:
        settings = json.loads(text) or {}  # Python wrote it, so it may hold Infinity or NaN
        return {name: value for name, value in sorted(settings.items()) if value is not None}
    except (ValueError, AttributeError, RecursionError):
        raise UsageError(
            f"{place}: extra_benchmark_config_str is {text[:60]!r}, and not a JSON object"
        ) from None
