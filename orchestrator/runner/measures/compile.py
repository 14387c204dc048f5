"""compile: the first call alone. A fork after the imports is as good as a new interpreter."""

import contextlib
from collections.abc import Hashable, Iterator

from orchestrator.process import environment
from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case
from orchestrator.protocol.replies import FirstCall
from orchestrator.protocol.requests import CanFork, Fork, LeaveFork, TakeFirstCall
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks.result_checks import ResultChecks
from orchestrator.runner.context import RunContext
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.measures.first_call import Attempt, FirstCallMeasure
from orchestrator.runner.side import Side
from orchestrator.runner.sources.source import CaseSource
from orchestrator.runner.workers.factory import WorkerKey


class Compile(FirstCallMeasure):
    compiling = "must compile"

    def __init__(self, context: RunContext, checks: ResultChecks, source: CaseSource) -> None:
        super().__init__(context, checks, source)
        self._unforkable: set[tuple[Side, str]] = set()  # files
        self._compilers: dict[Hashable, tuple[str, ...]] = {}  # that a call loads for itself

    def order(self, side: Side, case: Case) -> tuple[int, int, str]:
        return 1, 0, ""

    def pooled_workers(self, case_run: CaseRun, side: Side) -> list[WorkerKey]:
        """Returns the worker to fork from, so that it imports ahead, but only in a comparison.

        The forks of such a worker read up to 2% higher, which only a comparison cancels.
        """
        key = self._forking_key(side, case_run.cases[side])
        return [key] if key and len(case_run.sides) > 1 else []

    def _forking_key(self, side: Side, case: Case) -> WorkerKey | None:
        """Returns the key of the worker to fork from, or None if the case needs a new process."""
        can_fork = case.spec.options.ranks == 1 and (side, case.spec.file) not in self._unforkable
        return self._key(side, case, "compile") if can_fork else None

    def _request(self, measurement: Measurement, with_probes: bool) -> TakeFirstCall:
        compilers = self._compilers.get(_implementation(measurement), ())
        return TakeFirstCall(measurement.case, measurement.tag, with_probes, compilers)

    def _take(self, measurement: Measurement, caches: Hashable, with_probes: bool) -> Attempt:
        attempt = super()._take(measurement, caches, with_probes)
        if isinstance(attempt.sample, FirstCall) and attempt.sample.unprimed:
            self._compilers[_implementation(measurement)] = attempt.sample.unprimed
        return attempt

    @contextlib.contextmanager
    def _new_process(self, measurement: Measurement, caches: Hashable) -> Iterator[Worker]:
        file = measurement.case.spec.file
        if key := self._forking_key(measurement.side, measurement.case):
            parent = self._pool.with_file(key, file)
            self._quiet_for_timing([parent])
            parent.allow(self._conditions.timeout)
            if parent.ask(CanFork()):
                environment.empty_kernel_caches(self._pool.caches(key))
                parent.ask(Fork())
                yield parent
                parent.ask(LeaveFork())
                return
            self._unforkable.add((measurement.side, file))
            self._pool.retire(key)
        with super()._new_process(measurement, caches) as worker:
            yield worker

    def _keep(self, case_run: CaseRun, attempt: Attempt, sample: FirstCall, probed: bool) -> None:
        measurement = attempt.client.measurement
        has_compiled = any(each.total for each in sample.evidence.of("compiling"))
        if measurement.tag is None or has_compiled:
            super()._keep(case_run, attempt, sample, probed)
        else:
            measurement.skip_because("this baseline compiles nothing")


def _implementation(measurement: Measurement) -> Hashable:
    case = measurement.case
    return measurement.side, case.group, case.spec.name, measurement.tag


MEASURE = Compile
