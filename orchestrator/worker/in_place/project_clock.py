"""Times the calls that a test makes of the project's code, without its references and set-up."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from orchestrator.worker.compat import uncompiled
from orchestrator.worker.in_place.lines import is_of_tests, role_in_a_test
from orchestrator.worker.in_place.timeline import Stopwatch
from orchestrator.worker.user_code import is_projects


class ProjectClock:
    """Times the outermost calls of the project's functions.

    It follows no line, so it slows the project's Python far less than a trace does.
    """

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._is_inside, self._total = False, 0.0

    def seconds_of(self, test: Callable[[], object]) -> float:
        """Runs the test, and returns the seconds that it spent in the project's code."""
        self._is_inside, self._total, previous_tracer = False, 0.0, sys.gettrace()
        sys.settrace(self._on_call)
        try:
            test()
        finally:
            sys.settrace(previous_tracer)
        return self._total

    @uncompiled.hook
    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        if self._is_inside:
            return None
        file = frame.f_code.co_filename
        if not is_projects(file) or is_of_tests(file):
            return None
        self._is_inside, frame.f_trace_lines = True, False
        self._is_counted = not role_in_a_test(file, frame.f_code.co_qualname)
        with self._stopwatch:
            self._entered = self._stopwatch.seconds
        return self._on_event

    @uncompiled.hook
    def _on_event(self, _frame: FrameType, event: str, _argument: Any) -> Any:
        if event == "return":
            self._is_inside = False
            with self._stopwatch:
                if self._is_counted:
                    self._total += self._stopwatch.seconds - self._entered
        return self._on_event
