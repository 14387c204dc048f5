"""Runs the real loop with made-up workers, clock and GPU, so that its method is tested exactly.

A suite is a dict of `Benchmark`s by name, or by "group/name". Nothing is started and nothing waits.
"""

import contextlib
import itertools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pytest

from orchestrator.hardware import gpu, machine
from orchestrator.planning.project import Project
from orchestrator.process.worker import SingleWorker, WorkerFailed
from orchestrator.protocol import catalog, replies, requests, scripts
from orchestrator.protocol import texts as protocol_texts
from orchestrator.protocol.cases import Compiles, Options, Point, Spec
from orchestrator.protocol.comparisons import Check, Mismatch
from orchestrator.runner.context import open_run
from orchestrator.runner.sampling import effort
from orchestrator.runner.side import Side
from orchestrator.runner.workers import factory, preload
from orchestrator.workflows import options, run
from orchestrator.workflows.live.comparison import Comparison

POLL_SECONDS = 0.1  # how often a parent that waits looks at its budget
MEMORY = 2**40
_USUAL_OPTIONS = dict.fromkeys(Options._fields) | {"threads": (1,), "ranks": 1, "needs_gpu": False}
_CLEAN_FINDINGS = {"settings": {}, "compiling": Compiles()}


class Call(NamedTuple):
    """What the time of a call may depend on."""

    process: int  # how many processes of its side had this benchmark before
    number: int  # how many calls this process has made of it
    now: float
    tag: str | None


@dataclass
class Benchmark:
    seconds: float | Callable[[Call], float] = 1e-3
    measure: str = "steady"
    code: str | None = None  # a digest of what it runs, if a worker can tell
    on_gpu: bool = False
    host_seconds: float | Callable[[Call], float] = 1e-5  # of one that is on the GPU
    baselines: tuple[str, ...] = ()
    setup_seconds: float = 0.0
    resident_bytes: int = 0
    allocations: Callable[[int], tuple[int, int]] = lambda process: (0, 0)  # least and most
    # Given a request and the process's number, it may give a reply in place of the usual one.
    intercept: Callable = lambda request, process: None
    options: dict = field(default_factory=dict)  # of @benchmark


class Exchange(NamedTuple):
    worker: "FakeWorker"
    side: str  # "base", "new", or "only" in a run
    name: str | None  # of the benchmark that was open
    request: requests.Request
    start: float
    end: float
    cores: list[int]
    is_host_time: bool = False  # of a visit that takes only that


@dataclass
class Script:
    """In place of a suite: a script that times these benchmarks in order."""

    calls: dict[str, Benchmark]  # by name, or by "name/parameter=value"
    source: str = ""
    breaks_after: int | None = None  # calls
    caught: tuple[scripts.CaughtError, ...] = ()
    gpu_bytes: int = 0  # of the card's 100
    starts_gpu: bool = False  # as it imports


class FakeClock:
    def __init__(self):
        self.now, self.sleeps = 0.0, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.now += seconds


class FakeGpu(gpu.Gpu):
    device, uuid = "cuda", "GPU-fake"
    FULL, THROTTLED = gpu.Clocks(2000, ()), gpu.Clocks(1000, ("power cap",))

    def __init__(self, is_throttled=lambda: False):
        self.is_throttled = is_throttled

    def description(self):
        return {"gpu": "Fake", "clocks": {}}

    def clocks(self):
        return self.THROTTLED if self.is_throttled() else self.FULL

    def reserved(self, say):
        return contextlib.nullcontext()


