"""Sees which functions start, on Python 3.12 and later, through `sys.monitoring`.

Only the project's code is watched, and each function only until it first starts.
"""

import dis
import sys
from types import CodeType
from typing import Any

from orchestrator.worker.reach import bytecode

# Watching a function makes 3.12 split its fused instructions for good. That slows a tight loop
# of plain Python by 8%, so they are written back. This has the two parts of each, by its opcode.
_FUSED: dict[int, tuple[int, ...]] = {}
if sys.version_info[:2] == (3, 12):
    _FUSED = {
        opcode: tuple(dis.opmap[each] for each in name.split("__"))
        for name, opcode in vars(dis)["_all_opmap"].items()
        if "__" in name
    }
_FREE_TOOLS = (4, 3)  # the others are set aside for debuggers, coverage, profilers and optimisers


class Monitor:
    """Records which of the functions that it was told to watch have started."""

    def __init__(self) -> None:
        monitoring: Any = vars(sys)["monitoring"]
        tool = next((each for each in _FREE_TOOLS if not monitoring.get_tool(each)), None)
        self.is_working = tool is not None
        self._started: list[CodeType] = []
        self._bytecodes: dict[int, bytes] = {}  # as they were before the watching began
        self._tool, self._set_events = tool, monitoring.set_local_events
        self._events = monitoring.events.PY_START | monitoring.events.PY_RESUME
        if self.is_working:
            monitoring.use_tool_id(tool, "orchestrator")
            for event in (monitoring.events.PY_START, monitoring.events.PY_RESUME):
                monitoring.register_callback(tool, event, self._note)

    def watch(self, code: CodeType) -> None:
        if _FUSED:
            self._bytecodes[id(code)] = bytecode.in_memory(code).raw
        self._set_events(self._tool, code, self._events)

    def take_started(self, running: set[int]) -> list[CodeType]:
        """Returns the functions that have started since the last call, and watches them again.

        Those whose ids are in `running` stay counted as started.
        """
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
        if before := self._bytecodes.pop(id(code), None):
            _fuse_again(code, before)


def _fuse_again(code: CodeType, before: bytes) -> None:
    """Restores each fused instruction whose two parts are still plain, so no tracer has them."""
    live, plain = bytecode.in_memory(code), code.co_code
    now = live.raw
    for at in range(0, len(before) - 2, 2):
        pair = _FUSED.get(before[at])
        if pair == (plain[at], plain[at + 2]) == (now[at], now[at + 2]):
            live[at] = before[at : at + 1]
