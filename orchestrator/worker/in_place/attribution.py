"""Gives each record of a trace to the line that caused it, and to a segment of the program.

A kernel belongs where it was launched, however much later it ran. All times are nanoseconds of the
system's clock, which the profiler uses too.
"""

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from orchestrator.worker import values
from orchestrator.worker.in_place.tally import Category, Line, Source, Tally
from orchestrator.worker.timers import waits

MEMORY = "[memory]"
_BACKWARD = "autograd::engine::evaluate_function"
_COMPILED_GRAPH = "## Call CompiledFxGraph"  # on the CPU, its kernels leave no other record
_NOT_OPERATORS = ("autograd::", "torch::", "profiler::")
_LAUNCH = re.compile(r"cu(da)?(Launch(Cooperative)?Kernel|GraphLaunch)")
_INTO_AN_EVENT_NS = 3000  # the line is looked up this far in, as the two clocks agree to about 1 us
_MOST_FORWARD_LINES = 100_000  # bounds the memory; a backward comes soon after its forward


class Event(NamedTuple):
    """One record of the profiler's, or one launch of a Triton kernel."""

    name: str
    start: int
    end: int
    on_device: bool = False
    correlation: int = 0  # shared by a call of CUDA's and the device's records of it
    sequence: int = -1  # shared by an operator and its backward
    size: int = 0  # of an allocation, and negative if it is freed
    arguments: str = ""
    is_launch: bool = False  # of a Triton kernel, whose hash is the name


class Marks(NamedTuple):
    """The project's line that was running from each of `times` on.

    None stands for what is left out, as compiling is.
    """

    times: Sequence[int]
    lines: Sequence[Line | None]
    waits: Mapping[int, int] = {}  # by a mark's number: how long other programs then held the CPU

    def at(self, time: int) -> Line | None:
        return self.lines[max(bisect.bisect_right(self.times, time) - 1, 0)]

    def left_out_between(self, start: int, end: int) -> int:
        """Returns the nanoseconds in this span that were left out, or lost to other programs."""
        total = 0.0
        first, last = (bisect.bisect_right(self.times, each) for each in (start, end))
        for number in range(max(first - 1, 0), last):
            began = self.times[number]
            ended = self.times[number + 1] if number + 1 < len(self.times) else end
            overlap = min(ended, end) - max(began, start)
            if self.lines[number] is None:
                total += overlap
            elif (wait := self.waits.get(number)) and wait < ended - began:
                total += overlap * wait / (ended - began)
        return int(total)


class _Origin(NamedTuple):
    """Where on the host a call of CUDA's came from."""

    segment: int
    line: Line | None
    operator: str
    is_backward: bool


def attribute(
    events: Iterable[Event], marks: Marks, cuts: Sequence[int], forward_lines: dict[int, Line]
) -> dict[int, Tally]:
    """Returns a tally for each segment. `cuts` are the times at which segments 1, 2 and on begin.

    `forward_lines` has the line of each forward operator, by its sequence number. It lasts from
    trace to trace, since a backward may come in a later one.
    """
    on_host: list[Event] = []
    records: list[Event] = []
    for event in events:
        if event.on_device and event.name != MEMORY:
            records.append(event)
        else:
            on_host.append(event)
    tallies: dict[int, Tally] = defaultdict(Tally)
    calls = _tally_host(on_host, marks, cuts, forward_lines, tallies)
    _tally_device(records, calls, tallies)
    _tally_lines(marks, cuts, tallies)
    for sequence in list(forward_lines)[:-_MOST_FORWARD_LINES]:
        del forward_lines[sequence]
    return dict(tallies)


def _tally_lines(marks: Marks, cuts: Sequence[int], tallies: dict[int, Tally]) -> None:
    """Tallies the host's time on each of the project's lines."""
    taken: Counter[tuple[int, Line]] = Counter()
    ends = [*marks.times[1:], marks.times[-1]]
    for number, (start, end, line) in enumerate(zip(marks.times, ends, marks.lines, strict=True)):
        if line:
            waited = marks.waits.get(number, 0)
            taken[bisect.bisect_right(cuts, start), line] += max(end - start - waited, 0)
    for (segment, line), nanoseconds in taken.items():
        tallies[segment].files.add(line[0])
        tallies[segment].count(Source.of_line("host", line), nanoseconds / 1e9)


