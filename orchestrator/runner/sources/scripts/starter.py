"""Starts a script's processes in each side's private copy, with spares where cores are idle."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from orchestrator.planning.scripts import Script
from orchestrator.process.private_copy.spares import SpareCopies
from orchestrator.process.together import OutOfMemoryTogether
from orchestrator.process.worker import Worker
from orchestrator.protocol.requests import Request
from orchestrator.protocol.scripts import RunScript
from orchestrator.runner.context import RunContext
from orchestrator.runner.side import Side
from orchestrator.runner.sources.scripts.spares import Spare, Spares
from orchestrator.runner.sources.scripts.workplace import Workplace
from orchestrator.runner.sources.source import StartAgain
from orchestrator.runner.workers import preload
from orchestrator.runner.workers.at_once import AtOnce
from orchestrator.runner.workers.factory import ScriptLaunch, WorkerKey


class Starter:
    def __init__(
        self, context: RunContext, script: Script, copies: SpareCopies, stop_all: Callable[[], None]
    ) -> None:
        """Makes the starter of one script. `stop_all` ends the processes that it has handed out."""
        self._context, self._script, self._stop_all = context, script, stop_all
        self._copies, self._at_once = copies, AtOnce(context)
        self._workplaces: dict[Side, Workplace] = {}
        self._new_launches: dict[Side, ScriptLaunch] = {}  # of processes that have yet to import
        self.spares = Spares()
        self._room = preload.most_at_once(context.resources.cpus, context.factory.max_memory)
        if not self._at_once.is_possible:
            self._room = 0

    def workplace(self, side: Side) -> Workplace:
        if side not in self._workplaces:
            self._workplaces[side] = Workplace(
                self._script, side, self._context.scratch, self._copies
            )
        return self._workplaces[side]

    def worker_for(self, side: Side, start: RunScript, is_profiled: bool) -> Worker:
        """Restores the side's private copy, and returns a spare or a new worker to run in it."""
        workplace, factory = self.workplace(side), self._context.factory

        def watchdog() -> None:
            if workplace.copy.is_being_written_through():
                self._stop_all()
                self.spares.stop_all()
                raise StartAgain

        launch = workplace.prepare(watchdog)
        if is_profiled:  # which no spare is
            return factory.start_script(WorkerKey(side, self._script.group, 1, "profiled"), launch)
        if spare := self.spares.take(side, factory.pass_number, start):
            return spare
        self._new_launches[side] = launch
        kind = "traced" if start.is_traced else "plain"
        return factory.start_script(WorkerKey(side, self._script.group, 1, kind), launch)

    def ask_ahead(self, asked: list[tuple[Worker, Request[Any]]]) -> None:
        """Has these workers answer at once, while the spares that have just been added import."""
        importing = [(each.worker, each.start) for each in self.spares.importing]
        try:
            self._at_once.ask_ahead(asked + importing)
        except OutOfMemoryTogether:
            if not importing:
                raise
            self.give_up_spares()
            raise StartAgain from None
        self.spares.collect()
        # What an import has written would be gone from the copy by the time that a spare goes on.
        if importing and any(each.copy.is_changed() for each in self._workplaces.values()):
            self.give_up_spares()

    def add_spares(
        self, starts: Mapping[Side, RunScript], passes_ahead: Sequence[int]
    ) -> set[Side]:
        """Starts spares beside those of these runs that have to import anyway.

        `passes_ahead` has a number for each further run that is expected, the nearest first.
        Returns the sides that got any.
        """
        launches, self._new_launches = self._new_launches, {}
        factory = self._context.factory
        for side in (each for each in starts if each in launches):
            # A later run is expected to call a timer, and to record nothing.
            start = starts[side].replace(records=None, observing=None, stops_after_imports=True)
            wanted = Counter(factory.pass_number + each for each in passes_ahead)
            wanted -= Counter(self.spares.passes_of(side, start))
            most_spares = max(self._room // len(starts) - 1, 0)
            for number in sorted(wanted.elements())[:most_spares]:
                key = WorkerKey(side, self._script.group, 1, "plain")
                worker = factory.start_script(key, launches[side], number - factory.pass_number)
                worker.allow(self._context.conditions.timeout)
                self.spares.add(Spare(side, number, worker, start))
        return {each.side for each in self.spares.importing}

    def give_up_spares(self) -> None:
        self.spares.stop_all()
        self._room = 0

    def close(self) -> None:
        self.spares.stop_all()
        while self._workplaces:
            side, workplace = self._workplaces.popitem()
            self._copies.keep(workplace.copy, side)
