"""Finds a call's torch ops, and the user's line behind each op, kernel, wait and peak of memory."""

import bisect
import itertools
import linecache
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from orchestrator.binaries import names
from orchestrator.protocol.details import Details, HeldMemory, LaunchSite, Operation
from orchestrator.worker import devices, user_code, values
from orchestrator.worker.compat import callee_names
from orchestrator.worker.compat.torch_internals import profiler_config, profiler_events
from orchestrator.worker.counters import Counted
from orchestrator.worker.counters.calls import backward_on_this_thread
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers import waits

_MARK = "orchestrator: line "
_MOST_MARKS = 4000  # each is a profiler event, so a long Python loop is not followed to its end
# The rest keep a row small.
_MOST_OPERATIONS = 64
_MOST_INNER = 6  # ops that are listed inside one op
_MOST_PLACES = 4  # lines that are blamed for a wait or for the peak
_MOST_HELD = 24  # lines whose memory is listed at the peak
_LONGEST_CODE = 80  # characters of a quoted line
# These only make or view a tensor, so they do not tell one implementation of an op from another.
_NO_WORK = re.compile(
    r"aten::_?(empty|new_empty|as_strided|(unsafe_)?view|reshape|expand|t$|transpose|permute|select"
    r"|slice|narrow|(un)?squeeze|resize|resolve_|result_type|detach|alias|lift_fresh|is_|to$|set_)"
)


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    if not (torch := sys.modules.get("torch")):
        return Counted([])
    device = "cuda" if devices.current.is_in_use() else None
    lines = _Lines(torch.autograd.profiler.record_function)
    with torch.autograd.profiler.profile(
        use_device=device,
        use_kineto=True,
        profile_memory=True,
        record_shapes=True,
        experimental_config=profiler_config(records_waits=bool(device)),
    ) as profile:
        for _ in itertools.islice(calls, 1 if instance.is_brief else 2):  # the first warms it up
            lines.follow(instance)
    events = profiler_events(profile)
    return Counted([], details=_Timeline(events, lines, torch.autograd.DeviceType.CPU).details())


class _Line(NamedTuple):
    place: str = ""
    code: str = ""
    function: str = ""


class _Lines:
    """Leaves a mark in the profile whenever the call comes to another of the user's lines."""

    def __init__(self, record_function: Any) -> None:
        self._record_function = record_function
        self.marked: list[_Line] = []
        self.first = 0  # the index of the latest call's first mark

    def follow(self, instance: Instance) -> None:
        """Makes one call, and marks its lines."""
        call, tracer, self.first = instance.call, sys.gettrace(), len(self.marked)
        with backward_on_this_thread():
            self._mark(None)
            sys.settrace(self._note)
            try:
                result = call()
            finally:
                sys.settrace(tracer)
            self._mark(None)
        del result

    def _note(self, frame: FrameType, event: str, _argument: Any) -> Any:
        if len(self.marked) - self.first > _MOST_MARKS:
            return sys.settrace(None)
        if event == "call":
            return self._note if user_code.is_users_frame(frame) else None
        self._mark(user_code.nearest(frame.f_back) if event == "return" else frame)
        return self._note

    def _mark(self, frame: FrameType | None) -> None:
        line = _Line()
        if frame:
            code = linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0).strip()
            function = callee_names.of_code(frame.f_code)
            line = _Line(user_code.place(frame), code[:_LONGEST_CODE], function)
        with self._record_function(f"{_MARK}{len(self.marked)}"):
            self.marked.append(line)


def _is_op(event: Any) -> bool:
    name = event.name()
    return "::" in name and not name.startswith(("autograd::", "torch::", "profiler::"))


