"""Runs the script as `__main__`, and stops in each call of a timer for the parent to measure it."""

import contextlib
import gc
import math
import os
import sys
import zlib
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, TypeVar

from orchestrator.protocol import secrets
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.scripts import (
    ResumeScript,
    RunScript,
    ScriptCall,
    ScriptEnded,
    ScriptImported,
    ScriptPassing,
    ScriptStop,
    ScriptTurn,
)
from orchestrator.worker import (
    clock,
    compilers,
    device_lock,
    devices,
    script_timers,
    user_code,
)
from orchestrator.worker.checks.against_base.random_draws import RandomDraws
from orchestrator.worker.compilers import autotune_choices
from orchestrator.worker.counters import mapped_libraries
from orchestrator.worker.in_place import start as in_place
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.body import Body
from orchestrator.worker.loading.params import text_of
from orchestrator.worker.runtime import Runtime
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.scripts import (
    as_main,
    callers,
    child_processes,
    leading_imports,
    naming,
    signatures,
    timed_calls,
    unrun_kernels,
    waived_asserts,
)
from orchestrator.worker.scripts.caught_errors import CaughtErrors
from orchestrator.worker.scripts.memory_questions import MemoryQuestions
from orchestrator.worker.scripts.row_names import Name, RowNames
from orchestrator.worker.shortcuts import triton_head_start

if TYPE_CHECKING:
    from orchestrator.worker.in_place.program import Program

_NOT_MEASURED = [math.nan]

_Awaited = TypeVar("_Awaited")


