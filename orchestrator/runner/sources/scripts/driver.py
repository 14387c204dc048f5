"""Takes each side's run of a script to a given call, starting it again if it has passed it.

A side's *listing* holds the calls of a timer that its script has been seen to make. A *spare* is a
process that has done the script's imports and waits for a later run. *Memory answers* are what a
script was told when it asked about the GPU's memory, which later runs are told too.
"""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn, Protocol

from orchestrator.planning.scripts import Script
from orchestrator.planning.selection import Selection
from orchestrator.process.private_copy.spares import SpareCopies
from orchestrator.process.together import OutOfMemoryTogether
from orchestrator.process.worker import Worker, WorkerFailed, stop_together
from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.programs import Report
from orchestrator.protocol.requests import ListReach, Request
from orchestrator.protocol.scripts import (
    Observing,
    Recording,
    RunScript,
    ScriptCall,
    ScriptEnded,
    ScriptPassing,
)
from orchestrator.runner import memory_estimate
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Activity, Failure
from orchestrator.runner.side import Side
from orchestrator.runner.sources import configs
from orchestrator.runner.sources.scripts.listing import Listings, why_nothing_was_timed
from orchestrator.runner.sources.scripts.process import ScriptProcess
from orchestrator.runner.sources.scripts.starter import Starter
from orchestrator.runner.sources.scripts.workarounds import Workarounds
from orchestrator.runner.sources.source import StartAgain

Target = str | int  # a row's id, or a position in the side's listing

_TURNS_BETWEEN_MEMORY_CHECKS = 16  # each takes milliseconds
_SLOW_STAND_IN = " There is no GPU, so the script's torch operations run on the CPU."
_SAMPLES_HANDED_BACK = 20  # of a call that is settled, which is enough for the script to summarise


class Purpose(Protocol):
    """Tells the driver what the processes that start now are for."""

    is_traced: bool
    is_profiled: bool
    records: Recording
    tests: frozenset[str] | None  # those to run, if not all, of a program that is timed in place

    def must_stop_in(self, side: Side, row_id: str) -> bool:
        """Whether the process must stop in this call, so that it can be measured."""

    def samples(self, side: Side, row_id: str) -> list[float] | None:
        """Returns the samples that the script's timer gives back for this call, if it has any."""


class _Break(NamedTuple):
    """Why a process of the script broke."""

    failure: Failure
    is_worth_a_retry: bool = True


