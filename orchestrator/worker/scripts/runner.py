"""Runs the script as `__main__`, and stops in each call of a timer for the parent to measure it."""

import contextlib
import math
import os
import runpy
import sys
import traceback
import zlib
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, TypeVar

from orchestrator.authoring.context import Context, Skip
from orchestrator.authoring.definition import Definition
from orchestrator.protocol import secrets
from orchestrator.protocol.cases import Point, Tag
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
    no_gpu,
    script_timers,
    user_code,
)
from orchestrator.worker.checks.against_base.random_draws import RandomDraws
from orchestrator.worker.counters import mapped_libraries
from orchestrator.worker.in_place import start as in_place
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.body import Body
from orchestrator.worker.loading.params import text_of
from orchestrator.worker.no_gpu import native_launches, waived_comparisons
from orchestrator.worker.no_gpu.cpu_streams import Graph
from orchestrator.worker.runtime import Runtime
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.scripts import (
    callers,
    child_processes,
    leading_imports,
    naming,
    signatures,
    unrun_kernels,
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
        self._paused: tuple[Timed, Tag] | None = None
        self._is_busy, self._process = False, os.getpid()
        self._point: Name | None = None
        self._point_ids: list[str] = []
        self._passed_over: list[str] = []
        self._reported: list[tuple[str, float, str]] = []

    def run(self, request: RunScript) -> ScriptStop:
        self._request, place = request, ""
        self._resumed = clock.monotonic()
        self._set_up()
        lock = self._setup.device_lock
        try:
            with (
                device_lock.holding(lock, device_lock.SHARED) if lock else contextlib.nullcontext()
            ):
                self._run_as_main(*map(secrets.reveal_argument, self._setup.script))
        except SystemExit as leaving:
            is_reported = self._program and self._program.accounts_for(leaving.code)
            if leaving.code not in (None, 0) and not is_reported:
                raise
            frames = traceback.extract_tb(leaving.__traceback__)
            own = [each for each in frames if user_code.is_users(each.filename)][-1:]
            place = "".join(f"{user_code.short(each.filename)}:{each.lineno}" for each in own)
        report = self._program.report() if self._program else None
        script_timers.check_own_timers()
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
        os.chdir(self._request.folder)
        os.environ["PWD"] = self._request.folder
        sys.path[:] = [_in_copy(each, *self._request.working_tree) for each in sys.path]
        self._file = "" if self._setup.script[0] == "-m" else os.path.abspath(self._setup.script[0])
        self._names = RowNames(self._request)
        child_processes.watch_children(f"{self._setup.stack_file}.children", self._request.timers)
        if self._request.pretends_gpu:
            from orchestrator.worker.no_gpu import cuda_on_cpu

            cuda_on_cpu.install(self._setup.target)
        if self._setup.device == "cpu":
            unrun_kernels.install(self._request.pretends_gpu)
        script_timers.install(self, self._request.timers)
        in_place.before_main(self._with_hooks)
        imports.after("triton", self._ready_triton)
        self._memory = MemoryQuestions(self._request.memory_answers, self._part_of_sweep)
        if self._request.records == "random draws":
            draws = self.draws = RandomDraws()
            imports.after("torch", lambda _: self._watching.enter_context(draws.recording()))
        elif self._request.records == "caught errors":
            self._caught = CaughtErrors(self._setup, callers.is_projects, self._loop_values)

    def _with_hooks(self, code: CodeType, scope: dict[str, Any]) -> CodeType:
        request = self._request
        if request.observing and (
            request.observing.is_certain or not in_place.will_call_a_timer(code, request.timers)
        ):
            from orchestrator.worker.in_place.program import Program

            self._program = Program(request, self._setup, self._stop_at)
            return self._program.with_hooks(code, scope)
        if request.stops_after_imports:
            return leading_imports.call_after(self._stop_after_imports, code, scope)
        return code

    def _stop_after_imports(self) -> None:
        folder, copy = os.getcwd(), self._request.working_tree[1]
        maps_copy = any(each.file.startswith(copy) for each in mapped_libraries.mappings())
        device = devices.current
        imported = ScriptImported(device.is_in_use(), maps_copy or device.held_bytes() > 0)
        self._request = self._wait_for(RunScript, imported)
        self._memory.earlier_answers = self._request.memory_answers
        os.chdir(folder)  # the copy may have been made anew

    def _part_of_sweep(self) -> str | None:
        return None if self._is_busy else self._names.row_id(self._point) if self._point else ""

    def _loop_values(self, frame: FrameType) -> dict[str, str]:
        labels = self._point.labels if self._point else naming.loop_values(frame)
        return {name: text_of(label) for name, label in labels.items()}

    def _ready_triton(self, _: Any) -> None:
        spare = set(self._setup.compile_cores) - os.sched_getaffinity(0)
        if spare and self._setup.device != "cpu" and not self._is_busy:
            triton_head_start.begin(spare)
        else:
            compilers.hash_triton()

    def _run_as_main(self, first: str, *arguments: str) -> None:
        if first == "-m":
            sys.argv[:] = arguments
            sys.path.insert(0, os.getcwd())
            runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
        else:
            sys.argv[:] = [self._file, *arguments]
            sys.path.insert(0, os.path.dirname(self._file))
            runpy.run_path(self._file, run_name="__main__")

    def body(self) -> Body:
        assert self._paused
        timed, tag = self._paused
        if no_gpu.has_faked_tensors:
            self._skip_unless_triton(timed, tag)

        steps = timed.before_each

        def prepare() -> None:
            for step in steps:
                step()

        def declare(b: Context) -> None:
            b.timed(timed.call)
            if tag is not None:
                b.baseline(tag)(timed.call)
            if steps:
                b.before_each(
                    prepare if steps[1:] else steps[0]
                )  # which names the tensors it holds

        definition: Any = Definition(declare, 0, *[None] * 6)  # type: ignore[arg-type]
        return Body(definition, {}, self._runtime)

    def _skip_unless_triton(self, timed: Timed, tag: Tag) -> None:
        earlier, replays = no_gpu.launches, Graph.replays
        if tag is None:
            with native_launches.counting_launches():
                timed.call()
        if Graph.replays > replays:
            raise Skip("needs a GPU: it replays a CUDA graph")
        if no_gpu.launches == earlier:
            raise Skip("needs a GPU: it launches no Triton kernel, and its tensors only stand in")

    def is_scripts_call(self) -> bool:
        if self._is_busy or callers.is_in_a_tuner(sys._getframe()):
            return False
        if os.getpid() != self._process:
            child_processes.note_call()
        elif self._program:
            self._program.stand_down()
        return os.getpid() == self._process

    def run_point(self, function: Any, benchmark: Any, given: dict[str, Any]) -> Any:
        """One value of perf_report's x, on one of its lines."""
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
        name, label, family = self._names.of_call(timed, self._point)
        row_id, samples = self._names.row_id(name), None
        self._point_ids.append(row_id)
        self._is_busy = True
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
                    once = self._call_once(timed)
            return samples or once or _NOT_MEASURED
        finally:
            self._is_busy = False
            self._end_row()
            self._reseed(row_id)  # however many calls were made, what follows is the same

    def _pause(self, timed: Timed, name: Name, label: str, family: str) -> list[float] | None:
        point = Point(name.labels, {key: text_of(each) for key, each in name.labels.items()})
        case_id, notes = self._names.row_id(name).partition("@")[0], self._notes(timed)
        shapes, settings = signatures.of(timed.call)
        call = ScriptCall(
            id=case_id,
            tag=name.tag,
            benchmark=name.benchmark,
            point=point,
            line=self._line(),
            label=label,
            family=family,
            shapes=shapes,
            settings=settings,
            sources=callers.own_files(sys._getframe(), self._setup.project),
            timer=timed.timer,
            cache=timed.cache,
            line_param=name.line_param,
            notes=notes,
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

    def _notes(self, timed: Timed) -> tuple[str, ...]:
        notes, torch, threads = [], sys.modules.get("torch"), self._setup.threads
        if torch and (torch.get_num_threads() != threads or "num_threads" in (timed.named or {})):
            torch.set_num_threads(threads)
            notes.append(f"timed with {threads} thread, whatever the script asked for")
        if no_gpu.has_faked_tensors:
            notes.append(
                f"there is no GPU: tensors on the CPU stood in for those of {self._setup.target}"
            )
        if waived_comparisons.waived:
            notes.append("the script's own comparisons were waived, since its kernels were not run")
        return tuple(notes)

    def _call_once(self, timed: Timed) -> list[float]:
        for step in timed.before_each:
            step()
        devices.synchronize()
        start = clock.perf_counter()
        timed.call()
        devices.synchronize()
        return [clock.perf_counter() - start]

    def _line(self) -> int:
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_filename != self._file:
            frame = frame.f_back
        return int(frame.f_lineno) if frame else 1

    def _reseed(self, name: str) -> None:
        if self.draws:
            self.draws.note_generators()
        self._runtime.reseed(zlib.crc32(name.encode()))


def _in_copy(folder: str, working_tree: str, copy: str) -> str:
    """For an entry of sys.path, where an editable install puts the working tree."""
    is_in_tree, is_in_copy = (f"{folder}/".startswith(f"{top}/") for top in (working_tree, copy))
    is_turned = is_in_tree and not is_in_copy and "-packages" not in folder
    return copy + folder.removeprefix(working_tree) if is_turned else folder
