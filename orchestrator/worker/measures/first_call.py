"""Times and checks a first call, for the measures that a process can take only once."""

from orchestrator.authoring.context import Declared
from orchestrator.light_typing import TYPE_CHECKING, Any
from orchestrator.protocol.cases import Compiles, Tag
from orchestrator.protocol.catalog import AFTER_SAMPLING, BEFORE_SAMPLING, COUNTERS, LAST
from orchestrator.worker import clock, compilers, devices, no_gpu, settings
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.body import Body, steps_of

if TYPE_CHECKING:
    from orchestrator.protocol.comparisons import Check
    from orchestrator.protocol.details import Details
    from orchestrator.protocol.replies import Evidence, FirstCall
    from orchestrator.worker.checks.checker import Checker

_SHORTEST_IMPORT = 0.005  # seconds; a package that takes less gets no phase of its own
_SHORTEST_PHASE = 1e-5  # seconds; anything less is only the cost of the hook that timed it
# Compiling Python sources is a cost that later samples do not pay, since they find the bytecode.
# The parent is told if it took more than this share of a sample.
_MOST_BYTECODE_SHARE = 0.005
_SLOW_DISK_BYTES_A_SECOND = 20e6  # low on purpose, since it bounds what reading could have cost


class Stopwatch:
    """Cuts the time since `start` into phases, each with the finer ones seen during it."""

    def __init__(self, start: float, bytecode_seconds_before: float = 0.0) -> None:
        self.start = self.last = start
        self.phases: dict[str, float] = {}
        self.bytecode_seconds_before = bytecode_seconds_before

    def add_ending_at_last_lap(self, phase: str, start: float) -> None:
        """Adds a finer phase, which began at `start`, to the one that has just ended."""
        self.phases[phase] = self.last - start

    def lap(self, phase: str) -> None:
        """Ends a phase now."""
        now = clock.monotonic()
        self.phases[phase], self.last = now - self.last, now
        for name, seconds in compilers.drain_phases().items():
            if seconds >= (_SHORTEST_IMPORT if name.startswith("import.") else _SHORTEST_PHASE):
                self.phases[name if name.startswith(f"{phase}.") else f"{phase}.{name}"] = seconds


class Sample:
    """Runs a body, makes its first call and reports on that.

    Until the call returns, it does nothing that a plain script would not.
    """

    def __init__(self, body: Body, tag: Tag) -> None:
        self._body, self._tag = body, tag
        self._settings = settings.current()
        self.declared: Declared = body.run()
        before_each, self._call = steps_of(self.declared, self.declared.implementations[tag])
        body.runtime.reseed(1)
        self._earlier_launches = no_gpu.launches
        for function in before_each:
            function()
        devices.synchronize()
        body.runtime.barrier()

    def call(self) -> None:
        self._result: Any = self._call()
        devices.synchronize()
        self._compile_only = no_gpu.launches > self._earlier_launches

    def report(
        self, watch: Stopwatch, compiles: Compiles, counts: dict[str, int], with_probes: bool
    ) -> "FirstCall":
        """Checks the result, and returns the sample.

        With `with_probes`, warm calls are checked too.
        """
        seconds = watch.last - watch.start
        bytecode_seconds = imports.bytecode_seconds - watch.bytecode_seconds_before
        compiled_bytecode = bytecode_seconds > _MOST_BYTECODE_SHARE * seconds
        slow_imports = dict(imports.slow)
        incidental = bytecode_seconds + _incidental_seconds()
        from orchestrator.protocol.replies import Counts, Evidence, Finding, FirstCall
        from orchestrator.worker import user_code
        from orchestrator.worker.checks.checker import Checker

        details: Details = {"recompilations": compilers.recompilations()}
        if "import" in watch.phases:
            details["imports"] = {
                name: {"seconds": own, "place": file and f"{user_code.short(file)}:{line}"}
                for name, (own, file, line) in slow_imports.items()
            }
        checker, checks = Checker(self._body, self.declared), []
        counts["compilations"] = compiles.total
        if not self._body.runtime.on_any_rank(self._compile_only):
            checks.append(
                checker.check_sample(self.declared, self._result, compiles.autotune_trials > 0)
            )
        del self._result, self._call, self.declared
        evidence = self._warm_calls(checker, checks) if with_probes else Evidence()
        if warm := evidence.counts:
            del warm.most["python_calls"]  # of a warm call, which says nothing about this one
            evidence = evidence._replace(counts=Counts(warm.most | counts, warm.least))
        evidence = evidence._replace(
            compile_only=self._compile_only, details=(evidence.details or {}) | details
        ).plus(
            Finding("results", tuple(checks)),
            Finding("compiling", compiles),
            Finding("settings", settings.changed_since(self._settings)),
        )
        return FirstCall(
            checker.declarations, seconds, watch.phases, evidence, compiled_bytecode, (), incidental
        )._replace(checking_seconds=clock.monotonic() - watch.last)

    def _warm_calls(self, checker: "Checker", checks: "list[Check]") -> "Evidence":
        """Checks, probes and counts warm calls. Their checks are appended to `checks`."""
        from orchestrator.worker import counters
        from orchestrator.worker.checks import probes

        instance = checker.instance(self._tag)
        checks += checker.first_checks(instance)
        early = probes.run([BEFORE_SAMPLING], checker, instance, checks)
        counted = counters.take(instance, COUNTERS, is_long=False)
        return counted.plus(*early, *probes.run([AFTER_SAMPLING, LAST], checker, instance, checks))


def _incidental_seconds() -> float:
    """Estimates what a cold disk and other programs have cost this process and its children."""
    import resource

    from orchestrator.worker.timers import cpu_waits

    users = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    read_bytes = 512 * sum(resource.getrusage(who).ru_inblock for who in users)
    return read_bytes / _SLOW_DISK_BYTES_A_SECOND + cpu_waits.so_far(has_one_core=False)