class ScriptRunner:
    """Runs one script, and is the `Recipient` of its calls of timers.

    The script stays on this thread's stack the whole time. To *stop* is to send the parent a reply,
    and to serve its requests through `answer_until` until it sends the one that resumes the script.
    """

    request_type = RunScript

    def __init__(
        self,
        runtime: Runtime,
        answer_until: Callable[[Any, type], Any],
        close_case: Callable[[], None],
        end_row: Callable[[], None],
    ) -> None:
        self._runtime, self._answer_until, self._setup = runtime, answer_until, runtime.setup
        self._close_case, self._end_row = close_case, end_row
        self.draws: RandomDraws | None = None  # these two are recorded only on request
        self._caught: CaughtErrors | None = None
        self._program: Program | None = None  # times it in place, until it calls a timer
        self._watching = contextlib.ExitStack()
        self._paused: tuple[Timed, Tag] | None = None  # the call that the script has stopped in
        self._is_in_a_timer = False
        self._process = os.getpid()
        self._point: Name | None = None  # of the sweep that is running
        self._point_ids: list[str] = []  # of the rows that this point has made
        self._passed_over: list[str] = []  # the ids of the rows that were not selected
        self._reported: list[tuple[str, float, str]] = []  # an id, the script's figure, its label

    def run(self, request: RunScript) -> ScriptStop:
        """Runs the script to its end, and returns the reply that says how it ended."""
        self._request, place = request, ""
        self._resumed = clock.monotonic()
        self._set_up()
        try:
            with contextlib.ExitStack() as stack:
                if lock := self._setup.device_lock:
                    stack.enter_context(device_lock.holding(lock, device_lock.SHARED))
                _, *arguments = map(secrets.reveal_argument, self._setup.script)
                as_main.run(self._file, arguments)
        except SystemExit as leaving:
            is_reported = self._program and self._program.accounts_for(leaving.code)
            if leaving.code not in (None, 0) and not is_reported:
                raise
            place = as_main.place_of_exit(leaving)
        report = self._program.report() if self._program else None
        self._timers.check_own_timers()
        triton_head_start.wait()
        ended = ScriptEnded(
            place,
            tuple(self._passed_over),
            tuple(self._reported),
            child_processes.calls_so_far(),
            tuple(self._caught.found if self._caught else ()),
            report,
        )
        return ScriptStop(ended, self._memory.since_last_stop())

    def _set_up(self) -> None:
        os.environ["MPLBACKEND"] = "Agg"  # so that plots do not block
        as_main.enter_copy(self._request.folder, *self._request.working_tree)
        self._file = "" if self._setup.script[0] == "-m" else os.path.abspath(self._setup.script[0])
        self._names = RowNames(self._request)
        child_processes.watch_children(f"{self._setup.stack_file}.children", self._request.timers)
        if self._request.pretends_gpu:
            from orchestrator.worker.no_gpu import cuda_on_cpu

            cuda_on_cpu.install(self._setup.target)
        if self._setup.device == "cpu":
            unrun_kernels.install(self._request.pretends_gpu)
        self._timers = script_timers.install(self, self._request.timers)
        in_place.before_main(self._with_hooks)
        imports.after("triton", self._ready_triton)
        self._memory = MemoryQuestions(self._request.memory_answers, self._part_of_sweep)
        if (
            self._setup.device != "cpu"
        ):  # the stand-in's answers are fixed, and for the script alone
            self._memory.watch()
        if self._request.records == "random draws":
            draws = self.draws = RandomDraws()
            imports.after("torch", lambda _: self._watching.enter_context(draws.recording()))
        elif self._request.records == "caught errors":
            self._caught = CaughtErrors(self._setup, user_code.is_projects, self._loop_values)

    def _with_hooks(self, code: CodeType, scope: dict[str, Any]) -> CodeType:
        """Returns the code to run for the script, with the hooks that this request needs."""
        request = self._request
        if request.observing and (
            request.observing.is_certain or not in_place.will_call_a_timer(code, request.timers)
        ):
            from orchestrator.worker.in_place.program import Program

            self._program = Program(request, self._setup, self._stop_at)
            return self._program.with_hooks(code, scope)
        code = waived_asserts.in_script(code)
        if request.stops_after_imports:
            return leading_imports.call_after(self._stop_after_imports, code, scope)
        return code

    def _stop_after_imports(self) -> None:
        """Waits, as a spare worker that has done the script's imports, for its real request."""
        folder, copy = os.getcwd(), self._request.working_tree[1]
        maps_copy = any(each.file.startswith(copy) for each in mapped_libraries.mappings())
        device = devices.current
        imported = ScriptImported(device.is_in_use(), maps_copy or device.held_bytes() > 0)
        self._request = self._wait_for(RunScript, imported)
        self._memory.repeat(self._request.memory_answers)
        autotune_choices.note_use_of_spare(self._request.is_traced)
        os.chdir(folder)  # the copy may have been made anew
        # Until the first timer. A `gc.collect()` in the set-up would walk all modules, for 0.1 s.
        gc.freeze()

    def _part_of_sweep(self) -> str | None:
        if self._is_in_a_timer:
            return None
        return self._names.row_id(self._point) if self._point else ""

    def _loop_values(self, frame: FrameType) -> dict[str, str]:
        labels = self._point.labels if self._point else naming.loop_values(frame)
        return {name: text_of(label) for name, label in labels.items()}

    def _ready_triton(self, _: Any) -> None:
        """Does Triton's one-time set-up, on spare cores if there are any."""
        spare = self._runtime.other_cores()
        if spare and self._setup.device != "cpu" and not self._is_in_a_timer:
            triton_head_start.begin(spare)
        else:
            compilers.hash_triton()

    def body(self) -> Body:
        """Returns the call that the script has stopped in, as a benchmark's body."""
        assert self._paused
        return timed_calls.body_of(*self._paused, self._runtime)

    def is_scripts_call(self) -> bool:
        """Whether this call of a timer is a row. A tuner's, a fork's or a nested one is not."""
        if self._is_in_a_timer or callers.is_in_a_tuner(sys._getframe()):
            return False
        if os.getpid() != self._process:
            child_processes.note_call()
            return False
        if self._program:
            self._program.stop_observing()
        return True

    def run_point(self, function: Any, benchmark: Any, given: dict[str, Any]) -> Any:
        """Runs one point of a sweep, or returns NaN if none of its rows is wanted."""
        name = self._names.of_point(function, benchmark, given)
        row_id = self._names.row_id(name)
        if not self._names.has_selected_call(name):
            self._passed_over.append(row_id)
            return math.nan
        if row_id in self._request.settled_points:
            return math.nan
        self._point, self._point_ids = name, []
        self._reseed(row_id)
        try:
            value = function(**given)
        finally:
            self._point = None
        first = value[0] if isinstance(value, list | tuple) and value else value
        if len(self._point_ids) == 1 and isinstance(first, int | float) and math.isfinite(first):
            self._reported.append((self._point_ids[0], float(first), str(benchmark.ylabel)))
        return value

    def samples_of(self, timed: Timed) -> list[float]:
        """Has a call of a timer measured if it is due, and returns the seconds to answer with."""
        gc.unfreeze()
        name, label, family = self._names.of_call(timed, self._point)
        row_id, samples = self._names.row_id(name), None
        self._point_ids.append(row_id)
        self._is_in_a_timer = True
        try:
            if not self._names.is_selected(name, self._point):
                self._passed_over.append(row_id)
            elif row_id in self._request.settled:
                samples = self._request.settled[row_id]
            else:
                samples = self._pause(timed, name, label, family)
                if samples and not timed.real_timer:
                    return samples
            if timed.real_timer:
                timed.real_timer()
            if clock.monotonic() - self._resumed > self._request.seconds_between_signs:
                self._stop_at(ScriptPassing(row_id))
            once = None
            if self._request.makes_unmeasured_calls:
                with contextlib.suppress(Exception):  # its own row says so, if it is selected
                    once = [timed_calls.call_once(timed)]
            return samples or once or _NOT_MEASURED
        finally:
            self._is_in_a_timer = False
            self._end_row()
            self._reseed(row_id)  # however many calls were made, what follows is the same

    def _pause(self, timed: Timed, name: Name, label: str, family: str) -> list[float] | None:
        """Stops while the parent measures the call, and returns its samples, if it took any."""
        case_id = self._names.row_id(name).partition("@")[0]
        notes = timed_calls.reset_threads(timed, self._setup.threads)
        notes += timed_calls.notes_without_gpu(self._setup)
        shapes, settings = signatures.of(timed.call)
        call = ScriptCall(
            id=case_id,
            tag=name.tag,
            benchmark=name.benchmark,
            point=name.point,
            line=self._line(),
            label=label,
            family=family,
            shapes=shapes,
            settings=settings,
            sources=callers.own_files(sys._getframe(), self._setup.project),
            timer=timed.timer,
            cache=timed.cache,
            line_param=name.line_param,
            notes=tuple(notes),
        )
        self._paused = timed, name.tag
        self._reseed(case_id)
        resume = self._stop_at(call)
        self._close_case()  # which a visit that failed has left open
        self._paused = None
        return resume.samples

    def _stop_at(self, reply: ScriptCall | ScriptPassing | ScriptTurn) -> ResumeScript:
        return self._wait_for(ResumeScript, reply)

    def _wait_for(self, kind: type[_Awaited], reply: Any) -> _Awaited:
        triton_head_start.wait()  # no sample may be taken beside it
        devices.synchronize()
        stop = ScriptStop(reply, self._memory.since_last_stop())
        with device_lock.changed_to(device_lock.NOT_HELD):
            request: _Awaited = self._answer_until(stop, kind)
        self._resumed = clock.monotonic()
        return request

    def _line(self) -> int:
        """Returns the innermost line of the script's own file that is running."""
        for frame in user_code.stack(sys._getframe()):
            if frame.f_code.co_filename == self._file:
                return frame.f_lineno
        return 1

    def _reseed(self, name: str) -> None:
        if self.draws:
            self.draws.note_generators()
        self._runtime.reseed(zlib.crc32(name.encode()))
