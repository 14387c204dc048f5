"""The loop. Each pass gives every case that wants it one more process.

Passes are outermost, so a row's processes are spread over its group's whole time.
"""

import itertools
from collections.abc import Callable

from orchestrator.protocol.catalog import MEASURES, implementation
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.client import Failed
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import VisitBegun, VisitsPlanned
from orchestrator.runner.measures.base import Measure
from orchestrator.runner.result_checks import ResultChecks
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.workers.factory import WorkerKey
from orchestrator.runner.workers.preload import Preloader


class Loop:
    def __init__(self, context: RunContext, effort: Effort) -> None:
        self._effort, self._emit, self._diagnostics = effort, context.emit, context.diagnostics
        self._factory, self._pool, self._resources = (
            context.factory,
            context.pool,
            context.resources,
        )
        self._preloader = Preloader(
            self._factory, self._pool, self._resources.cpus, context.conditions.timeout
        )
        self._checks = ResultChecks(context)
        self._measures: dict[str, Measure] = {
            name: implementation("runner.measures", name).MEASURE(context, self._checks)
            for name in MEASURES
        }

    def measure(
        self, case_runs: list[CaseRun], wants_more: Callable[[CaseRun], bool] | None = None
    ) -> None:
        """By default each case gets as many passes as the effort gives it processes."""
        processes = {each: self._effort.processes_for(each.case) for each in case_runs}
        wants_more = wants_more or (lambda case_run: case_run.passes < processes[case_run])
        self._emit(VisitsPlanned(sum(processes[each] for each in case_runs if each.due())))
        for name, of_group in itertools.groupby(case_runs, key=lambda each: each.case.group):
            group = sorted(of_group, key=self._order)
            while pending := [each for each in group if each.due() and wants_more(each)]:
                self._make_pass(pending)
            for side in group[0].sides:
                self._factory.caches.discard((side, name))

    def _order(self, case_run: CaseRun) -> tuple[int, int, str]:
        return self._measures[case_run.case.measure].order(case_run.sides[0], case_run.case)

    def _make_pass(self, pending: list[CaseRun]) -> None:
        self._factory.begin_pass(pending[0].passes)
        files = self._first_files(pending)
        self._reuse_discovery_workers(files)
        self._preloader.load(files)
        for case_run in pending:
            self._visit(case_run)
        self._pool.retire_all()
        self._resources.count_other_gpu_processes()

    def _first_files(self, pending: list[CaseRun]) -> dict[WorkerKey, str]:
        """What each pooled worker of the next pass will import first."""
        files: dict[WorkerKey, str] = {}
        for case_run in (each for each in pending if not each.scarce_memory):
            for side in case_run.sides_in_order():
                for key in self._measures[case_run.case.measure].pooled_workers(case_run, side):
                    files.setdefault(key, case_run.cases[side].spec.file)
        return files

    def _reuse_discovery_workers(self, files: dict[WorkerKey, str]) -> None:
        """They have only imported, so one that no plain case needs can be the traced one."""
        for key in [each for each in files if each.kind == "traced"]:
            plain = key._replace(kind="plain")
            if plain in self._pool and plain not in files:
                self._pool.reassign(plain, key)

    def _visit(self, case_run: CaseRun) -> None:
        self._emit(VisitBegun(case_run.case.id, case_run.passes + 1))
        while case_run.due():
            try:
                self._measures[case_run.case.measure].visit(case_run, self._effort)
            except Failed as failed:
                self._pool.retire_all()  # whatever went wrong may have left its mark on them
                self._diagnostics.fail(
                    self._checks.with_faulty_kernel(failed), otherwise=case_run.due()
                )
        case_run.passes += 1
