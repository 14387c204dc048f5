"""Takes one sample in a new process, for each implementation and side."""

import contextlib
import time
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.gates import unknown_caches
from orchestrator.gates.base import CompileRule
from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case, Skipped
from orchestrator.protocol.catalog import AFTER_SAMPLING, BEFORE_SAMPLING, LAST, probed_gates
from orchestrator.protocol.replies import FirstCall, Method
from orchestrator.protocol.requests import ListSoftware, TakeFirstCall
from orchestrator.runner import reach
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks.result_checks import ResultChecks
from orchestrator.runner.client import Failed, WorkerClient, on_behalf_of
from orchestrator.runner.context import RunContext
from orchestrator.runner.measurement import Measurement, Timing
from orchestrator.runner.measures.base import Measure
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.side import Side
from orchestrator.runner.sources.source import CaseSource
from orchestrator.runner.workers.factory import WARM_KINDS, WorkerKey

ONE_SAMPLE = "one sample"  # the key of caches that nothing will use again
# A sample is taken again if it compiled bytecode or had to load a compiler. Each happens once, so
# the third attempt is clean or never will be.
_ATTEMPTS = 3
_REAL_HOME = "it fails with a private home folder, so a cache in the real one may have served it"
_PROBED = probed_gates([BEFORE_SAMPLING, AFTER_SAMPLING, LAST], is_first_process=True)


class Attempt(NamedTuple):
    """One try at a sample, which the gates have not yet seen."""

    client: WorkerClient
    sample: FirstCall | Skipped
    rank_skews: tuple[float, ...]


class FirstCallMeasure(Measure):
    """The base of the measures that take one sample in each new process."""

    compiling: CompileRule = "cold caches"
    is_cold = True

    def __init__(self, context: RunContext, checks: ResultChecks, source: CaseSource) -> None:
        super().__init__(context, checks, source)
        self._factory, self._caches = context.factory, context.factory.caches
        self._scratch, self._started = context.scratch.resolve(), context.started
        self._needs_real_home: set[tuple[Side, str]] = set()
        self._first_attempts: dict[Measurement, FirstCall] = {}  # even if they were taken again

    def order(self, side: Side, case: Case) -> tuple[int, int, str]:
        """Puts these cases last, since another measure's worker may hold the GPU until its turn."""
        return 2, 0, ""

    def visit(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        # A warm worker's hold on the GPU would shorten its start for the next process.
        self._pool.retire_all((*WARM_KINDS, "thorough", "sanitized"))
        self._quiet_for_timing([])
        recounted = {each.tag for each in case_run.due() if case_run.needs_recount(each.tag)}
        for side in sides:
            while due := case_run.due(side):  # the first sample brings the baselines to light
                with_probes = not due[0].processes or due[0].tag in recounted
                self._sample_in_either_home(case_run, due[0], with_probes)

    def _caches_for(self, measurement: Measurement) -> Hashable:
        """Returns the key of the compiler caches that the next sample uses."""
        return ONE_SAMPLE

    def _request(self, measurement: Measurement, with_probes: bool) -> TakeFirstCall:
        return TakeFirstCall(measurement.case, measurement.tag, with_probes)

    def _sample_in_either_home(
        self, case_run: CaseRun, measurement: Measurement, with_probes: bool
    ) -> None:
        """Takes a sample with a private home folder, or with the real one if that raises.

        A private home hides the caches of unknown compilers, but perhaps also something that is
        needed.
        """
        key = measurement.side, measurement.case.id
        try:
            self._sample(case_run, measurement, with_probes)
        except Failed as failed:
            has_raised = failed.failure.traceback and not failed.timed_out
            if key in self._needs_real_home or measurement.processes or not has_raised:
                raise
            self._needs_real_home.add(key)
            self._pool.retire_all()
            self._sample(case_run, measurement, with_probes)

    def _sample(self, case_run: CaseRun, measurement: Measurement, with_probes: bool) -> None:
        caches = self._caches_for(measurement)
        for attempts_left in reversed(range(_ATTEMPTS)):
            if self.is_cold:
                self._caches.discard(caches)
            attempt = self._take(measurement, caches, with_probes)
            if isinstance(sample := attempt.sample, Skipped):
                return measurement.skip_because(sample.reason)
            case_run.declare(measurement.side, sample.declarations)
            if measurement not in case_run.due():  # a filter asks only for baselines
                return None
            if self.is_cold and not sample.unprimed:
                self._first_attempts.setdefault(measurement, sample)
            if not (attempts_left and (sample.unprimed or sample.compiled_bytecode)):
                self._caches.mark_filled(caches)
                return self._keep(case_run, attempt, sample, with_probes)
        return None

    def _take(self, measurement: Measurement, caches: Hashable, with_probes: bool) -> Attempt:
        spawned = time.time()
        with on_behalf_of([measurement]), self._new_process(measurement, caches) as worker:
            worker.allow(self._conditions.timeout_for(measurement.case))
            client = WorkerClient(measurement, worker, self.compiling)
            sample: FirstCall | Skipped = worker.ask(self._request(measurement, with_probes))
            attempt = Attempt(client, sample, worker.skews)
            client.update(software=(software := worker.ask(ListSoftware())))
            reach.note(worker, [measurement])
        if self.is_cold and not isinstance(sample, Skipped):
            built = _built_between(software.libraries, self._started, spawned, self._scratch)
            client.refuse(unknown_caches.prebuilt_libraries(built))
        return attempt

    def _key(self, side: Side, case: Case, kind: str) -> WorkerKey:
        has_private_home = (side, case.id) not in self._needs_real_home
        ranks = case.spec.options.ranks
        return WorkerKey(side, case.group, case.threads, kind, ranks, has_private_home)

    @contextlib.contextmanager
    def _new_process(self, measurement: Measurement, caches: Hashable) -> Iterator[Worker]:
        key = self._key(measurement.side, measurement.case, "fresh")
        worker = self._factory.start(key, self._caches[caches])
        try:
            yield worker
        finally:
            worker.stop()

    def _keep(self, case_run: CaseRun, attempt: Attempt, sample: FirstCall, probed: bool) -> None:
        """Puts a sample before the gates, and adds it to its measurement."""
        client, measurement = attempt.client, attempt.client.measurement
        required = [*_PROBED, "allocations"] if probed else []
        client.admit(sample.evidence, "results", "settings", "compiling", *required)
        self._checks.complete(client)
        if (first := self._first_attempts.get(measurement)) and first is not sample:
            later = [p for p in (*measurement.phases, sample.phases) if p is not first.phases]
            client.refuse(
                unknown_caches.unlike_samples(first.phases, first.incidental_seconds, later)
            )
        self._require_check(case_run, client)

        if sample.compiled_bytecode:
            client.note("includes compiling Python sources whose bytecode cannot be kept")
        if (measurement.side, measurement.case.id) in self._needs_real_home:
            client.caveat(_REAL_HOME)
        timer = "compile-only" if client.record.compile_only else "wall"
        method = Method(timer, "cold" if self.is_cold else "warm", False)
        client.update(
            timing=Timing(
                method, [sample.seconds], phases=sample.phases, rank_skews=attempt.rank_skews
            )
        )
        self._commit(client)


def _built_between(files: Iterable[str], start: float, end: float, scratch: Path) -> list[str]:
    """Returns the files outside `scratch` that were last written between these times."""
    outside = (path for path in map(Path, files) if not path.is_relative_to(scratch))
    return [str(path) for path in outside if path.is_file() and start < path.stat().st_mtime < end]