class Driver:
    """Owns each side's running process of one script, and the listings of what they did."""

    def __init__(
        self,
        context: RunContext,
        script: Script,
        sides: list[Side],
        selection: Selection,
        copies: SpareCopies,
    ) -> None:
        self._context, self._script, self._selection = context, script, selection
        self._starter = Starter(context, script, copies, lambda: self.stop(*self._processes))
        self._processes: dict[Side, ScriptProcess] = {}
        self._workers: dict[Side, Worker] = {}
        self._workarounds = Workarounds()
        self.listings = Listings(sides)
        self.scarce_memory: str | None = None  # "host" or "GPU", if two sides do not fit in it

    def worker(self, side: Side) -> Worker:
        """Returns the side's latest worker, which may have been stopped."""
        return self._workers[side]

    def report(self, side: Side) -> Report | None:
        """Returns the report of a program that was timed in place, if its process has ended."""
        end = self._processes[side].end
        return end.program if end else None

    def in_batches(self, sides: list[Side]) -> list[list[Side]]:
        """Groups the sides that can run at the same time: all together, or else each alone."""
        return [[each] for each in sides] if self.scarce_memory else [sides]

    def advance_to(
        self, targets: Mapping[Side, Target], purpose: Purpose
    ) -> dict[Side, ScriptCall]:
        """Takes each side's script to its target, and returns the calls in which they have stopped.

        The result lacks a side whose script ended or broke first.
        """
        if self.scarce_memory and len(targets) > 1:
            raise OutOfMemoryTogether(self.scarce_memory)
        if self.scarce_memory:
            self.stop(*(side for side in self._processes if side not in targets))
        while True:
            try:
                return self._advance(targets, purpose)
            except StartAgain:
                self.stop(*self._processes)

    def separate_sides(self, memory: str) -> None:
        """Runs the sides one at a time from now on.

        Their calls are listed anew, since a sweep may have been cut to the memory that the other
        side left.
        """
        self.stop(*self._processes)
        self._starter.spares.leave_the_device()
        if memory == "host":
            self._starter.give_up_spares()
        if not self.scarce_memory:
            self.scarce_memory = memory
            self.listings.list_anew(*self.listings)
            self.listings.forget_memory_answers()

    def list_with_bases_memory(self) -> None:
        """Forgets NEW's unpaired calls. Its next process gets BASE's memory answers."""
        new = [*self.listings][-1]
        self.stop(new)
        self.listings.list_anew(new)

    def discard_answers(self) -> None:
        """Drops the workers' replies that were read ahead for a visit which was broken off."""
        for process in self._processes.values():
            process.worker.discard_answer()

    def stop(self, *sides: Side) -> None:
        running = [self._processes.pop(side) for side in sides if side in self._processes]
        stop_together([each.worker for each in running])

    def close(self) -> None:
        self.stop(*self._processes)
        self._starter.close()

    def _start_where_needed(self, targets: Mapping[Side, Target], purpose: Purpose) -> None:
        """Starts the script anew on each side that has no process short of its target."""
        starts = {}
        for side, target in targets.items():
            row_id, process = self._row_id(side, target), self._processes.get(side)
            if not (process and process.can_reach(row_id)):
                self.stop(side)
                self._context.emit(Activity(f"running {self._script.text}"))
                start = starts[side] = self._request_to_start(side, row_id, purpose)
                self._workers[side] = self._starter.worker_for(side, start, purpose.is_profiled)
                self._processes[side] = ScriptProcess(self._workers[side], start)
        if starts and not purpose.is_profiled:
            for side in self._starter.add_spares(starts, self._later_runs(purpose)):
                self._processes[side].stop_after_imports()

    def _advance(self, targets: Mapping[Side, Target], purpose: Purpose) -> dict[Side, ScriptCall]:
        self._start_where_needed(targets, purpose)
        while moving := [side for side in targets if not self._has_arrived(side, targets[side])]:
            self._step(self._whose_turn(moving), purpose)
        calls = {side: self._processes[side].call for side in targets}
        return {side: call for side, call in calls.items() if call}

    def _later_runs(self, purpose: Purpose) -> list[int]:
        """Returns, for each run that is likely to follow this one, how many passes later it is.

        Each gets a spare. So `[0, 1, 1]` expects one more run in this pass, and two in the next.
        """
        if self.listings.is_in_place or self._workarounds.is_timed_in_place:
            return []
        is_compared, on_gpu = len(self.listings) > 1, bool(self._context.resources.gpu)
        # On a GPU, a run that is traced is followed by one that takes the host's time.
        in_this_pass = [0] if on_gpu and purpose.is_traced else []
        if self.scarce_memory and not all(each.is_complete for each in self.listings.values()):
            in_this_pass.append(0)  # sides that come apart are listed before they are measured
        if not is_compared:
            return in_this_pass
        return [*in_this_pass, 1, 1] if on_gpu else [1, 2, 3]

    def _row_id(self, side: Side, target: Target) -> str | None:
        """Returns the id of a target, or None for a position that has not been listed yet."""
        if isinstance(target, str):
            return target
        calls = self.listings[side].calls
        return [*calls][target] if target < len(calls) else None

    def _has_arrived(self, side: Side, target: Target) -> bool:
        process = self._processes[side]
        row_id = self._row_id(side, target)
        return process.has_ended or bool(process.call and process.call.row_id == row_id)

    def _whose_turn(self, sides: list[Side]) -> list[Side]:
        """Returns those of these sides that go on next.

        Programs that are timed in place run one at a time, on the core that samples share.
        """
        turns = {side: turn.progress for side in sides if (turn := self._processes[side].turn)}
        if others := [side for side in sides if side not in turns]:
            return others
        side, base = min(turns, key=turns.__getitem__), next(iter(self.listings))
        holds_choices = self._context.conditions.autotune == "base" and base in turns
        if holds_choices and not self.listings[base].is_complete:  # NEW has to wait for them
            side = base
        self.worker(side).move_to(self.worker(side).launch.cores)
        return [side]

    def _step(self, sides: list[Side], purpose: Purpose) -> None:
        """Takes each of these sides to its next stop, and checks that they still fit in memory."""
        requests = {}
        for side in sides:
            process = self._processes[side]
            samples = purpose.samples(side, process.call.row_id) if process.call else None
            if not process.turn or process.turn.has_new_part:  # or it might never be stopped
                process.worker.allow(self._context.conditions.timeout)
            requests[side] = process.next_request(samples)
        is_beside_spares = bool(self._starter.spares.importing)
        self._starter.ask_ahead([(self.worker(side), each) for side, each in requests.items()])
        if not self._runs_both_sides():  # so that running out of memory is the script's own doing
            self._starter.spares.leave_the_device()
        breaks = {side: self._follow(side, request) for side, request in requests.items()}
        for side, broke in breaks.items():
            if broke:
                self._retry_or_fail(side, broke, is_beside_spares)
        process = self._processes[sides[0]]
        if process.turn and process.turns % _TURNS_BETWEEN_MEMORY_CHECKS:
            return
        if self._runs_both_sides() and self._resident_bytes() > self._context.factory.max_memory:
            raise OutOfMemoryTogether("host")

    def _follow(self, side: Side, request: Request[Any]) -> _Break | None:
        """Takes one side to its next stop and records that, or returns why it broke instead."""
        process, listing = self._processes[side], self.listings[side]
        try:
            stop = process.worker.ask(request)
        except WorkerFailed as error:
            is_slowed = error.timed_out and self._workarounds.pretends_gpu
            cause = f"{error}{_SLOW_STAND_IN}" if is_slowed else str(error)
            failure = Failure(cause, error.traceback, error.log)
            return _Break(failure, is_worth_a_retry=not error.timed_out)
        if isinstance(stop, Skipped):  # its later calls would be lost without a word
            cause = f"the script cannot go on here: {stop.reason}"
            return _Break(Failure(cause, log=process.worker.launch.log))
        if stop.memory.needs_it_all and self._runs_both_sides() and self._context.resources.gpu:
            raise OutOfMemoryTogether("GPU")
        listing.add_memory_answers(stop.memory.answers)
        process.note_stop(stop)
        match stop.at:
            case ScriptPassing(row_id):
                self._context.emit(Activity(f"passing over {row_id}"))
            case ScriptCall() as call:
                listing.add_call(call)
            case ScriptEnded() as end:
                return self._accept_end(side, end)
        return None

    def _accept_end(self, side: Side, end: ScriptEnded) -> _Break | None:
        """Records the end of a side's script, unless it has timed nothing."""
        worker, listing = self.worker(side), self.listings[side]
        if end.program and end.program.finds_cupti_denied and not listing.end:
            self._start_again_with(self._workarounds._replace(lacks_cupti=True), lists_anew=True)
        if not listing.has_timed_something(end):
            return _Break(Failure(why_nothing_was_timed(end), log=worker.launch.log))
        if worker.launch.setup.reach and not listing.end:
            with contextlib.suppress(WorkerFailed):  # then it merely has no record
                listing.note_reach(worker.ask(ListReach([])))
        self._note_end(side)
        return None

    def _retry_or_fail(self, side: Side, broke: _Break, is_beside_spares: bool) -> None:
        """Raises to have the script run again if that could help, and else records its failure."""
        if self._runs_both_sides() and memory_estimate.ran_out_on_gpu(broke.failure):
            raise OutOfMemoryTogether("GPU")
        if broke.is_worth_a_retry:
            if workarounds := self._next_workarounds(side, broke.failure):
                lists_anew = workarounds.lists_otherwise_than(self._workarounds)
                self._start_again_with(workarounds, lists_anew)
            if is_beside_spares:  # one of which may have taken its port or its file
                self._starter.give_up_spares()
                raise StartAgain
        self._note_end(side)
        self.listings[side].fail(broke.failure)

    def _start_again_with(self, workarounds: Workarounds, lists_anew: bool) -> NoReturn:
        self._workarounds = workarounds
        if lists_anew:
            self.listings.list_anew(*self.listings)
        raise StartAgain

    def _note_end(self, side: Side) -> None:
        process = self._processes[side]
        process.mark_ended()
        if process.end:
            self.listings[side].note_end(process.end)

    def _next_workarounds(self, side: Side, failure: Failure) -> Workarounds | None:
        earlier = (each for each in self._context.diagnostics.failures if each.side == side.name)
        return self._workarounds.after_break(
            failure,
            self._processes[side],
            self.listings,
            has_gpu=bool(self._context.resources.gpu),
            is_known_failure=any(each.failure.cause == failure.cause for each in earlier),
        )

    def _runs_both_sides(self) -> bool:
        return len(self._processes) > 1

    def _resident_bytes(self) -> int:
        return sum(each.worker.resident_bytes() for each in self._processes.values())

    def _request_to_start(self, side: Side, target: str | None, purpose: Purpose) -> RunScript:
        context, script, listing = self._context, self._script, self.listings[side]
        workplace = self._starter.workplace(side)
        settled = [n for n in listing.calls if n != target and not purpose.must_stop_in(side, n)]
        return RunScript(
            group=script.group,
            folder=str(workplace.folder),
            working_tree=(str(workplace.working_tree), str(workplace.copy.folder)),
            filters=tuple(map(configs.without_config, self._selection.filters)),
            params=dict(self._selection.params),
            shard=self._selection.shard,
            unaffected=self._selection.unaffected,
            baselines=script.baselines,
            timers=script.timers,
            settled={n: (purpose.samples(side, n) or [])[:_SAMPLES_HANDED_BACK] for n in settled},
            settled_points=frozenset() if purpose.records else listing.settled_points(settled),
            memory_answers=listing.memory_answers | self._bases_memory_answers(),
            makes_unmeasured_calls=self._workarounds.makes_unmeasured_calls,
            pretends_gpu=self._workarounds.pretends_gpu,
            is_traced=purpose.is_traced and bool(context.resources.gpu),
            records=purpose.records,
            observing=None if self.listings.has_timers else self._observing(purpose),
            seconds_between_signs=context.conditions.timeout / 10,
        )

    def _observing(self, purpose: Purpose) -> Observing:
        is_certain = self._workarounds.is_timed_in_place or self.listings.has_rows_in_place
        return Observing(
            is_certain, purpose.is_traced, purpose.tests, self._workarounds.lacks_cupti
        )

    def _bases_memory_answers(self) -> dict[str, Any]:
        """Returns the answers that BASE got about memory, if the script is the same on both sides.

        An edited script may ask other questions under the same names.
        """
        is_same = self._script.is_same_in(side.project.root for side in self.listings)
        return next(iter(self.listings.values())).memory_answers if is_same else {}
