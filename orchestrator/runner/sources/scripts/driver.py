"""Takes each side's run of a script to a given call, starting it again if it has passed it."""

import contextlib
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from orchestrator.planning.scripts import Script
from orchestrator.planning.selection import Selection
from orchestrator.process.private_copy.spares import SpareCopies
from orchestrator.process.together import OutOfMemoryTogether
from orchestrator.process.worker import Worker, WorkerFailed
from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.programs import Report
from orchestrator.protocol.replies import Reach
from orchestrator.protocol.requests import ListReach, Request
from orchestrator.protocol.scripts import (
    Observing,
    Recording,
    RunScript,
    ScriptCall,
    ScriptEnded,
    ScriptImported,
    ScriptPassing,
    ScriptTurn,
)
from orchestrator.runner import memory_estimate
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Activity, Failure
from orchestrator.runner.side import Side
from orchestrator.runner.sources import configs
from orchestrator.runner.sources.scripts.process import ScriptProcess
from orchestrator.runner.sources.scripts.starter import Starter
from orchestrator.runner.sources.source import StartAgain

THE_END = sys.maxsize  # as a target, since no script has that many calls

Target = str | int  # a row's id, or a position in the side's listing

_NO_TIMER = "the script timed nothing: it made no call of a known timer, such as Triton's do_bench"
_NO_WORK = (
    "{}, and did no tensor work that could be timed in place. Check that these arguments make it "
    "run torch operations in its own process, or put a clock or do_bench around the call to time. "
    "In a test, only the work of the project's own code counts"
)
_TURNS_BETWEEN_MEMORY_CHECKS = 16  # each takes milliseconds
_SLOW_STAND_IN = " There is no GPU, so the script's torch operations run on the CPU."
_SIGN_OF_NO_GPU = re.compile("cuda|gpu|nvidia", re.IGNORECASE)
_SAMPLES_HANDED_BACK = 20


@dataclass
class Listing:
    """What one side's script has been seen to do."""

    calls: dict[str, ScriptCall] = field(default_factory=dict)  # by row id, in order
    end: ScriptEnded | None = None
    reach: Reach | None = None  # all that it ran between its calls, if that is recorded
    failure: Failure | None = None  # that kept it from its end
    memory_answers: dict[str, Any] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        return bool(self.end or self.failure)

    def cut_to(self, count: int) -> None:
        self.calls, self.end, self.failure = dict([*self.calls.items()][:count]), None, None


class Purpose(Protocol):
    """What the processes that start now are for."""

    is_traced: bool
    records: Recording

    def must_stop_in(self, side: Side, row_id: str) -> bool: ...
    def samples(self, side: Side, row_id: str) -> list[float] | None: ...


class _Accommodations(NamedTuple):
    """What is done for a script that cannot reach its end as it is."""

    pretends_gpu: bool = False
    makes_unmeasured_calls: bool = False
    is_timed_in_place: bool = False  # though its code names a timer
    lacks_cupti: bool = False

    def lists_otherwise_than(self, other: "_Accommodations") -> bool:
        return self._replace(makes_unmeasured_calls=other.makes_unmeasured_calls) != other