def _tally_host(
    events: list[Event],
    marks: Marks,
    cuts: Sequence[int],
    forward_lines: dict[int, Line],
    tallies: dict[int, Tally],
) -> dict[int, tuple[str, _Origin]]:
    """Tallies the host's launches, operators, syncs and allocations.

    It returns the name and origin of each call of CUDA's, by its correlation.
    """
    calls = {}
    nodes: list[tuple[Event, Line | None]] = []  # of autograd's graph, with the line that ran them
    operator, operator_end = "", 0
    for event in sorted(events, key=lambda each: (each.start, -each.end)):
        while nodes and nodes[-1][0].end <= event.start:
            nodes.pop()
        time = event.start + min((event.end - event.start) // 2, _INTO_AN_EVENT_NS)
        if event.name.startswith(_BACKWARD):
            nodes.append((event, marks.at(event.start)))
            continue
        line, segment = marks.at(time), bisect.bisect_right(cuts, time)
        if line and nodes and line == nodes[-1][1]:  # the project has no backward of its own here
            line = forward_lines.get(nodes[-1][0].sequence, line)
        elif line and not nodes and event.sequence >= 0:
            forward_lines[event.sequence] = line
        enclosing, is_backward = operator if time < operator_end else "", bool(nodes)
        if event.is_launch:
            if line:
                source = Source("launch", event.name, enclosing, line, is_backward, event.arguments)
                tallies[segment].count(source)
        elif waits.is_api_call(event.name):
            calls[event.correlation] = event.name, _Origin(segment, line, enclosing, is_backward)
            if line:
                _tally_cuda_call(event, line, marks.at(time) or line, tallies[segment])
        elif line and event.name == MEMORY:
            if event.on_device or abs(event.size) > values.LARGEST_SCALAR_BYTES:
                tallies[segment].hold(event.size)
                if event.size > 0:
                    tallies[segment].count(Source.of_line("allocation", line))
        elif line and not enclosing and (name := _operator_name(event.name)):
            operator, operator_end = name, event.end
            left_out = marks.left_out_between(event.start, event.end)
            seconds = (event.end - event.start - left_out) / 1e9
            source = Source("operator", name, name, line, is_backward, event.arguments)
            tallies[segment].count(source, seconds, seconds)
    return calls


def _tally_cuda_call(call: Event, line: Line, running_line: Line, tally: Tally) -> None:
    """Takes a call of CUDA's off the running line's host time, and counts it if it is a sync.

    Such a call may wait for the device, load a module or get memory from the driver.
    """
    tally.count(Source.of_line("host", running_line), -(call.end - call.start) / 1e9)
    if "Synchronize" in call.name or call.name == "cudaMemcpy":
        tally.count(Source.of_line("sync", line))


def _tally_device(
    records: list[Event], calls: dict[int, tuple[str, _Origin]], tallies: dict[int, Tally]
) -> None:
    """Tallies the device's records where they were launched, and counts those that were lost."""
    if not calls:
        return
    known, recorded = sorted(calls), set()
    busy_until = 0  # the end of the work that has been counted, so that overlaps count once
    for record in sorted(records, key=lambda each: each.start):
        # The profiler drops some calls of the driver's. The one before is from nearly there.
        nearest = known[max(bisect.bisect_right(known, record.correlation) - 1, 0)]
        segment, line, operator, is_backward = calls[nearest][1]
        recorded.add(record.correlation)
        if line and not 0 < record.start <= record.end:
            tallies[segment].lost_records += 1
        elif line:
            busy = max(record.end - max(record.start, busy_until), 0)
            source = Source(_category(record.name), record.name, operator, line, is_backward)
            tallies[segment].count(source, (record.end - record.start) / 1e9, busy / 1e9)
            if source.category != "transfer":  # which most rows leave out
                busy_until = max(busy_until, record.end)
    for correlation, (name, origin) in calls.items():
        if origin.line and _LAUNCH.match(name) and correlation not in recorded:
            tallies[origin.segment].lost_records += 1


def _operator_name(name: str) -> str:
    if name.startswith(_COMPILED_GRAPH):
        return "compiled graph"
    return name if "::" in name and not name.startswith(_NOT_OPERATORS) else ""


def _category(name: str) -> Category:
    if name.startswith(("Memcpy HtoD", "Memcpy DtoH")):
        return "transfer"
    return "memory" if name.startswith(("Memcpy", "Memset")) else "kernel"
