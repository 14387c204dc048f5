"""One run of a script, on one side."""

from typing import Any

from orchestrator.process.worker import Worker
from orchestrator.protocol.requests import Request
from orchestrator.protocol.scripts import (
    ResumeScript,
    RunScript,
    ScriptCall,
    ScriptEnded,
    ScriptImported,
    ScriptStop,
    ScriptTurn,
)


class ScriptProcess:
    """Tracks where one process of a script has stopped, and which calls it has passed."""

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
        self._start = start
        self._next_start: RunScript | None = start  # until the script is past its imports
        self._passed = set(start.settled)

    def stop_after_imports(self) -> None:
        """Makes the process pause once it has imported, so that spares can import beside it."""
        self._next_start = self._start.replace(stops_after_imports=True)

    def note_stop(self, stop: ScriptStop) -> None:
        """Records where the script has stopped."""
        match stop.at:
            case ScriptImported():
                self._next_start = self._start
            case ScriptTurn() as turn:
                self.turn = turn
            case ScriptCall() as call:
                self.call = call
            case ScriptEnded() as end:
                self.end = end

    def mark_ended(self) -> None:
        self.has_ended = True

    def can_reach(self, row_id: str | None) -> bool:
        """Whether this call still lies ahead of the process.

        A `row_id` of None stands for a call that has not been seen yet.
        """
        return self.worker.is_alive and not self.has_ended and row_id not in self._passed

    def next_request(self, samples: list[float] | None) -> Request[Any]:
        """Returns the request that sends the script on from where it has stopped.

        `samples` are those of the call in which it has stopped, if that was measured.
        """
        start, call = self._next_start, self.call
        if self.turn:
            self.turns += 1
        self._next_start = self.call = self.turn = None
        if call:
            self._passed.add(call.row_id)
            self.has_left_calls_out |= not samples
        return start or ResumeScript(samples)
