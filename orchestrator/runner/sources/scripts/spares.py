"""Processes that do a script's imports on idle cores, and then wait until a later run needs them.

A script that imports transformers takes 9 s to start, and a comparison runs it at least twice on
each side. The spares import while the first run does, so that none is busy when a clock runs.
"""

from typing import NamedTuple

from orchestrator.process.worker import Worker, WorkerFailed, stop_together
from orchestrator.protocol.scripts import RunScript, ScriptImported, ScriptStop
from orchestrator.runner.side import Side


class Spare(NamedTuple):
    side: Side
    pass_number: int  # that it is for, since each pass has its own hash seed
    worker: Worker
    start: RunScript


class Spares:
    """Holds the spare processes of one script, from their start until they are taken."""

    def __init__(self) -> None:
        self.importing: list[Spare] = []  # whose first answer has yet to be read
        self._waiting: list[Spare] = []
        self._on_device: list[Spare] = []  # those of the waiting ones that have started the GPU

    def passes_of(self, side: Side, start: RunScript) -> list[int]:
        """Returns the numbers of the passes for which a suitable spare is waiting."""
        fitting = (each for each in self._waiting if start.has_same_imports_as(each.start))
        return [each.pass_number for each in fitting if each.side == side]

    def add(self, spare: Spare) -> None:
        self.importing.append(spare)

    def collect(self) -> None:
        """Reads each one's first answer, and keeps those that did nothing but import."""
        while self.importing:
            spare = self.importing.pop()
            try:
                stop = spare.worker.ask(spare.start)
            except WorkerFailed:  # the run that it was started beside meets that too
                stop = None
            if imported := _clean_import(stop):
                self._waiting.append(spare)
                if imported.has_started_device:
                    self._on_device.append(spare)
            else:
                spare.worker.stop()

    def take(self, side: Side, pass_number: int, start: RunScript) -> Worker | None:
        """Hands over a spare that can go on as if it had begun with `start`, if there is one."""
        self._stop([each for each in self._waiting if each.pass_number < pass_number])
        for spare in self._waiting:
            is_meant = (spare.side, spare.pass_number) == (side, pass_number)
            if is_meant and spare.worker.is_alive and start.has_same_imports_as(spare.start):
                self._forget(spare)
                return spare.worker
        return None

    def leave_the_device(self) -> None:
        """Stops the spares that have started the GPU, since each holds about 500 MB of it."""
        self._stop([*self._on_device])

    def stop_all(self) -> None:
        self._waiting += self.importing
        self.importing = []
        self._stop([*self._waiting])

    def _stop(self, spares: list[Spare]) -> None:
        for spare in spares:
            self._forget(spare)
        stop_together([each.worker for each in spares])

    def _forget(self, spare: Spare) -> None:
        self._waiting.remove(spare)
        if spare in self._on_device:
            self._on_device.remove(spare)


def _clean_import(stop: object) -> ScriptImported | None:
    """Returns the stop after the imports, if they left nothing that could go stale in the wait."""
    if not (isinstance(stop, ScriptStop) and isinstance(stop.at, ScriptImported)):
        return None
    return None if stop.at.holds_more_than_modules or stop.memory.answers else stop.at
