"""The measures that a process can take only once: the two starts, and compile."""

import gc
import sys
from collections.abc import Callable

from orchestrator.authoring.context import Declared
from orchestrator.light_typing import TYPE_CHECKING, Any
from orchestrator.protocol.cases import Compiles, Tag
from orchestrator.worker import clock
from orchestrator.worker.checks import settings
from orchestrator.worker.compat import compilers, no_gpu
from orchestrator.worker.devices import runtime
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.body import Body, steps_of

if TYPE_CHECKING:
    from orchestrator.protocol.replies import Evidence, FirstCall
    from orchestrator.worker.checks.checker import Checker

_SHORTEST_IMPORT = 0.005  # a package that takes less gets no phase of its own
_MOST_BYTECODE_SHARE = 0.005  # of a sample, spent on sources that now have their bytecode
_SLOW_DISK_BYTES_A_SECOND = 20e6


class Stopwatch:
    """Cuts the time since `start` into phases, each with the finer ones seen during it."""

    def __init__(self, start: float) -> None:
        self.start = self.last = start
        self.phases: dict[str, float] = {}
        self.bytecode_seconds_before = 0.0

    def lap(self, phase: str) -> None:
        now = clock.monotonic()
        self.phases[phase], self.last = now - self.last, now
        for name, seconds in compilers.drain_phases().items():
            if seconds >= (_SHORTEST_IMPORT if name.startswith("import.") else 1e-5):
                self.phases[name if name.startswith(f"{phase}.") else f"{phase}.{name}"] = seconds


def start_sample(
    load: Callable[[], Body], tag: Tag, spawned: float, booted: float, thorough: bool
) -> "FirstCall":
    watch = Stopwatch(spawned)
    watch.lap("interpreter")
    watch.phases["interpreter.harness"] = watch.last - booted
    subject = load()
    watch.lap("import")
    sample = _Sample(subject, tag)
    watch.lap("setup")
    sample.call()
    watch.lap("first_call")
    counts = {"modules": sum(not name.startswith("orchestrator") for name in sys.modules)}
    return sample.report(watch, compilers.so_far(), counts, thorough)


def load_compiler() -> None:
    """Does ahead of a fork what every compile sample would repeat. It must not start CUDA."""
    if "triton" in sys.modules:
        from orchestrator.worker.checks import checker  # noqa: F401
        from orchestrator.worker.compat import primer  # noqa: F401

        compilers.hash_triton()


def compile_sample(subject: Body, tag: Tag, prime: tuple[str, ...], thorough: bool) -> "FirstCall":
    """`prime` names the compilers that an earlier try saw the call load for itself."""
    sample = _Sample(subject, tag)
    wanted = set(prime) | ({"triton"} & sys.modules.keys())
    if sample.declared.implementations[tag].compile:
        wanted.add("inductor")
    if wanted:
        from orchestrator.worker.compat import primer

        primer.prime_triton(subject.host.device())
        if "inductor" in wanted:
            primer.prime_inductor(subject.host.device())
        subject.host.reseed(1)
    runtime.synchronize()
    compilers.drain_phases()
    earlier = compilers.so_far()
    gc.collect(1)  # or what came before would decide whether a collection falls on the clock

    watch = Stopwatch(clock.monotonic())
    watch.bytecode_seconds_before = imports.bytecode_seconds
    sample.call()
    watch.lap("call")
    compiles = compilers.since(earlier)
    watch.phases = _compile_phases(watch.phases)
    used = {"triton": compiles.kernels, "inductor": compiles.graphs}
    unprimed = tuple(name for name, count in used.items() if count and name not in wanted)
    return sample.report(watch, compiles, {}, thorough and not unprimed)._replace(unprimed=unprimed)


