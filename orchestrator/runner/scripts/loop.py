"""The loop for a script. Each pass runs it once on each side, and measures the calls now due."""

import hashlib
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from orchestrator.planning.scripts import Script
from orchestrator.planning.selection import Selection
from orchestrator.process.together import OutOfMemoryTogether
from orchestrator.process.worker import WorkerFailed
from orchestrator.protocol.cases import Case, Options, Skipped, Spec
from orchestrator.protocol.requests import ListConfigs, Request
from orchestrator.protocol.scripts import (
    ResumeScript,
    RunScript,
    ScriptCall,
    ScriptEnded,
    ScriptPassing,
)
from orchestrator.runner import configs
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.client import Failed, on_behalf_of
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Activity, Failure, VisitBegun
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.schedule import Schedule
from orchestrator.runner.scripts.alignment import Alignment, row_id
from orchestrator.runner.scripts.measure import ScriptSteady
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import WorkerKey

_NO_TIMER = (
    "the script timed nothing: it made no call of triton.testing's do_bench, do_bench_cudagraph "
    "or do_bench_proton, of torch's Timer, or of inductor's benchmarker"
)
_SLOW_STAND_IN = " There is no GPU, so the script's torch operations run on the CPU."
_SIGN_OF_NO_GPU = re.compile("cuda|gpu|nvidia", re.IGNORECASE)


class _Manner(NamedTuple):
    """How the script is run. The first with which it reaches its end is kept."""

    pretends_gpu: bool = False
    calls_the_rest: bool = False


class _ScriptBroke(Exception):
    def __init__(self, side: Side, failure: Failure, may_be_our_doing: bool = True) -> None:
        self.side, self.failure, self.may_be_our_doing = side, failure, may_be_our_doing


