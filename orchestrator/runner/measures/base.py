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
    """Takes one kind of reading. The loop makes one of each kind for each source."""

    def __init__(self, context: RunContext, checks: ResultChecks, source: CaseSource) -> None:
        self._conditions, self._resources = context.conditions, context.resources
        self._pool, self._diagnostics = context.pool, context.diagnostics
        self._checks, self._source = checks, source

    @abstractmethod
    def order(self, side: Side, case: Case) -> tuple[int, int, str]:
        """Returns the key by which this case is sorted among those of a pass."""

    def pooled_workers(self, case_run: CaseRun, side: Side) -> list[WorkerKey]:
        """Returns the pooled workers of the next visit, so that they can import ahead."""
        return []

    @abstractmethod
    def visit(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        """Measures what is due on these sides in one more process, or raises `Failed`."""

    def _require_check(self, case_run: CaseRun, client: WorkerClient) -> None:
        """Applies --require-check to the newest side.

        BASE is exempt, or a change could never add the reference that it lacks.
        """
        if self._conditions.require_check and client.measurement.side == case_run.sides[-1]:
            client.require_check()

    def _quiet_for_timing(self, workers: Iterable[Worker]) -> None:
        """Waits until no worker is importing, and moves these to the core that samples share."""
        self._pool.wait_for_imports()
        for worker in workers:
            worker.move_to(worker.launch.cores)

    def _commit(self, client: WorkerClient) -> None:
        """Adds the process's record to its measurement, and logs its samples."""
        record = client.record
        if record.device_work or (record.timing and record.timing.phases):
            client.update(other_gpu_processes=self._resources.other_gpu_processes)
        client.commit()
        self._diagnostics.write_samples(client.measurement)