def _compile_phases(phases: dict[str, float]) -> dict[str, float]:
    total = phases.pop("call")
    stages = {
        name.removeprefix("call."): seconds
        for name, seconds in phases.items()
        if not name.startswith("call.import.")  # those are inside the stages
    }
    if "inductor" in stages:
        outer = ("dynamo", "aot_autograd", "inductor")
        stages = {name if name in outer else f"inductor.{name}": s for name, s in stages.items()}
    known = sum(seconds for name, seconds in stages.items() if "." not in name)
    return stages | {"other": max(total - known, 0.0)}


class _Sample:
    """Until its call returns, it does nothing that a plain script would not."""

    def __init__(self, subject: Body, tag: Tag) -> None:
        self._subject, self._tag = subject, tag
        self._settings = settings.current()
        self.declared: Declared = subject.run_body()
        before_each, self._call = steps_of(self.declared, self.declared.implementations[tag])
        subject.host.reseed(1)
        self._earlier_launches = no_gpu.launches
        for function in before_each:
            function()
        runtime.synchronize()
        subject.host.barrier()

    def call(self) -> None:
        self._result: Any = self._call()
        runtime.synchronize()
        self._compile_only = no_gpu.launches > self._earlier_launches

    def report(
        self, watch: Stopwatch, compiles: Compiles, counts: dict[str, int], thorough: bool
    ) -> "FirstCall":
        """Checks the result. If `thorough`, more calls go through the gates on warm calls too."""
        seconds = watch.last - watch.start
        bytecode_seconds = imports.bytecode_seconds - watch.bytecode_seconds_before
        compiled_bytecode = bytecode_seconds > _MOST_BYTECODE_SHARE * seconds
        incidental = bytecode_seconds + _incidental_seconds()
        from orchestrator.protocol.replies import Evidence, FirstCall
        from orchestrator.worker.checks.checker import Checker

        checker = Checker(self._subject, self.declared)
        counts["compilations"] = compiles.kernels + compiles.graphs
        evidence = Evidence(compile_only=self._compile_only, counts=counts, compiles=compiles)
        if not self._subject.host.on_any_rank(self._compile_only):
            autotuned = compiles.autotune_trials > 0
            check = checker.check_result(self._result, "in the sample", autotuned)
            evidence = evidence._replace(checks=(check,))
        del self._result, self._call, self.declared
        if thorough:
            evidence = self._with_warm_calls(checker, evidence)
        evidence = evidence._replace(changed_settings=settings.changed_since(self._settings))
        return FirstCall(
            checker.outline, seconds, watch.phases, evidence, compiled_bytecode, (), incidental
        )

    def _with_warm_calls(self, checker: "Checker", evidence: "Evidence") -> "Evidence":
        from orchestrator.worker.checks import leftover_work, memory_growth, stored_answers
        from orchestrator.worker.checks.checker import SECOND_DRAW
        from orchestrator.worker.counters import calls

        instance = checker.instance(self._tag)
        checks = evidence.checks + checker.first_checks(instance)
        leftovers = leftover_work.find(instance, SECOND_DRAW)
        found = memory_growth.find(instance)
        has_budget = checker.outline.implementations[self._tag].allocations is not None
        counted = calls.take(instance, has_budget, with_allocations=True, is_long=False)
        del counted.counts["python_calls"]  # of a warm call, which says nothing about this one
        counted.counts.update(evidence.counts or {})
        evidence = evidence._replace(checks=checks, growth=found, leftovers=leftovers)
        if not instance.host.on_any_rank(any(check.faults for check in checks)):
            evidence = evidence._replace(
                redrawing=stored_answers.search(checker, self._tag, instance)
            )
        return evidence._replace(**counted._asdict())


def _incidental_seconds() -> float:
    """What a cold disk and other programs may have cost this process and its children."""
    import resource

    from orchestrator.worker.timers import cpu_waits

    users = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    read_bytes = 512 * sum(resource.getrusage(who).ru_inblock for who in users)
    return read_bytes / _SLOW_DISK_BYTES_A_SECOND + cpu_waits.so_far(has_one_core=False)
