"""Records the exceptions that reach a script's own code, where it may catch them and go on."""

import sys
from collections import deque
from collections.abc import Callable
from types import FrameType
from typing import Any

from orchestrator.protocol.cases import Setup
from orchestrator.protocol.scripts import CaughtError
from orchestrator.worker import error_reports

_NOT_ERRORS = (StopIteration, StopAsyncIteration)
_MOST_KEPT = 1000  # the latest ones; this bounds the reply of a script that raises in a long loop


class CaughtErrors:
    """Collects those exceptions in `found`, from the moment that it is made.

    It traces every call of a function, so nothing is timed in a process that has one.
    """

    def __init__(
        self,
        setup: Setup,
        is_own_file: Callable[[str], bool],
        loop_values: Callable[[FrameType], dict[str, str]],
    ) -> None:
        self._setup, self._is_own_file, self._loop_values = setup, is_own_file, loop_values
        self.found: deque[CaughtError] = deque(maxlen=_MOST_KEPT)
        sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        if not self._is_own_file(frame.f_code.co_filename):
            return None
        frame.f_trace_lines = False
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        error = argument[1] if event == "exception" else None
        if isinstance(error, Exception) and not isinstance(error, _NOT_ERRORS):
            error = error.with_traceback(argument[2])
            broken = error_reports.describe(error, self._setup, only_compiled=False)
            self.found.append(
                CaughtError(self._loop_values(frame), broken.message, broken.traceback)
            )
        return self._on_event
