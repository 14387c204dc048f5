"""Sees which functions start, on Python 3.12 and later, through `sys.monitoring`.

Only the project's code is watched, and each function only until it first starts.
"""

import sys
from types import CodeType
from typing import Any

_FREE_TOOLS = (4, 3)  # the others are set aside for debuggers, coverage, profilers and optimisers


class Monitor:
    def __init__(self) -> None:
        monitoring: Any = vars(sys)["monitoring"]
        tool = next((each for each in _FREE_TOOLS if not monitoring.get_tool(each)), None)
        self.is_working = tool is not None
        self._started: list[CodeType] = []
        self._tool, self._set_events = tool, monitoring.set_local_events
        self._events = monitoring.events.PY_START | monitoring.events.PY_RESUME
        if self.is_working:
            monitoring.use_tool_id(tool, "orchestrator")
            for event in (monitoring.events.PY_START, monitoring.events.PY_RESUME):
                monitoring.register_callback(tool, event, self._note)

    def watch(self, code: CodeType) -> None:
        self._set_events(self._tool, code, self._events)

    def take_started(self, running: set[int]) -> list[CodeType]:
        """Since the last call. Those whose ids are in `running` stay counted as started."""
        started = self._started[:]
        del self._started[: len(started)]
        for code in started:
            if id(code) in running:
                self._started.append(code)
            else:
                self.watch(code)
        return started

    def _note(self, code: CodeType, _offset: int) -> None:
        self._started.append(code)
        self._set_events(self._tool, code, 0)
