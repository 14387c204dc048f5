"""Runs the script as `__main__`, and stops in each call of a timer for the parent to measure it."""

import contextlib
import math
import os
import runpy
import sys
import traceback
import zlib
from collections.abc import Callable
from typing import Any

from orchestrator.authoring.context import Context, Skip
from orchestrator.authoring.definition import Definition
from orchestrator.protocol.cases import Point, Tag
from orchestrator.protocol.scripts import (
    ResumeScript,
    RunScript,
    ScriptCall,
    ScriptEnded,
    ScriptPassing,
)
from orchestrator.worker import clock, device_lock, devices, script_timers, user_code
from orchestrator.worker.compat import (
    compilers,
    no_gpu,
    no_gpu_comparisons,
    triton_head_start,
)
from orchestrator.worker.compat.no_gpu_streams import Graph
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.body import Body
from orchestrator.worker.loading.params import text_of
from orchestrator.worker.runtime import Runtime
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.scripts import unrun_kernels
from orchestrator.worker.scripts.overlay import Overlay
from orchestrator.worker.scripts.row_names import Name, RowNames

_TUNERS = ("autotun", "/_inductor/")  # in the path of code whose calls of a timer are its own
_TUNER_MODULES = {"autotune", "autotuner", "autotuning"}  # the same, in the project itself
_NOT_MEASURED = [math.nan]


class ScriptRunner:
    request_type = RunScript

    def __init__(self, runtime: Runtime, answer_until: Callable[[Any, type], Any]) -> None:
        self._runtime, self._answer_until, self._setup = runtime, answer_until, runtime.setup
        self._paused: tuple[Timed, Tag] | None = None
        self._is_busy, self._process = False, os.getpid()
        self._point: Name | None = None
        self._point_ids: list[str] = []
        self._passed_over: list[str] = []
        self._reported: dict[str, tuple[float, str]] = {}

    def run(self, request: RunScript) -> ScriptEnded:
        self._request, place = request, ""
        self._resumed = clock.monotonic()
        self._set_up()
        lock = self._setup.device_lock
        try:
            with (
                device_lock.holding(lock, device_lock.SHARED) if lock else contextlib.nullcontext()
            ):
                self._run_as_main(*self._setup.script)
        except SystemExit as leaving:
            if leaving.code not in (None, 0):
                raise
            frames = traceback.extract_tb(leaving.__traceback__)
            own = [each for each in frames if user_code.is_users(each.filename)][-1:]
            place = "".join(f"{user_code.short(each.filename)}:{each.lineno}" for each in own)
        script_timers.check_own_timers()
        triton_head_start.wait()
        return ScriptEnded(place, tuple(self._passed_over), self._reported)

    def _set_up(self) -> None:
        os.environ["MPLBACKEND"] = "Agg"  # so that plots do not block
        os.chdir(self._request.folder)
        self._file = "" if self._setup.script[0] == "-m" else os.path.abspath(self._setup.script[0])
        self._names = RowNames(self._request)
        trees = [self._setup.project, *filter(None, [os.path.dirname(self._file)])]
        Overlay(trees, f"{self._setup.stack_file}.written").install()
        if self._request.pretends_gpu:
            from orchestrator.worker.compat import cuda_on_cpu

            cuda_on_cpu.install(self._setup.target)
        if self._setup.device == "cpu":
            unrun_kernels.install(self._request.pretends_gpu)
        script_timers.install(self, self._request.timers)
        imports.after("triton", self._ready_triton)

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
        if self._has_stood_in():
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
            timed.call()
        if Graph.replays > replays:
            raise Skip("needs a GPU: it replays a CUDA graph")
        if no_gpu.launches == earlier:
            raise Skip("needs a GPU: it launches no Triton kernel, and its tensors only stand in")

    def _has_stood_in(self) -> bool:
        stand_in = sys.modules.get("orchestrator.worker.compat.cuda_on_cpu")
        return bool(stand_in and stand_in.stood_in)

    def is_scripts_call(self) -> bool:
        frame: Any = sys._getframe(1)
        while frame and frame.f_code.co_filename != __file__:
            if _is_a_tuner(frame.f_code.co_filename, frame.f_globals.get("__name__", "")):
                return False
            frame = frame.f_back
        return not self._is_busy and os.getpid() == self._process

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
            self._reported[self._point_ids[0]] = float(first), str(benchmark.ylabel)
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
            once = self._call_once(timed) if self._request.calls_the_rest else None
            return samples or once or _NOT_MEASURED
        finally:
            self._is_busy = False
            self._reseed(row_id)  # however many calls were made, what follows is the same

    def _pause(self, timed: Timed, name: Name, label: str, family: str) -> list[float] | None:
        point = Point(name.labels, {key: text_of(each) for key, each in name.labels.items()})
        case_id, notes = self._names.row_id(name).partition("@")[0], self._notes(timed)
        call = ScriptCall(
            case_id,
            name.tag,
            name.benchmark,
            point,
            self._line(),
            label,
            family,
            timed.timer,
            timed.cache,
            name.line_param,
            notes,
        )
        self._paused = timed, name.tag
        self._reseed(case_id)
        resume = self._stop_at(call)
        self._paused = None
        return resume.samples

    def _stop_at(self, reply: ScriptCall | ScriptPassing) -> ResumeScript:
        triton_head_start.wait()  # no sample may be taken beside it
        devices.synchronize()
        with device_lock.changed_to(device_lock.NOT_HELD):
            resume: ResumeScript = self._answer_until(reply, ResumeScript)
        self._resumed = clock.monotonic()
        return resume

    def _notes(self, timed: Timed) -> tuple[str, ...]:
        notes, torch, threads = [], sys.modules.get("torch"), self._setup.threads
        if torch and (torch.get_num_threads() != threads or "num_threads" in (timed.named or {})):
            torch.set_num_threads(threads)
            notes.append(f"timed with {threads} thread, whatever the script asked for")
        if self._has_stood_in():
            notes.append(
                f"there is no GPU: tensors on the CPU stood in for those of {self._setup.target}"
            )
        if no_gpu_comparisons.waived:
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
        self._runtime.reseed(zlib.crc32(name.encode()))


def _is_a_tuner(file: str, module: str) -> bool:
    if not user_code.is_users(file) or "-packages/" in file:
        return any(sign in file.rpartition("-packages")[2] for sign in _TUNERS)
    package, *inner = module.split(".")  # benchmarks.autotune would time a tuner, and not be one
    return "bench" not in package and not _TUNER_MODULES.isdisjoint(inner)
