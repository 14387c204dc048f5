"""Times how long the device is busy, from CUPTI's own record of every kernel, copy and memset.

A marker kernel is launched before and after each call. CUPTI numbers launches in the order that
the host makes them, on whatever thread or stream, so the records numbered between two markers are
exactly that call's.
"""

import bisect
import functools
import itertools
import json
import math
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import median
from typing import Any, NamedTuple

from orchestrator.binaries import names
from orchestrator.protocol.details import KernelDetail
from orchestrator.protocol.replies import Counts, DeviceWork, RecordsLost, Samples
from orchestrator.worker import clock, devices, values
from orchestrator.worker.compat.torch_internals import profiler_config, profiler_events, spin_gpu
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers import waits
from orchestrator.worker.timers.base import Timer
from orchestrator.worker.timers.waits import Wait

_NOT_KERNELS = ("Memcpy", "Memset")
_OWN_WAITS = 2  # the tracer synchronises before a call and after it
_MOST_NAMES = 32  # of kernels, which keeps a reply and a message short
# Behind about 20 ms of spinning a wait lasts milliseconds, and a query still takes microseconds.
_SPIN_CYCLES = 40_000_000
_LONGEST_QUERY_SECONDS = 1e-3


class Record(NamedTuple):
    """One kernel, copy or memset that ran. `correlation` is CUPTI's number for its launch."""

    correlation: int
    name: str
    stream: int
    start_ns: int
    end_ns: int


class Trace(NamedTuple):
    records: list[Record]  # from the device
    launches: list[int]  # the correlations of the host's kernel launches
    waits: tuple[Wait, ...] = ()  # the host's, for the device


class CuptiTimer(Timer):
    in_blocks = False

    def take(self, calls: int, samples: int) -> Samples | RecordsLost:
        by_call = tracer().trace_calls(after_each(self.lead_in, samples), self.instance.call)
        if isinstance(by_call, RecordsLost):
            return by_call
        return Samples(list(map(busy_seconds, by_call)), [0.0] * samples, _seconds_by_name(by_call))


def device_work(
    instance: Instance, calls: Iterable[object]
) -> tuple[DeviceWork, Counts] | RecordsLost:
    """Traces a call each time that `calls` yields, and returns its kernels and counts."""
    by_call = tracer().trace_calls(calls, instance.call, with_drivers_waits=True)
    if isinstance(by_call, RecordsLost):
        return by_call
    configurations = tracer().configurations()
    syncs = _syncs_by_call(instance)
    if isinstance(syncs, RecordsLost):
        return syncs
    kernels = [sum(not each.name.startswith(_NOT_KERNELS) for each in call) for call in by_call]
    counted = {"kernels": kernels, "syncs": syncs}
    least = {name: min(each) for name, each in counted.items() if min(each) < max(each)}
    counts = Counts({name: max(each) for name, each in counted.items()}, least)
    busiest = max(reversed(by_call), key=len)
    details = _details(busiest, configurations, _seconds_by_name(by_call))
    return DeviceWork(names_of(itertools.chain(*by_call)), details), counts


def _syncs_by_call(instance: Instance) -> list[int] | RecordsLost:
    """Returns how often each call of the last trace waited for the device.

    If some may only have been queries, one more call on a busy device tells.
    """
    certain, doubtful = tracer().waits_by_call, [len(each) for each in tracer().doubtful_waits]
    if not instance.runtime.on_any_rank(any(doubtful)):
        return certain

    def call_behind_a_spin() -> None:
        spin_gpu(_SPIN_CYCLES)
        instance.call()

    turn = after_each(instance.prelude, 1)
    traced = tracer().trace_calls(turn, call_behind_a_spin, with_drivers_waits=True)
    if isinstance(traced, RecordsLost):
        return traced
    if all(each.seconds < _LONGEST_QUERY_SECONDS for each in tracer().doubtful_waits[0]):
        return certain
    return [count + more for count, more in zip(certain, doubtful, strict=True)]


