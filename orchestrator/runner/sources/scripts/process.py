"""One run of a script, on one side."""

from typing import Any

from orchestrator.process.worker import Worker
from orchestrator.protocol.requests import Request
from orchestrator.protocol.scripts import (
    ResumeScript,
    RunScript,
    ScriptCall,
    ScriptEnded,
    ScriptTurn,
)


class ScriptProcess:
    def __init__(self, worker: Worker, start: RunScript) -> None:
        self.worker = worker
        self.call: ScriptCall | None = None  # in which it has stopped
        self.turn: ScriptTurn | None = None  # or for which it waits
        self.turns = 0
        self.has_ended = False  # or has broken
        self.end: ScriptEnded | None = None
        # A call that it has passed over may have been meant to write something.
        self.has_left_calls_out = bool(
            start.settled or start.filters or start.params or start.shard or start.unaffected
        )
        self.start = start
        self.next_start: RunScript | None = start  # until the script is past its imports
        self._behind = set(start.settled)

    def can_reach(self, row_id: str | None) -> bool:
        """None stands for a call that has not been seen yet."""
        return self.worker.is_alive and not self.has_ended and row_id not in self._behind

    def next_request(self, samples: list[float] | None) -> Request[Any]:
        """`samples` are those of the call in which it has stopped, if that was measured."""
        start, call, self.next_start, self.call = self.next_start, self.call, None, None
        self.turn, self.turns = None, self.turns + bool(self.turn)
        if call:
            self._behind.add(call.row_id)
            self.has_left_calls_out |= not samples
        return start or ResumeScript(samples)