class FakeMachine:
    def __init__(self, folder, monkeypatch):
        self.clock, self.gpu, self.cores, self.import_seconds = FakeClock(), None, 2, 0.0
        self.log, self.workers, self.events, self.suites = [], [], [], {}
        self.always_readable = os.open(os.devnull, os.O_RDONLY)
        self._folder, self._monkeypatch = folder, monkeypatch
        monkeypatch.setattr(factory, "LocalWorker", lambda *given: FakeWorker(self, *given))
        monkeypatch.setattr(machine, "cpus_by_preference", lambda: list(range(self.cores)))
        monkeypatch.setattr(gpu, "choose", lambda *_: self.gpu)
        monkeypatch.setattr(preload, "nearby", list)

    def run(self, suite, how_much=effort.DEFAULT, **flags):
        """Gives the rows by benchmark, with "@tag" for a baseline."""
        side, flags = self._side("only", suite), self._with_script(suite, flags)
        with self._context(flags) as context:
            outcome = run.measure(context, side, options.selection(flags), how_much)
        self.failed = outcome.failed
        return {_short(row["id"]): row for row in outcome.rows}

    def ab(self, base, new, **flags):
        """Gives the verdicts, named as the rows of `run` are."""
        sides = self._side("base", base), self._side("new", new)
        flags = self._with_script(new, flags)
        with self._context(flags) as context:
            selection, live = options.selection(flags), options.live(flags)
            found = Comparison(context, sides, selection, live, None).run()
        self.judgement, self.case_runs = found.judgement, found.case_runs
        self.failed = [each.id for each in self.judgement.failures if each.fails]
        return {_short(each.id): each for each in self.judgement.verdicts}

    def asked(self, kind, name=None, side=None, is_host_time=False):
        """The exchanges with this kind of request, in order."""
        return [
            each
            for each in self.log
            if isinstance(each.request, kind) and name in (None, each.name)
            if side in (None, each.side) and each.is_host_time == is_host_time
        ]

    def turns(self, name=None, side=None):
        """The requests for samples that count."""
        asked = self.asked(requests.TakeSamples, name, side)
        return [each for each in asked if not each.request.is_warm_up]

    def warm_ups(self, name=None, side=None):
        asked = self.asked(requests.TakeSamples, name, side)
        return [each for each in asked if each.request.is_warm_up]

    def samplers(self, name=None, side=None):
        """The workers that took samples, in the order of their first."""
        asked = self.asked(requests.TakeSamples | requests.TakeFirstCall, name, side)
        return list(dict.fromkeys(each.worker for each in asked))

    def pairs(self, name):
        return len(self.samplers(name, "new"))

    def host_samplers(self, name=None, side=None):
        asked = self.asked(requests.TakeSamples, name, side, is_host_time=True)
        return list(dict.fromkeys(each.worker for each in asked))

    def runs_of_script(self, side=None):
        asked = self.asked(scripts.RunScript, side=side)
        return [each.worker for each in asked if not each.request.stops_after_imports]

    def _with_script(self, suite, flags):
        if not isinstance(suite, Script):
            return flags
        self._monkeypatch.chdir(self._folder / [*self.suites][-1])
        return flags | {"script": ["bench.py"]}

    def _side(self, name, suite):
        folder = self._folder / name / "benchgroups"
        folder.mkdir(parents=True, exist_ok=True)
        if isinstance(suite, Script):
            (folder.parent / "bench.py").write_text(suite.source)
            self.suites[name] = suite
            return Side(name, Project(folder.parent, folder), sys.executable)
        self.suites[name] = {}
        for key, benchmark in suite.items():
            group, _, own_name = key.rpartition("/")
            (folder / (file := f"{group or 'group'}.py")).touch()
            self.suites[name].setdefault(file, {})[own_name] = benchmark
        return Side(name, Project(folder.parent, folder), sys.executable)

    @contextlib.contextmanager
    def _context(self, flags):
        usual = {"max_memory": MEMORY, "diagnostics": self._folder / "diagnostics"}
        with open_run(options.conditions(usual | flags), self.events.append) as context:
            yield context._replace(clock=self.clock)