class ScriptLoop:
    def __init__(
        self,
        context: RunContext,
        script: Script,
        sides: list[Side],
        selection: Selection,
        effort: Effort | None,
    ) -> None:
        """With no `effort` the calls are only listed."""
        self._script, self._selection, self._effort = script, selection, effort
        self._sides = [
            s for s in sides if not (file := script.file_in(s.project.root)) or file.is_file()
        ]
        self._conditions, self._factory, self._emit = (
            context.conditions,
            context.factory,
            context.emit,
        )
        self._diagnostics, self._has_gpu = context.diagnostics, bool(context.resources.gpu)
        self._measure, self._alignment = ScriptSteady(context), Alignment(self._sides)
        self._manner, self._has_passed_by = _Manner(), False
        self._by_call: dict[str, list[CaseRun]] = {}
        self.passed_over: list[str] = []
        self.is_broken = False

    @property
    def case_runs(self) -> list[CaseRun]:
        return [each for runs in self._by_call.values() for each in runs]

    def measure(self, schedule: Schedule) -> None:
        try:
            for number in itertools.count() if self._sides else ():
                visited: set[str] = set()
                was_complete = self._alignment.is_complete
                self._factory.begin_pass(number)
                self._pass_in_some_manner(schedule, visited)
                renamed = self._alignment.end_pass()
                calls = self._alignment.calls()
                self._by_call = {
                    name: runs for name, runs in self._by_call.items() if name in calls
                }
                is_due = bool(renamed) or any(self._is_due(name, schedule) for name in calls)
                if not is_due or (was_complete and not visited):
                    break
        except _ScriptBroke as broke:
            self._diagnostics.report(broke.side, self._script.text, broke.failure)
            self.is_broken = True
        for side in set(self._sides) - self._factory.sides_with_lasting_caches:
            self._factory.caches.discard((side, self._script.group))

    def _is_due(self, name: str, schedule: Schedule) -> bool:
        if name not in self._by_call:
            return True
        return bool(self._effort) and any(
            r.due() and schedule.passes_left(r) for r in self._by_call[name]
        )

    def _pass_in_some_manner(self, schedule: Schedule, visited: set[str]) -> None:
        while True:
            try:
                return self._make_pass(schedule, visited)
            except Failed as failed:  # that row is lost, and so is its worker; the rest go on
                self._diagnostics.fail(failed, [])
                if not failed.measurements:
                    raise _ScriptBroke(self._sides[-1], failed.failure) from None
            except OutOfMemoryTogether:
                cause = "the script's two sides do not fit in memory together. Raise --max-memory."
                raise _ScriptBroke(self._sides[-1], Failure(cause)) from None
            except _ScriptBroke as broke:
                if not (manner := broke.may_be_our_doing and self._next_manner(broke.failure)):
                    raise
                self._manner = manner
            finally:
                for worker in self._measure.workers.values():
                    worker.begin_stopping()
                for worker in self._measure.workers.values():
                    worker.stop()

    def _next_manner(self, failure: Failure) -> _Manner | None:
        """What it lacked may be a GPU, or what a call that was passed by would have written."""
        chosen = self._selection
        may_have_skipped = self._has_passed_by or chosen.filters or chosen.params or chosen.shard
        if not (self._has_gpu or self._manner.pretends_gpu) and (
            failure.cause.startswith(_NO_TIMER)
            or _SIGN_OF_NO_GPU.search(failure.cause + failure.traceback)
        ):
            return self._manner._replace(pretends_gpu=True)
        if may_have_skipped and not self._manner.calls_the_rest:
            return self._manner._replace(calls_the_rest=True)
        if not (self._has_gpu or self._manner.pretends_gpu):
            return _Manner(pretends_gpu=True)
        return None

    def _make_pass(self, schedule: Schedule, visited: set[str]) -> None:
        self._emit(Activity(f"running {self._script.text}"))
        self._alignment.begin_pass()
        for side in self._sides:
            kind = "traced" if self._has_gpu else "plain"
            words = (
                (str(file), *self._script.words[1:])
                if (file := self._script.file_in(side.project.root))
                else self._script.words
            )
            key = WorkerKey(side, self._script.group, 1, kind, script=words)
            self._measure.workers[side] = self._factory.start(
                key, self._factory.caches[side, key.group]
            )
        stopped = self._advance(
            {side: self._start(side, schedule, visited) for side in self._sides}
        )
        while stopped:
            sides, is_measured = self._alignment.step(stopped)
            calls = {side: stopped.pop(side) for side in sides}
            name = row_id(calls[sides[-1]])
            if is_measured:
                visited.add(name)
                self._visit(name, calls, schedule)
            samples = {side: self._samples(name, side) for side in sides}
            self._has_passed_by |= not all(samples.values())
            stopped |= self._advance({side: ResumeScript(samples[side]) for side in sides})

    def _start(self, side: Side, schedule: Schedule, visited: set[str]) -> RunScript:
        calls = self._alignment.calls()
        settled = [n for n in self._by_call if n in visited or not self._is_due(n, schedule)]
        open_families = {call.family for name, call in calls.items() if name not in settled}
        points = {calls[n].family for n in settled if calls[n].line_param} - open_families
        self._has_passed_by |= bool(settled)
        return RunScript(
            group=self._script.group,
            folder=str(side.project.root / self._script.folder),
            filters=tuple(map(configs.without_config, self._selection.filters)),
            params=dict(self._selection.params),
            shard=self._selection.shard,
            baselines=self._script.baselines,
            timers=self._script.timers,
            settled={name: (self._samples(name, side) or [])[:20] for name in settled},
            settled_points=frozenset(points if self._alignment.is_complete else ()),
            labelled=self._alignment.labelled,
            calls_the_rest=self._manner.calls_the_rest,
            pretends_gpu=self._manner.pretends_gpu,
            seconds_between_signs=self._conditions.timeout / 10,
        )

    def _advance(self, requests: dict[Side, Request[Any]]) -> dict[Side, ScriptCall]:
        """Until each side has ended, or has stopped in a call that may be measured."""
        workers, stopped = self._measure.workers, {}
        while requests:
            for side in requests:
                workers[side].allow(self._conditions.timeout)
            self._measure.ask_ahead([(workers[side], each) for side, each in requests.items()])
            asked, requests = requests, {}
            for side, request in asked.items():
                reply = self._reply(side, request)
                if isinstance(reply, ScriptEnded):
                    self._note_end(side, reply, is_at_once=isinstance(request, RunScript))
                elif isinstance(reply, ScriptPassing):
                    self._emit(Activity(f"passing over {reply.passed_over}"))
                    requests[side] = ResumeScript(None)
                else:
                    stopped[side] = reply
        return {side: stopped[side] for side in self._sides if side in stopped}

    def _reply(self, side: Side, request: Request[Any]) -> Any:
        worker = self._measure.workers[side]
        try:
            reply = worker.ask(request)
        except WorkerFailed as error:
            hint = _SLOW_STAND_IN * (error.timed_out and self._manner.pretends_gpu)
            failure = Failure(f"{error}{hint}", error.traceback, error.log)
            raise _ScriptBroke(side, failure, not error.timed_out) from None
        if isinstance(reply, Skipped):  # its later calls would be lost without a word
            cause = f"the script cannot go on here: {reply.reason}"
            raise _ScriptBroke(side, Failure(cause, log=worker.launch.log))
        return reply

    def _note_end(self, side: Side, end: ScriptEnded, is_at_once: bool) -> None:
        self.passed_over = list(dict.fromkeys([*self.passed_over, *end.passed_over]))
        if is_at_once and not (end.passed_over or self._by_call):
            cause = _NO_TIMER + f". It exited at {end.place}" * bool(end.place)
            raise _ScriptBroke(side, Failure(cause, log=self._measure.workers[side].launch.log))
        for name, (value, label) in end.reported.items():
            for case_run in self._by_call.get(name, [])[:1]:
                for measurement in case_run.measurements(side):
                    measurement.script_fields["reported"] = {"value": value, "label": label}

    def _visit(self, name: str, calls: dict[Side, ScriptCall], schedule: Schedule) -> None:
        if name not in self._by_call:
            self._by_call[name] = list(self._new_case_runs(calls))
        for case_run in self._by_call[name]:
            if self._effort and case_run.due() and schedule.passes_left(case_run):
                self._emit(VisitBegun(name, case_run.passes + 1))
                try:
                    self._measure.visit(case_run, self._effort)
                finally:
                    case_run.passes += not case_run.due()
                for each in case_run.measurements():
                    each.add_notes(calls[each.side].notes)
                schedule.note_visit(case_run)

    def _new_case_runs(self, calls: dict[Side, ScriptCall]) -> Iterator[CaseRun]:
        call = [*calls.values()][-1]
        cases = {side: self._case(side, each) for side, each in calls.items()}
        by_id: dict[str, dict[Side, Case]] = {}
        for side, case in (
            cases.items() if self._conditions.autotune == "each" and not call.tag else ()
        ):
            with on_behalf_of([]):
                listed = self._measure.workers[side].ask(ListConfigs(case))
            for each in configs.cases_for(case, [] if isinstance(listed, Skipped) else listed):
                by_id.setdefault(each.id, {})[side] = each
        for by_side in by_id.values() or [cases]:
            case_run = CaseRun(by_side, lambda _, tag: tag == call.tag, call.tag)
            for measurement in case_run.measurements():
                measurement.script_fields["script"] = self._script.text
                if call.line_param:
                    measurement.script_fields["line_param"] = call.line_param
            yield case_run

    def _case(self, side: Side, call: ScriptCall) -> Case:
        file = self._script.file_in(side.project.root)
        source = file.read_bytes().replace(b"\r\n", b"\n") if file else b""
        options = Options(
            ("steady",), (1,), 1, None, None, None, None, call.timer, call.cache, False
        )
        name = self._script.words[0 if file else 1]
        spec = Spec(
            name,
            call.benchmark,
            call.line,
            options,
            (),
            None,
            hashlib.sha256(source).hexdigest()[:16],
        )
        return Case(call.id, self._script.group, spec, call.point, "steady", 1)

    def _samples(self, name: str, side: Side) -> list[float] | None:
        """Of its fastest config, if each is a row."""
        measured = (m for run in self._by_call.get(name, []) for m in run.measurements(side))
        return min((m.timings[-1].samples for m in measured if m.timings), key=min, default=None)
