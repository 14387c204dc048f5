"""Has Nsight Compute profile one warm call of each row that has been measured.

Each side gets a worker of its own, which ends before the next begins. A profiled process can keep
the card's counters for as long as it lives, and it cannot be traced, so it could time nothing.
"""

from orchestrator.process.worker import WorkerFailed
from orchestrator.protocol.requests import ProfileCall
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks.result_checks import ResultChecks
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Activity
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.measures.warm_workers import WarmWorkerMeasure
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.side import Side
from orchestrator.runner.sources.source import CaseSource
from orchestrator.runner.workers import ncu
from orchestrator.runner.workers.factory import WorkerKey


class NcuProfile(WarmWorkerMeasure):
    """A stage that follows the last pass. It changes no row and no verdict."""

    def __init__(self, context: RunContext, checks: ResultChecks, source: CaseSource) -> None:
        super().__init__(context, checks, source)
        self._context = context
        self._profiled: set[tuple[CaseRun, Side]] = set()

    def pooled_workers(self, case_run: CaseRun, side: Side) -> list[WorkerKey]:
        return []

    def due_sides(self, case_run: CaseRun) -> list[Side]:
        """Returns the next side to be profiled, and never two."""
        if not ncu.can_profile(case_run.case):
            return []
        left = (side for side in case_run.sides if (case_run, side) not in self._profiled)
        return [side for side in left if _timed(case_run, side)][:1]

    def visit(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        (side,) = sides
        case = case_run.cases[side]
        self._profiled.add((case_run, side))
        self._context.emit(Activity(f"profiling {case.id}"))
        try:
            worker = self._source.worker(self._key(side, case)._replace(kind="profiled"), case)
            for measurement in _timed(case_run, side):
                worker.allow(self._conditions.timeout_for(case))
                worker.ask(ProfileCall(case, measurement.tag))
        except WorkerFailed as error:  # the call has passed without the profiler
            self._context.say(f"warning: {case.id} could not be profiled: {error}")
        finally:
            self._source.stop_workers()


def _timed(case_run: CaseRun, side: Side) -> list[Measurement]:
    return [each for each in case_run.measurements(side) if each.is_live and each.timings]