def _seconds_by_name(by_call: list[list[Record]]) -> dict[str, float]:
    """Returns each kernel's time in a call, as the median of the calls."""
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(by_call))
    for number, records in enumerate(by_call):
        for record in records:
            totals[names.bounded(record.name)][number] += (record.end_ns - record.start_ns) / 1e9
    return {name: median(each) for name, each in totals.items()}


def _details(
    records: list[Record], exported: dict[tuple[int, str], Any], seconds: dict[str, float]
) -> tuple[KernelDetail, ...]:
    """Describes each kernel of one call. `exported` has the launches' configurations."""
    configurations: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for record in records:
        configurations[names.bounded(record.name)].append(
            exported.get((record.correlation, record.name), {})
        )
    details = []
    for name, launches in configurations.items():
        shapes = [[each.get(key) for key in ("grid", "block", "bytes")] for each in launches]
        detail = KernelDetail(
            name=name,
            calls=len(launches),
            seconds=seconds[name],
            grid=launches[0].get("grid"),
            block=launches[0].get("block"),
            registers=launches[0].get("registers per thread"),
            shared_bytes=launches[0].get("shared memory"),
            launches=values.short_digest(shapes),
        )
        details.append(detail)
    return tuple(details)


def after_each(step: Callable[[], object], count: int) -> Iterator[object]:
    """Yields `count` times, each time after running `step`."""
    return (step() for _ in range(count))


def names_of(records: Iterable[Record]) -> tuple[str, ...]:
    """Returns the first few distinct names among the records."""
    return tuple(dict.fromkeys(record.name[: names.LONGEST] for record in records))[:_MOST_NAMES]


def busy_seconds(records: Iterable[Record]) -> float:
    """Returns how long at least one of the records was running."""
    busy, reached = 0.0, -math.inf
    for record in sorted(records, key=lambda record: record.start_ns):
        busy += max(record.end_ns - max(record.start_ns, reached), 0)
        reached = max(reached, record.end_ns)
    return busy / 1e9


def split_by_call(
    trace: Trace, marker: tuple[str, int], calls: int
) -> list[list[Record]] | RecordsLost:
    """Returns the records between each pair of markers, or says that some were lost.

    `marker` is the name and the stream of the marker kernel.
    """
    marks = sorted(each.correlation for each in trace.records if (each.name, each.stream) == marker)
    if len(marks) != 2 * calls:
        return RecordsLost(f"{len(marks)} of {2 * calls} markers came back")

    def call_of(correlation: int) -> int | None:
        before = bisect.bisect_left(marks, correlation)
        return before // 2 if before % 2 and marks[before] != correlation else None

    recorded = {record.correlation for record in trace.records}
    lost = [each for each in trace.launches if each not in recorded and call_of(each) is not None]
    if lost:
        return RecordsLost(f"{len(lost)} kernel launches have no device record")
    by_call: list[list[Record]] = [[] for _ in range(calls)]
    for record in sorted(trace.records, key=lambda record: (record.correlation, record.start_ns)):
        if (call := call_of(record.correlation)) is not None:
            if not 0 < record.start_ns <= record.end_ns:
                return RecordsLost(f"the record of {record.name[:80]} has no times")
            by_call[call].append(record)
    return by_call


