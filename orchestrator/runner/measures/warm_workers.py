"""The base of the measures that run in a source's warm workers, which hold a case open."""

from typing import Any

from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case
from orchestrator.protocol.requests import Request
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks.result_checks import ResultChecks
from orchestrator.runner.context import RunContext
from orchestrator.runner.measures.base import Measure
from orchestrator.runner.side import Side
from orchestrator.runner.sources.source import CaseSource
from orchestrator.runner.workers.at_once import AtOnce
from orchestrator.runner.workers.factory import WorkerKey


class WarmWorkerMeasure(Measure):
    """Finds each side's worker for a case, and has both do untimed work at the same time."""

    def __init__(self, context: RunContext, checks: ResultChecks, source: CaseSource) -> None:
        super().__init__(context, checks, source)
        self._clock = context.clock
        self._at_once = AtOnce(context)

    def order(self, side: Side, case: Case) -> tuple[int, int, str]:
        """Puts these cases first in a pass, and those that share a worker together."""
        return 0, case.threads, self._key(side, case).kind

    def pooled_workers(self, case_run: CaseRun, side: Side) -> list[WorkerKey]:
        return [self._key(side, case_run.cases[side])]

    def _uses_profiler(self, case: Case) -> bool:
        return False

    def _key(self, side: Side, case: Case) -> WorkerKey:
        is_traced = self._uses_profiler(case) and self._resources.has_gpu_for(case)
        kind = "traced" if is_traced else "plain"
        return WorkerKey(side, case.group, case.threads, kind, case.spec.options.ranks)

    def _worker(self, side: Side, case: Case) -> Worker:
        return self._source.worker(self._key(side, case), case)

    def _works_at_once(self, case_run: CaseRun) -> bool:
        """Whether the sides can do what is not timed at the same time, each on its own core."""
        is_small = all(
            each.threads == each.spec.options.ranks == 1 for each in case_run.cases.values()
        )
        return is_small and self._at_once.is_possible

    def _ask_ahead(self, case_run: CaseRun, asked: list[tuple[Worker, Request[Any]]]) -> None:
        """Has the workers answer at once if they can. Each must then be asked as usual."""
        if self._works_at_once(case_run):
            self._at_once.ask_ahead(asked)