class FakeWorker(SingleWorker):
    """It works from `tell` on, so several can be busy at once, and `reply` waits for it."""

    def __init__(self, fake_machine, launch, watchdog):
        self.launch, self.side = launch, Path(launch.setup.project).name
        self._machine, self._clock, self._watchdog = fake_machine, fake_machine.clock, watchdog
        self._suite = fake_machine.suites[self.side]
        self.started = self._busy_until = self._clock.now
        self.stopped = None
        self._cores = launch.import_cores or launch.cores
        self._name = self._benchmark = self._answer = None
        self._has_imported, self._process, self._calls = False, 0, {}
        self._is_host_time, self._script_stops = False, None
        fake_machine.workers.append(self)

    def tell(self, request):
        assert self.is_alive, "a request went to a worker that had been stopped"
        start = self._busy_until = max(self._busy_until, self._clock.now)
        if case := getattr(request, "case", None):
            self._open(case)
        if isinstance(request, requests.Prepare) and not request.is_checked:
            self._begin_host_time()
        given = self._benchmark and self._benchmark.intercept(request, self._process)
        self._answer = given or getattr(self, f"_answer_{type(request).__name__}")(request)
        times = start, self._busy_until
        self._machine.log.append(
            Exchange(self, self.side, self._name, request, *times, self._cores, self._is_host_time)
        )

    def reply(self):
        while self._clock.now < self._busy_until:
            self._clock.now = min(self._clock.now + POLL_SECONDS, self._busy_until)
            self._watchdog()
        if isinstance(self._answer, replies.Broken):
            if not self._answer.worker_goes_on:
                self.stop()
            raise WorkerFailed(self._answer.message, self._answer.traceback, None)
        return self._answer

    def fileno(self):
        return self._machine.always_readable

    def enforce_limits(self):
        self._watchdog()

    def move_to(self, cores):
        self._cores = cores

    def resident_bytes(self):
        return self._benchmark.resident_bytes if self._benchmark else 0

    def stop(self):
        if self.is_alive:
            self.is_alive, self.stopped = False, self._clock.now

    def _begin_host_time(self):
        """Only now does it show what the case was opened for."""
        log = self._machine.log
        opened = max(
            n for n, each in enumerate(log) if each.worker is self and hasattr(each.request, "case")
        )
        log[opened] = log[opened]._replace(is_host_time=True)
        self._is_host_time = True
        self._process = len(self._machine.host_samplers(self._name, self.side))

    def _open(self, case):
        self._is_host_time = False
        if isinstance(self._suite, Script):
            self._name = "/".join(case.id.split("/")[1:-1])
            self._benchmark = self._suite.calls[self._name]
        else:
            self._name, self._benchmark = (
                case.spec.name,
                self._suite[case.spec.file][case.spec.name],
            )
        self._process = len(self._machine.samplers(self._name, self.side))
        self._calls = {}

    def _call(self, tag):
        seconds = self._benchmark.host_seconds if self._is_host_time else self._benchmark.seconds
        number = next(self._calls.setdefault(tag, itertools.count()))
        if callable(seconds):
            seconds = seconds(Call(self._process, number, self._busy_until, tag))
        self._busy_until += seconds
        return seconds

    def _declarations(self):
        promises = replies.Promises(None, None, None)
        return replies.Declarations(
            dict.fromkeys((None, *self._benchmark.baselines), promises), {}, is_checkable=True
        )

    def _evidence(self, is_counted=False):
        evidence = evidence_of(uses_torch=self._benchmark.on_gpu)
        if not is_counted:
            return evidence
        least, most = self._benchmark.allocations(self._process)
        varying = {"allocations": least} if least < most else {}
        return evidence._replace(
            counts=replies.Counts({"allocations": most}, varying),
            details={"digest": self._benchmark.code} if self._benchmark.code else None,
        )

    def _answer_LoadFile(self, _):
        self._busy_until += self._machine.import_seconds * (not self._has_imported)
        self._has_imported = True
        return False

    def _answer_RunScript(self, request):
        self._answer_LoadFile(request)
        if request.stops_after_imports:
            return scripts.ScriptStop(scripts.ScriptImported(self._suite.starts_gpu, False))
        self._script_stops = self._run_script(request)
        return next(self._script_stops)

    def _answer_ResumeScript(self, _):
        self._benchmark, self._is_host_time = None, False
        return next(self._script_stops)

    def _run_script(self, request):
        script = self._suite
        running = (each for each in self._machine.workers if each.is_alive and each._script_stops)
        if sum(each._suite.gpu_bytes for each in running) > 100:
            yield replies.Broken("torch.OutOfMemoryError: CUDA out of memory.", "")
        for name in [*script.calls][: script.breaks_after]:
            row_id, (benchmark, *parts) = f"bench/{name}/steady", name.split("/")
            if row_id not in request.settled:
                texts = dict(part.split("=") for part in parts)
                point = Point(texts, texts)
                call = scripts.ScriptCall(row_id, None, benchmark, point, family=row_id)
                sources = (f"{self.launch.setup.project}/bench.py",)
                yield scripts.ScriptStop(
                    protocol_texts.replaced(
                        call._replace(sources=sources), self.launch.rewrite_paths
                    )
                )
        if script.breaks_after is not None:
            yield replies.Broken("ValueError: planted", "")
        caught = script.caught if request.records == "caught errors" else ()
        yield scripts.ScriptStop(scripts.ScriptEnded(caught=caught))

    def _answer_DescribeFile(self, request):
        def described(name, benchmark):
            given = _USUAL_OPTIONS | {"measures": (benchmark.measure,)} | benchmark.options
            return Spec(request.file, name, 1, Options(**given), (Point({}, {}),), None)

        return list(itertools.starmap(described, self._suite[request.file].items()))

    def _answer_OpenCase(self, _):
        self._busy_until += self._benchmark.setup_seconds
        return self._declarations()

    def _answer_Prepare(self, _):
        return self._evidence()

    def _answer_Inspect(self, _):
        kernel = {"name": "kernel", "calls": 1, "digest": self._benchmark.code or self.side}
        seconds = self._benchmark.seconds
        kernel["seconds"] = None if callable(seconds) else seconds
        return replies.Inspection(replies.DeviceWork(("kernel",), (kernel,)), self._evidence(True))

    def _answer_ChooseTimer(self, request):
        is_on_device = catalog.TIMERS[request.timer].on_device
        return replies.Method(request.timer, "cold" if is_on_device else "warm", not is_on_device)

    def _answer_TakeSamples(self, request):
        def block():
            return sum(self._call(request.tag) for _ in range(request.calls)) / request.calls

        return replies.Samples([block() for _ in range(request.samples)], [0.0] * request.samples)

    def _answer_Finish(self, request):
        evidence = self._evidence(request.is_first_process or request.is_recount)
        digest = request.checked_digest or f"{self.side} {self._name} {request.tag}"
        return evidence._replace(result_digest=digest)

    def _answer_TakeFirstCall(self, request):
        seconds, evidence = self._call(request.tag), self._evidence(request.with_probes)
        phases = {"first_call": seconds}
        return replies.FirstCall(self._declarations(), seconds, phases, evidence, False, ())

    def _answer_ListSoftware(self, _):
        return replies.Software({}, {}, (), (), (), (), {}, None)

    def _answer_CloseCase(self, _):
        self._benchmark = None

    def _answer_ForgetSuite(self, _):
        pass


@pytest.fixture(name="fake")
def fake_fixture(tmp_path, monkeypatch):
    made = FakeMachine(tmp_path, monkeypatch)
    yield made
    os.close(made.always_readable)


def evidence_of(uses_torch=False, without=None, **findings):
    """Every gate passes it, but for those that `findings` and `without` name."""
    values = dict.fromkeys(catalog.GATES) | _CLEAN_FINDINGS  # None says that it does not apply
    values |= {"results": (Check("first call", compared=True),)} | findings
    values = {gate: value for gate, value in values.items() if gate != without}
    found = tuple(itertools.starmap(replies.Finding, values.items()))
    return replies.Evidence(found, uses_torch=uses_torch)


def wrong_result():
    mismatch = Mismatch("result", "value", "2", "1")
    return evidence_of(results=(Check("first call", True, (mismatch,)),))


def at(kind, reply, process=0):
    """For `Benchmark.intercept`: this reply to that kind of request, in one process."""
    return lambda request, number: (
        reply if isinstance(request, kind) and number == process else None
    )


def _short(row_id):
    _, *name, rest = row_id.split("/")
    return "/".join(name) + "".join(rest.partition("@")[1:])