class _Tracer:
    """Traces calls between marker kernels, and remembers what its last trace showed."""

    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        self.stream = self._torch.cuda.Stream(priority=-1)
        self._scratch = self._torch.zeros(1, dtype=self._torch.int8, device="cuda")
        self._marker: tuple[str, int] | None = None
        self._marks = 0
        self._profile: Any = None
        self.saw_graph_launch = False  # in the last trace
        self.waits_by_call: list[int] = []  # in the last trace
        self.doubtful_waits: list[list[Wait]] = []  # the rest of each call's, which may be queries
        # The profiler drops records that a skewed device clock puts outside the trace.
        self._margin_seconds = 0.0002

    def trace_calls(
        self, turns: Iterable[object], call: Callable[[], Any], with_drivers_waits: bool = False
    ) -> list[list[Record]] | RecordsLost:
        """Makes a call each time that `turns` yields, and returns the records of each.

        What `turns` does before it yields is left out.
        """

        def make_calls() -> None:
            for _ in turns:
                self.mark()
                devices.synchronize()
                call()
                devices.synchronize()
                self.mark()

        return self.trace_marked(make_calls, with_drivers_waits=with_drivers_waits)

    def trace_marked(
        self,
        action: Callable[[], object],
        every_launch_runs: bool = True,
        with_drivers_waits: bool = False,
    ) -> list[list[Record]] | RecordsLost:
        """Runs `action`, and returns the records between each pair of marks that it makes."""
        by_call: list[list[Record]] | RecordsLost
        if marker := self._marker or self._learn_marker():
            self._marks = 0
            trace = self._trace(action, with_drivers_waits)
            trace = trace if every_launch_runs else trace._replace(launches=[])
            by_call = split_by_call(trace, marker, self._marks // 2)
            marks = sorted(r.correlation for r in trace.records if (r.name, r.stream) == marker)
            spans = zip(marks[::2], marks[1::2], strict=False)
            within = [
                [w for w in trace.waits if start < w.correlation < end] for start, end in spans
            ]
            self.doubtful_waits = [[w for w in each if w.may_be_a_query] for each in within]
            certain = (sum(not w.may_be_a_query for w in each) for each in within)
            self.waits_by_call = [max(count - _OWN_WAITS, 0) for count in certain]
        else:
            by_call = RecordsLost("CUPTI recorded nothing; another profiler may be attached")
        if isinstance(by_call, RecordsLost):
            self._margin_seconds = min(8 * self._margin_seconds, 0.05)
        return by_call

    def configurations(self) -> dict[tuple[int, str], dict[str, Any]]:
        """Returns the grid, block and resources of the last trace's launches.

        They are by correlation and name. Only the trace's export has them.
        """
        with tempfile.TemporaryDirectory() as folder:
            self._profile.export_chrome_trace(file := os.path.join(folder, "trace.json"))
            with open(file, encoding="utf-8", errors="replace") as exported:
                events = json.load(exported, strict=False)["traceEvents"]
        launched = (each for each in events if "correlation" in each.get("args", ()))
        return {(each["args"]["correlation"], each["name"]): each["args"] for each in launched}

    def mark(self) -> None:
        """Launches the marker kernel, on the tracer's own stream."""
        self._marks += 1
        with self._torch.cuda.stream(self.stream):
            self._scratch.bitwise_not_()

    def _learn_marker(self) -> tuple[str, int] | None:
        """Traces a lone marker, to learn the name and the stream that CUPTI gives it."""
        records = self._trace(self.mark).records
        for record in (each for each in records if "bitwise_not" in each.name):
            self._marker = record.name, record.stream
        return self._marker

    def _trace(self, action: Callable[[], object], with_drivers_waits: bool = False) -> Trace:
        autograd, synchronize = self._torch.autograd, devices.synchronize
        synchronize()
        # torch.profiler gives the same records, but takes over a second to import dynamo.
        with autograd.profiler.profile(
            use_device="cuda",
            use_kineto=True,
            use_cpu=False,
            experimental_config=profiler_config(with_drivers_waits),
        ) as profile:
            clock.sleep(self._margin_seconds)
            self._scratch.zero_()  # CUPTI can lose its first record after an idle spell
            action()
            synchronize()
            clock.sleep(self._margin_seconds)
        trace, events, self._profile = Trace([], []), profiler_events(profile), profile
        self.saw_graph_launch = False
        for event in events:
            if event.device_type() != autograd.DeviceType.CUDA:
                if event.name().startswith(("cudaLaunchKernel", "cuLaunchKernel")):
                    trace.launches.append(event.correlation_id())
                elif "GraphLaunch" in event.name():
                    self.saw_graph_launch = True
            elif not (event.is_user_annotation() or waits.is_record(event.name())):
                stream, times = event.device_resource_id(), (event.start_ns(), event.end_ns())
                trace.records.append(Record(event.correlation_id(), event.name(), stream, *times))
        return trace._replace(waits=tuple(waits.among(events, autograd.DeviceType.CPU)))


tracer = functools.cache(_Tracer)


def has_traced() -> bool:
    return tracer.cache_info().currsize > 0


TIMER = CuptiTimer
