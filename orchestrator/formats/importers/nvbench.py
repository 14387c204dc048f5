"""What NVBench writes with --json. Its times are in seconds, and its numbers are strings."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from orchestrator.errors import UsageError
from orchestrator.formats.importers.documents import shaped
from orchestrator.formats.importers.readings import Origin, Reading, run_of
from orchestrator.formats.importers.source import Skipped, Source
from orchestrator.formats.importers.units import NotATime, positive
from orchestrator.protocol.row import Environment, Row

TOOL = "NVBench"

# The tag of each measurement, that of its time, and the state of the L2 cache.
_MEASUREMENTS = (
    ("nv/cold", "time/gpu", "cold"),
    ("nv/batch", "time/gpu", "warm"),
    ("nv/cpu_only", "time/cpu", None),
)
_RATES = {"bytes": "bw/global/bytes_per_second", "elements": "bw/item_rate"}


class _Value(msgspec.Struct):
    name: str
    type: str
    value: Any


class _Summary(msgspec.Struct):
    tag: str
    data: list[_Value] | None = None


class _State(msgspec.Struct):
    device: int | None = None
    axis_values: list[_Value] | None = None
    summaries: list[_Summary] | None = None
    is_skipped: bool = False
    skip_reason: str = ""


class _Benchmark(msgspec.Struct):
    name: str
    states: list[_State] | None


class _Device(msgspec.Struct):
    id: int
    name: str


class _File(msgspec.Struct):
    meta: dict[str, Any]
    devices: list[_Device] | None
    benchmarks: list[_Benchmark] | None


def parse(source: Source, skipped: Skipped) -> Iterator[list[Row]]:
    # The git revision in `meta` is NVBench's own, and not that of the measured code.
    origin = Origin(TOOL, "nvbench", source.modified, source.options.commit, is_dated=False)
    for place, file in shaped(source.text, source.file_name, _File, TOOL):
        with suppress(KeyError, TypeError):
            if (major := file.meta["version"]["json"]["major"]) not in (1, "1"):
                raise UsageError(f"{place}: it has version {major} of {TOOL}'s JSON, and not 1")
        yield run_of(origin, list(_readings(file, skipped)))


def _readings(file: _File, skipped: Skipped) -> Iterator[Reading]:
    cards = {device.id: device.name for device in file.devices or ()}
    states = [
        (bench.name, state) for bench in file.benchmarks or () for state in bench.states or ()
    ]
    has_several_cards = len({state.device for _, state in states} & cards.keys()) > 1
    for name, state in states:
        params = {"device": state.device} if has_several_cards else {}
        params |= {axis.name: _typed(axis) for axis in state.axis_values or ()}
        card = None if state.device is None else cards.get(state.device)
        try:
            if state.is_skipped:
                raise NotATime(state.skip_reason or f"{TOOL} skipped it")
            if not (readings := list(_of_state(name, state, params, card))):
                raise NotATime("it has no time")
            yield from readings
        except NotATime as reason:
            skipped.add(name, reason)


def _of_state(
    name: str, state: _State, params: dict[str, Any], card: str | None
) -> Iterator[Reading]:
    values = {
        summary.tag: each.value
        for summary in state.summaries or ()
        for each in summary.data or ()
        if each.name == "value"
    }
    for tag, time, cache in _MEASUREMENTS:
        if (mean := values.get(f"{tag}/{time}/mean")) is None:
            continue
        seconds = positive(values.get(f"{tag}/{time}/median", mean))  # older releases have none
        work = {
            kind: positive(values[f"{tag}/{rate}"]) * positive(mean)
            for kind, rate in _RATES.items()
            if f"{tag}/{rate}" in values
        }
        environment = Environment(device="cuda", cache=cache) if cache else Environment()
        if cache and card:
            environment["gpu"] = card
        labels = params | {"timing": "batch"} if tag == "nv/batch" else params
        yield Reading(name, [seconds], labels, work=work, environment=environment)


def _typed(axis: _Value) -> Any:
    with suppress(KeyError, ValueError):
        return {"int64": int, "float64": float}[axis.type](str(axis.value))
    return str(axis.value)