class Driver:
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
        self._accommodations = _Accommodations()
        self._sure_calls = 0  # that begin every listing, and are never listed anew
        self.listings = {side: Listing() for side in sides}
        self.scarce_memory: str | None = None
        self.only_tests: frozenset[str] | None = None  # of a program that is timed in place

    def worker(self, side: Side) -> Worker:
        """Its latest, which may have been stopped."""
        return self._workers[side]

    def report(self, side: Side) -> Report | None:
        """Of a program that was timed in place, and whose present process has come to its end."""
        end = self._processes[side].end
        return end.program if end else None

    @property
    def has_timers(self) -> bool:
        return any(e.calls or (e.end and e.end.passed_over) for e in self.listings.values())

    @property
    def is_in_place(self) -> bool:
        unbroken = (each for each in self.listings.values() if not each.failure)
        return not self.has_timers and any(map(_has_worked, unbroken))

    def refuse_sides_without_timers(self) -> None:
        """Where another side calls one, since their rows could not be compared."""
        for listing in self.listings.values() if self.has_timers else ():
            if (end := listing.end) and not (listing.calls or end.passed_over or listing.failure):
                listing.failure = Failure(_timed_nothing(end._replace(program=None)))

    def keep_listed(self, count: int) -> None:
        self._sure_calls = count

    def reach(self, targets: Mapping[Side, Target], purpose: Purpose) -> dict[Side, ScriptCall]:
        """The result lacks a side whose script ended or broke first."""
        if self.scarce_memory and len(targets) > 1:
            raise OutOfMemoryTogether(self.scarce_memory)
        if self.scarce_memory:
            self.stop(*(side for side in self._processes if side not in targets))
        while True:
            try:
                return self._reach(targets, purpose)
            except StartAgain:
                self.stop(*self._processes)

    def separate_sides(self, memory: str) -> None:
        """What was listed beside the other side may have been cut to the memory that was left."""
        self.stop(*self._processes)
        self._starter.spares.leave_the_device()
        if memory == "host":
            self._starter.give_up_spares()
        if not self.scarce_memory:
            self.scarce_memory = memory
            self._list_anew(*self.listings)
            for listing in self.listings.values() if not self._sure_calls else ():
                listing.memory_answers.clear()

    def list_with_bases_memory(self) -> None:
        """Forgets NEW's unpaired calls. Its next process gets the answers that BASE's got."""
        new = [*self.listings][-1]
        self.stop(new)
        self._list_anew(new)

    def discard_answers(self) -> None:
        """Of a visit that was broken off."""
        for process in self._processes.values():
            process.worker.early_answer = None

    def stop(self, *sides: Side) -> None:
        workers = [self._processes.pop(side).worker for side in sides if side in self._processes]
        for worker in workers:  # a process that has used the GPU takes a while to go
            worker.begin_stopping()
        for worker in workers:
            worker.stop()

    def close(self) -> None:
        self.stop(*self._processes)
        self._starter.close()

    def _list_anew(self, *sides: Side) -> None:
        for side in sides if self._sure_calls < THE_END else ():
            self.listings[side].cut_to(self._sure_calls)

    def _reach(self, targets: Mapping[Side, Target], purpose: Purpose) -> dict[Side, ScriptCall]:
        starts = {}
        for side, target in targets.items():
            row_id, process = self._row_id(side, target), self._processes.get(side)
            if not (process and process.can_reach(row_id)):
                self.stop(side)
                self._context.emit(Activity(f"running {self._script.text}"))
                start = starts[side] = self._request_to_start(side, row_id, purpose)
                self._workers[side] = self._starter.worker_for(side, start, purpose.is_traced)
                self._processes[side] = ScriptProcess(self._workers[side], start)
        for side in self._starter.add_spares(starts, self._later_runs(purpose)) if starts else ():
            self._processes[side].next_start = starts[side].replace(stops_after_imports=True)
        while moving := [side for side in targets if not self._has_arrived(side, targets[side])]:
            self._step(self._whose_turn(moving), purpose)
        calls = {side: self._processes[side].call for side in targets}
        return {side: call for side, call in calls.items() if call}

    def _later_runs(self, purpose: Purpose) -> list[int]:
        """For each run that is likely to follow the one that starts now, how many passes later."""
        if self.is_in_place or self._accommodations.is_timed_in_place:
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
        if isinstance(target, str):
            return target
        calls = self.listings[side].calls
        return [*calls][target] if target < len(calls) else None

    def _has_arrived(self, side: Side, target: Target) -> bool:
        process = self._processes[side]
        row_id = self._row_id(side, target)
        return process.has_ended or bool(process.call and process.call.row_id == row_id)

    def _whose_turn(self, sides: list[Side]) -> list[Side]:
        """Programs that are timed in place run one at a time, on the core that samples share."""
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
        """Each side goes on to its next stop."""
        requests = {}
        for side in sides:
            process = self._processes[side]
            samples = purpose.samples(side, process.call.row_id) if process.call else None
            if not process.turn or process.turn.has_new_part:  # or it might never be stopped
                process.worker.allow(self._context.conditions.timeout)
            requests[side] = process.next_request(samples)
        is_beside_spares = bool(self._starter.spares.importing)
        self._starter.ask_ahead([(self.worker(side), each) for side, each in requests.items()])
        if not self._is_contested():  # so that running out of memory is the script's own doing
            self._starter.spares.leave_the_device()
        breaks = {side: self._follow(side, request) for side, request in requests.items()}
        for side, broke in breaks.items():
            if broke:
                self._note_break(side, *broke, is_beside_spares)
        process = self._processes[sides[0]]
        if process.turn and process.turns % _TURNS_BETWEEN_MEMORY_CHECKS:
            return
        if self._is_contested() and self._resident_bytes() > self._context.factory.max_memory:
            raise OutOfMemoryTogether("host")

    def _follow(self, side: Side, request: Request[Any]) -> tuple[Failure, bool] | None:
        """If the script broke, gives the failure, and whether it is worth another try."""
        process, listing = self._processes[side], self.listings[side]
        log = process.worker.launch.log
        try:
            stop = process.worker.ask(request)
        except WorkerFailed as error:
            is_slowed = error.timed_out and self._accommodations.pretends_gpu
            cause = f"{error}{_SLOW_STAND_IN}" if is_slowed else str(error)
            return Failure(cause, error.traceback, error.log), not error.timed_out
        if isinstance(stop, Skipped):  # its later calls would be lost without a word
            return Failure(f"the script cannot go on here: {stop.reason}", log=log), True
        if stop.memory.needs_it_all and self._is_contested() and self._context.resources.gpu:
            raise OutOfMemoryTogether("GPU")
        listing.memory_answers = stop.memory.answers | listing.memory_answers
        match stop.at:
            case ScriptPassing(row_id):
                self._context.emit(Activity(f"passing over {row_id}"))
            case ScriptImported():
                process.next_start = process.start
            case ScriptTurn() as turn:
                process.turn = turn
            case ScriptCall() as call:
                process.call = call
                if not listing.is_complete:
                    listing.calls.setdefault(call.row_id, call)
            case ScriptEnded() as end:
                process.end = end
                if end.program and end.program.is_blind and not listing.end:
                    self._accommodations = self._accommodations._replace(lacks_cupti=True)
                    self._list_anew(*self.listings)
                    raise StartAgain
                if not (listing.calls or end.passed_over or _has_rows_in_place(end, listing)):
                    return Failure(_timed_nothing(end), log=log), True
                if process.worker.launch.setup.reach and not listing.end:
                    with contextlib.suppress(WorkerFailed):  # then it merely has no record
                        listing.reach = process.worker.ask(ListReach([]))
                self._note_end(side)
        return None

    def _note_break(
        self, side: Side, failure: Failure, is_worth_a_try: bool, is_beside_spares: bool
    ) -> None:
        if self._is_contested() and memory_estimate.ran_out_on_gpu(failure):
            raise OutOfMemoryTogether("GPU")
        if is_worth_a_try and (accommodations := self._next_accommodations(side, failure)):
            if accommodations.lists_otherwise_than(self._accommodations):
                self._list_anew(*self.listings)
            self._accommodations = accommodations
            raise StartAgain
        if is_worth_a_try and is_beside_spares:  # one of which may have taken its port or its file
            self._starter.give_up_spares()
            raise StartAgain
        self._note_end(side)
        self.listings[side].failure = self.listings[side].failure or failure

    def _note_end(self, side: Side) -> None:
        """A later run skips points, so only what it caught adds to the first run's account."""
        process, listing = self._processes[side], self.listings[side]
        process.has_ended = True
        if end := process.end:
            listing.end = listing.end._replace(caught=end.caught) if listing.end else end

    def _next_accommodations(self, side: Side, failure: Failure) -> _Accommodations | None:
        """What it lacked may be a GPU, or what a call that was left out would have written."""
        now = self._accommodations
        lacks_gpu = not (self._context.resources.gpu or now.pretends_gpu)
        process = self._processes[side]
        is_under_way = process.turns > 1 and not process.end  # its first comes before any work
        has_not_begun = not (
            is_under_way or any(each.calls or _has_worked(each) for each in self.listings.values())
        )
        if lacks_gpu and (
            has_not_begun or _SIGN_OF_NO_GPU.search(failure.cause + failure.traceback)
        ):
            return now._replace(pretends_gpu=True)
        is_unobserved = process.end and not (process.end.program or process.end.timed_in_children)
        if is_unobserved and not (self.has_timers or now.is_timed_in_place):
            return _Accommodations(is_timed_in_place=True)
        is_in_place = process.turns and not self.has_timers
        if now.makes_unmeasured_calls or is_in_place or not process.has_left_calls_out:
            return None
        earlier = (each for each in self._context.diagnostics.failures if each.side == side.name)
        is_known = any(each.failure.cause == failure.cause for each in earlier)
        return None if is_known else now._replace(makes_unmeasured_calls=True)

    def _is_contested(self) -> bool:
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
            settled_points=frozenset(() if purpose.records else _points(listing, settled)),
            memory_answers=listing.memory_answers | self._bases_memory_answers(),
            makes_unmeasured_calls=self._accommodations.makes_unmeasured_calls,
            pretends_gpu=self._accommodations.pretends_gpu,
            records=purpose.records,
            observing=None if self.has_timers else self._observing(purpose),
            seconds_between_signs=context.conditions.timeout / 10,
        )

    def _observing(self, purpose: Purpose) -> Observing:
        is_certain = self._accommodations.is_timed_in_place or any(
            map(_has_worked, self.listings.values())
        )
        return Observing(
            is_certain, purpose.is_traced, self.only_tests, self._accommodations.lacks_cupti
        )

    def _bases_memory_answers(self) -> dict[str, Any]:
        """An edited script may ask other questions under the same names."""
        is_same = self._script.is_same_in(side.project.root for side in self.listings)
        return next(iter(self.listings.values())).memory_answers if is_same else {}


