"""Notes the time at which the program comes to each of the project's lines."""

import functools
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from orchestrator.protocol.programs import is_test_code
from orchestrator.worker import user_code
from orchestrator.worker.clock import time_ns
from orchestrator.worker.compat import uncompiled
from orchestrator.worker.compilers import traced_names
from orchestrator.worker.in_place import launches
from orchestrator.worker.in_place.attribution import Event, Marks
from orchestrator.worker.in_place.tally import NO_LINE, Line, Role
from orchestrator.worker.scripts import callers
from orchestrator.worker.timers import cpu_waits

# A trace is read after this many lines or calls, which make some 40,000 records in a model's step.
_LINES_A_TRACE, _CALLS_A_TRACE = 8000, 100_000
_CALLS_A_LINE = _CALLS_A_TRACE // _LINES_A_TRACE
_LEAST_WAIT_NS = 500_000  # a line that takes less has not lost the CPU to another program
_REFERENCE = re.compile(
    r"(^|[_./])(ref|reference|naive|golden|forward_native|allclose|assert\w*)($|[_./])|Reference"
)

is_projects = functools.cache(callers.is_projects)
test_files: set[str] = set()  # those that pytest has collected, wherever they lie


def is_of_tests(file: str) -> bool:
    return not file or file in test_files or _is_named_as_tests(file)


@functools.cache
def _is_named_as_tests(file: str) -> bool:
    return is_test_code(user_code.short(file))


@functools.cache
def role_in_a_test(file: str, function: str) -> Role:
    """A project may keep what its tests compare with beside its kernels."""
    if _REFERENCE.search(user_code.short(file)) or _REFERENCE.search(function):
        return "reference"
    return "construction" if function.endswith(".__init__") else ""


def project_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The innermost first."""
    while frame:
        if is_projects(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


class LineTracer:
    def __init__(self, read_trace: Callable[[], bool]) -> None:
        """`read_trace` is called when there is enough to read, and says whether it could."""
        self._read_trace, self._credit = read_trace, _CALLS_A_TRACE
        self._times: list[int] = [0]
        self._lines: list[Line | None] = [None]
        self._waits: dict[int, int] = {}
        self._waited = 0.0
        self._displaced: Any = None
        self._role: Role = ""
        self._role_frame: FrameType | None = None  # the role lasts until it returns
        self._launches: list[Event] = []
        self.is_on = False
        self.entries: list[str] | None = None  # in a test: the tensors of each call of the project

    def start(self) -> None:
        if not self.is_on:
            self.is_on, self._displaced = True, sys.gettrace()
            for frame in project_frames(sys._getframe()):
                frame.f_trace = self._on_line
            self.mark(sys._getframe())
            sys.settrace(self._on_call)

    def stop(self) -> None:
        if self.is_on:
            sys.settrace(self._displaced)
            self.is_on = False
            self.mark_left_out()

    def set_role(self, role: Role) -> None:
        if not self._role_frame:
            self._role = role
            if self.is_on:
                self.mark(sys._getframe())

    def drain(self) -> tuple[Marks, list[Event]]:
        """With the launches of Triton's kernels."""
        found, self._launches = (Marks(self._times, self._lines, self._waits), self._launches), []
        self._times, self._lines, self._waits, self._credit = [0], [None], {}, _CALLS_A_TRACE
        return found

    def mark(self, frame: FrameType | None) -> None:
        """The project's line that led to this frame."""
        while frame and not is_projects(frame.f_code.co_filename):
            frame = frame.f_back
        line = NO_LINE
        if frame:
            line = frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_qualname, self._role
        self._append(line)

    def mark_left_out(self) -> None:
        self._append(None)

    def _append(self, line: Line | None) -> None:
        if (now := time_ns()) - self._times[-1] > _LEAST_WAIT_NS:
            earlier, self._waited = self._waited, cpu_waits.so_far(has_one_core=True)
            self._waits[len(self._times) - 1] = max(int((self._waited - earlier) * 1e9), 0)
        self._lines.append(line)
        self._times.append(now)

    @uncompiled.hook
    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        self._credit -= 1
        if self._credit < 0:
            self._read(frame)
        if not is_projects(frame.f_code.co_filename):
            if frame.f_code.co_qualname == traced_names.LAUNCH:
                self._launches.append(launches.event_of(frame))
            return None
        if self.entries is not None:
            self._note_call_in_a_test(frame, self.entries)
        self.mark(frame)  # code that torch.compile has rewritten may have no other event
        return self._on_line

    @uncompiled.hook
    def _on_line(self, frame: FrameType, event: str, _argument: Any) -> Any:
        if not self.is_on:  # another tracer is, and this frame is older than that
            return None
        self._credit -= _CALLS_A_LINE
        if event == "return" and frame is self._role_frame:
            self._role_frame, self._role = None, ""
        self.mark(frame.f_back if event == "return" else frame)
        if self._credit < 0:
            self._read(frame.f_back if event == "return" else frame)
        return self._on_line

    def _read(self, frame: FrameType | None) -> None:
        if self._read_trace():
            self.mark(frame)
        else:
            self._credit = _CALLS_A_TRACE // 100

    def _note_call_in_a_test(self, frame: FrameType, entries: list[str]) -> None:
        code, caller = frame.f_code, self._lines[-1]
        if self._role_frame or is_of_tests(code.co_filename):
            return
        is_entry = caller and is_of_tests(caller[0])
        role = role_in_a_test(code.co_filename, code.co_qualname)
        if role == "reference" or (role and is_entry):
            self._role_frame, self._role = frame, role
        if is_entry and role != "reference" and (torch := sys.modules.get("torch")):
            given = frame.f_locals.values()
            plain = (each for each in given if type(each) in (torch.Tensor, torch.nn.Parameter))
            if shapes := [(*each.shape, each.dtype) for each in plain if not each.is_nested]:
                entries.append(str(shapes))
