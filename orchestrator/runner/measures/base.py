"""What the loop asks of a measure."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks.result_checks import ResultChecks
from orchestrator.runner.client import WorkerClient
from orchestrator.runner.context import RunContext
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.side import Side
from orchestrator.runner.sources.source import CaseSource
from orchestrator.runner.workers.factory import WorkerKey


class Measure(ABC):
    def __init__(self, context: RunContext, checks: ResultChecks, source: CaseSource) -> None:
        self._conditions, self._resources = context.conditions, context.resources
        self._pool, self._diagnostics = context.pool, context.diagnostics
        self._checks, self._source = checks, source

    @abstractmethod
    def order(self, side: Side, case: Case) -> tuple[int, int, str]:
        """Where its cases come in a pass."""

    def pooled_workers(self, case_run: CaseRun, side: Side) -> list[WorkerKey]:
        """Those that the next visit will use, which can import ahead of it."""
        return []

    @abstractmethod
    def visit(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        """Gives what is due on these sides one more process, or raises `Failed`."""

    def _require_check(self, case_run: CaseRun, client: WorkerClient) -> None:
        """BASE is exempt, or a change could never add the reference that it lacks."""
        if self._conditions.require_check and client.measurement.side == case_run.sides[-1]:
            client.require_check()

    def _quiet_for_timing(self, workers: Iterable[Worker]) -> None:
        """Nothing else of the run's is busy, and these are on the core that all samples share."""
        self._pool.wait_for_imports()
        for worker in workers:
            worker.move_to(worker.launch.cores)

    def _commit(self, client: WorkerClient) -> None:
        record = client.record
        if record.device_work or (record.timing and record.timing.phases):
            client.update(other_gpu_processes=self._resources.other_gpu_processes)
        client.commit()
        self._diagnostics.write_samples(client.measurement)