def _points(listing: Listing, settled: list[str]) -> set[str]:
    """Those of perf_report's whose calls are all settled. The last may have more to come."""
    calls = [*listing.calls.values()]
    unsettled = [listing.calls[name] for name in listing.calls.keys() - set(settled)]
    unfinished = [] if listing.end else calls[-1:]
    return {c.family for c in calls if c.line_param} - {c.family for c in unsettled + unfinished}


def _has_worked(listing: Listing) -> bool:
    return bool(listing.end and listing.end.program and listing.end.program.has_rows)


def _has_rows_in_place(end: ScriptEnded, listing: Listing) -> bool:
    """A later run may trace nothing, and so cannot tell."""
    return bool(end.program and not end.timed_in_children and (end.program.has_rows or listing.end))


def _timed_nothing(end: ScriptEnded) -> str:
    if end.timed_in_children:
        return f"the script timed nothing itself. {in_children(end)}"
    cause = _NO_WORK.format(_NO_TIMER) if end.program else _NO_TIMER
    return f"{cause}. It exited at {end.place}" if end.place else cause


def in_children(end: ScriptEnded) -> str:
    places = ", ".join(end.timed_in_children[:3])
    return (
        f"It calls a timer in a child process, at {places}, and such a call cannot be a row. "
        "Give --script the child's own command."
    )