class _Timeline:
    """Reads the profile of the latest call, and ties each of its events to the user's line."""

    def __init__(self, events: list[Any], lines: _Lines, cpu: Any) -> None:
        marks = {
            e.name(): e for e in events if e.name().startswith(_MARK) and e.device_type() == cpu
        }
        numbers = range(lines.first, len(lines.marked))
        self._starts = [marks[f"{_MARK}{number}"].start_ns() for number in numbers]
        self._lines = lines.marked[lines.first :]
        self._on_device = [e for e in events if e.device_type() != cpu and e.name() != "[memory]"]
        self._waits = sorted(waits.among(events, cpu), key=lambda each: each.may_be_a_query)
        on_host = (e for e in events if e.device_type() == cpu or e.name() == "[memory]")
        inside = (e for e in on_host if self._starts[0] <= e.start_ns() <= self._starts[-1])
        self._events = sorted(inside, key=lambda event: (event.start_ns(), -event.end_ns()))
        self._ops: list[Any] = []  # the outermost
        self._inner: list[list[tuple[int, str]]] = []  # of each: the depth and name of those in it
        self._nest_ops()

    def _nest_ops(self) -> None:
        ends: list[int] = []  # of the ops that are open
        for event in filter(_is_op, self._events):
            ends = [end for end in ends if end > event.start_ns()]
            if not ends:
                self._ops.append(event)
                self._inner.append([])
            elif not _NO_WORK.match(event.name()):
                self._inner[-1].append((len(ends), event.name()))
            ends.append(event.end_ns())

    def details(self) -> Details:
        inside = (e for e in self._waits if self._starts[0] <= e.start_ns <= self._starts[-1])
        waiting = [self._line_at(each.start_ns).place for each in inside]
        held = self._held_at_peak()
        places = {"syncs": waiting, "peak_bytes": [each["place"] for each in held]}
        distinct = {name: [*filter(None, dict.fromkeys(each))] for name, each in places.items()}
        operations = self._operations()
        return Details(
            operations=operations[:_MOST_OPERATIONS],
            unlisted_operations=sorted({each["name"] for each in operations[_MOST_OPERATIONS:]}),
            operations_digest=self._operations_digest(),
            places={name: each[:_MOST_PLACES] for name, each in distinct.items() if each},
            held_at_peak=held[:_MOST_HELD],
            origins=self._origins(),
            kernels_of_torch=self._kernels_of_torch(),
        )

    def _line(self, event: Any) -> _Line:
        return self._line_at(event.start_ns())

    def _line_at(self, moment_ns: int) -> _Line:
        return self._lines[bisect.bisect_right(self._starts, moment_ns) - 1]

    def _operations(self) -> list[Operation]:
        found: dict[tuple[str, str], Operation] = {}
        for op, inner in zip(self._ops, self._inner, strict=True):
            place, code, function = self._line(op)
            tensors = (
                (kind, shape)
                for kind, shape in zip(op.dtypes(), op.shapes(), strict=False)
                if shape
            )
            inputs = ", ".join(
                f"{kind.removeprefix('c10::').lower()}{shape}" for kind, shape in tensors
            )
            new = Operation(
                name=op.name(), place=place, code=code, inputs=inputs[:120], calls=0, seconds=0.0
            )
            operation = found.setdefault((op.name(), place), new)
            within = (*operation.get("inner", ()), *(name for _, name in sorted(inner)))
            operation["inner"] = list(dict.fromkeys(within))[:_MOST_INNER]
            operation["function"] = function
            operation["calls"] += 1
            operation["seconds"] = round(operation["seconds"] + op.duration_ns() / 1e9, 7)
        return sorted(found.values(), key=lambda each: -each["seconds"])

    def _operations_digest(self) -> str:
        """Hashes every op and its inputs. Inner ops show a copy that some strides call for."""
        calls = sorted(
            repr((op.name(), op.dtypes(), op.shapes(), op.concrete_inputs()))
            for op in filter(_is_op, self._events)
        )
        return values.short_digest(calls)

    def _held_at_peak(self) -> list[HeldMemory]:
        """Returns the lines that made what is held at the peak, the largest first."""
        memory = [each for each in self._events if each.name() == "[memory]"]
        if not memory:
            return []
        held = list(itertools.accumulate(each.nbytes() for each in memory))
        live: list[Any] = []
        for event in memory[: held.index(max(held)) + 1]:
            if event.nbytes() > 0:
                live.append(event)
            elif freed := [each for each in live if each.nbytes() == -event.nbytes()]:
                live.remove(freed[0])
        sizes: Counter[_Line] = Counter()
        for event in live:
            sizes[self._line(event)] += event.nbytes()
        return [
            HeldMemory(place=line.place, code=line.code, bytes=size)
            for line, size in sizes.most_common()
            if line.place
        ]

    def _launches(self) -> Iterator[tuple[str, Any]]:
        """Yields the name of each kernel that ran, and the host's call that launched it."""
        launches = {e.correlation_id(): e for e in self._events if waits.is_api_call(e.name())}
        for kernel in (each for each in self._on_device if not each.is_user_annotation()):
            launch = launches.get(kernel.correlation_id())
            if launch and not waits.is_record(kernel.name()):
                yield names.bounded(kernel.name()), launch

    def _origins(self) -> dict[str, list[LaunchSite]]:
        """Returns the ops and lines that launched each kernel, by the kernel's name."""
        starts = [op.start_ns() for op in self._ops]
        counts: dict[str, Counter[tuple[str, _Line]]] = defaultdict(Counter)
        for name, launch in self._launches():
            latest = bisect.bisect_right(starts, launch.start_ns()) - 1
            is_in_op = latest >= 0 and self._ops[latest].end_ns() >= launch.start_ns()
            counts[name][self._ops[latest].name() if is_in_op else "", self._line(launch)] += 1
        return {
            name: [
                LaunchSite(op=op, place=place, code=code, function=function, calls=calls)
                for (op, (place, code, function)), calls in sites.most_common()
            ]
            for name, sites in counts.items()
        }

    def _kernels_of_torch(self) -> list[str]:
        """Returns the names of the kernels whose innermost op is one of torch's own."""
        innermost, open_ops = {}, list[Any]()
        for event in self._events:
            while open_ops and open_ops[-1].end_ns() <= event.start_ns():
                open_ops.pop()
            if _is_op(event):
                open_ops.append(event)
            elif open_ops and waits.is_api_call(event.name()):
                innermost[event.correlation_id()] = open_ops[-1].name()
        ops = ((name, innermost.get(e.correlation_id(), "")) for name, e in self._launches())
        return sorted({name for name, op in ops if op.startswith(("aten::", "c10d::"))})
