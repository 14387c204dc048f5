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
from orchestrator.worker.timers import cpu_waits
from orchestrator.worker.user_code import is_projects

# A trace is read after this many lines or calls, which make some 40,000 records in a model's step.
_LINES_A_TRACE = 8000
_CALLS_A_TRACE = 100_000
_CALLS_BEFORE_RETRY = 1000  # if the trace cannot be read just then, as inside an operator
_CALLS_A_LINE = _CALLS_A_TRACE // _LINES_A_TRACE
_LEAST_WAIT_NS = 500_000  # a line that takes less has not lost the CPU to another program
_REFERENCE = re.compile(
    r"(^|[_./])(ref|reference|naive|golden|forward_native|allclose|assert\w*)($|[_./])|Reference"
)

_test_files: set[str] = set()  # those that pytest has collected, wherever they lie


def add_test_file(file: str) -> None:
    _test_files.add(file)


def is_of_tests(file: str) -> bool:
    """Whether a file is test code. So is "", which stands for no file of the project's."""
    return not file or file in _test_files or _is_named_as_tests(file)


@functools.cache
def _is_named_as_tests(file: str) -> bool:
    return is_test_code(user_code.short(file))


@functools.cache
def role_in_a_test(file: str, function: str) -> Role:
    """Tells a test's reference or a constructor from the code under test, by its name.

    A project may keep what its tests compare with beside its kernels.
    """
    if _REFERENCE.search(user_code.short(file)) or _REFERENCE.search(function):
        return "reference"
    return "construction" if function.endswith(".__init__") else ""


def project_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """Yields the project's frames from this one outwards."""
    while frame:
        if is_projects(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


class LineTracer:
    """Marks the time at which each of the project's lines begins, through `sys.settrace`."""

    def __init__(self, read_trace: Callable[[], bool]) -> None:
        """`read_trace` is called when there is enough to read, and says whether it could."""
        self._read_trace, self._budget = read_trace, _CALLS_A_TRACE
        self._times: list[int] = [0]
        self._lines: list[Line | None] = [None]
        self._waits: dict[int, int] = {}
        self._waited = 0.0
        self._previous_tracer: Any = None
        self._role: Role = ""
        self._role_frame: FrameType | None = None  # the role lasts until it returns
        self._launches: list[Event] = []
        self.is_on = False
        self._entries: list[str] | None = None

    def record_entries(self, entries: list[str] | None) -> None:
        """Has the shapes in each of a test's calls of the project added to this list, if any."""
        self._entries = entries

    def start(self) -> None:
        if not self.is_on:
            self.is_on, self._previous_tracer = True, sys.gettrace()
            for frame in project_frames(sys._getframe()):
                frame.f_trace = self._on_line
            self.mark(sys._getframe())
            sys.settrace(self._on_call)

    def stop(self) -> None:
        if self.is_on:
            sys.settrace(self._previous_tracer)
            self.is_on = False
            self.mark_left_out()

    def set_role(self, role: Role) -> None:
        """Gives the following lines this role, unless a running function has one of its own."""
        if not self._role_frame:
            self._role = role
            if self.is_on:
                self.mark(sys._getframe())

    def drain(self) -> tuple[Marks, list[Event]]:
        """Returns the marks and the launches of Triton's kernels since the last call."""
        marks, launched = Marks(self._times, self._lines, self._waits), self._launches
        self._times, self._lines, self._waits, self._launches = [0], [None], {}, []
        self._budget = _CALLS_A_TRACE
        return marks, launched

    def mark(self, frame: FrameType | None) -> None:
        """Marks that the project's line which led to this frame runs from now on."""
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
        self._budget -= 1
        if self._budget < 0:
            self._read(frame)
        if not is_projects(frame.f_code.co_filename):
            if frame.f_code.co_qualname == traced_names.LAUNCH:
                self._launches.append(launches.event_of(frame))
            return None
        if self._entries is not None:
            self._note_call_in_a_test(frame, self._entries)
        self.mark(frame)  # code that torch.compile has rewritten may have no other event
        return self._on_line

    @uncompiled.hook
    def _on_line(self, frame: FrameType, event: str, _argument: Any) -> Any:
        if not self.is_on:  # another tracer is, and this frame is older than that
            return None
        self._budget -= _CALLS_A_LINE
        if event == "return" and frame is self._role_frame:
            self._role_frame, self._role = None, ""
        self.mark(frame.f_back if event == "return" else frame)
        if self._budget < 0:
            self._read(frame.f_back if event == "return" else frame)
        return self._on_line

    def _read(self, frame: FrameType | None) -> None:
        if self._read_trace():
            self.mark(frame)
        else:
            self._budget = _CALLS_BEFORE_RETRY

    def _note_call_in_a_test(self, frame: FrameType, entries: list[str]) -> None:
        """Gives a reference or a constructor its role, and records the shapes that are passed."""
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
