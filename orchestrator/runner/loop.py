"""The loop. Each pass gives every case that wants it one more process.

Passes are outermost, so a row's processes are spread over its source's whole time. A pass has three
stages: the case's own measure, a look at a set-up whose inputs differ between the sides, and the
host time of work on a GPU.
"""

import itertools
from collections.abc import Sequence

from orchestrator.process.together import OutOfMemoryTogether
from orchestrator.protocol.catalog import MEASURES, implementation
from orchestrator.runner import memory_estimate
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks.result_checks import ResultChecks
from orchestrator.runner.checks.trials import VisitAgain
from orchestrator.runner.client import Failed
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import VisitBegun, VisitsPlanned
from orchestrator.runner.measures.base import Measure
from orchestrator.runner.measures.host_time import HostTime
from orchestrator.runner.measures.ncu_profile import NcuProfile
from orchestrator.runner.measures.set_up_check import SetUpCheck
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.schedule import Schedule
from orchestrator.runner.side import Side
from orchestrator.runner.sources.source import CaseSource, Stage, StartAgain, Visit
from orchestrator.runner.workers import ncu


def measure(
    context: RunContext,
    sources: Sequence[CaseSource],
    effort: Effort,
    schedule: Schedule | None = None,
) -> None:
    """Measures every case of these sources, and leaves what it finds in their case runs.

    With no `schedule`, each case gets as many passes as the effort gives it processes.
    """
    schedule = schedule or Schedule(effort)
    known = [each for source in sources for each in source.case_runs if each.due()]
    context.emit(VisitsPlanned(sum(map(schedule.passes_left, known))))
    for source in sources:
        try:
            _Loop(context, source, effort, schedule).run()
        finally:
            source.close()
        for side in source.sides:
            context.factory.discard_caches(side, source.group)


class _Loop:
    """Makes passes over one source until no case needs another visit."""

    def __init__(
        self, context: RunContext, source: CaseSource, effort: Effort, schedule: Schedule
    ) -> None:
        self._context, self._source = context, source
        self._effort, self._schedule = effort, schedule
        self._checks = checks = ResultChecks(context, source.has_standalone_cases)
        self._measures: dict[str, Measure] = {
            name: implementation("runner.measures", name).MEASURE(context, checks, source)
            for name in MEASURES
        }
        self._host_time = HostTime(context, checks, source)
        self._set_up_check = SetUpCheck(context, checks, source)
        self._measured: set[CaseRun] = set()  # in this pass
        self._host_timed: set[CaseRun] = set()
        self._has_visited = False

    def run(self) -> None:
        for number in itertools.count():
            self._context.factory.begin_pass(number)
            self._measured, self._host_timed, self._has_visited = set(), set(), False
            self._make_pass()
            if not self._has_visited:
                break
            self._source.end_pass()
            if not self._context.factory.any_alive():
                self._context.resources.count_other_gpu_processes()
        if ncu.asked_for():
            self._profile()

    def _profile(self) -> None:
        profile = NcuProfile(self._context, self._checks, self._source)
        stage = Stage(lambda _: profile, profile.due_sides, self._schedule, is_profiled=True)
        for visit in self._source.visits(stage):
            self._try(profile, visit, self._effort)

    def _make_pass(self) -> None:
        schedule, check = self._schedule, self._set_up_check
        measuring = Stage(self._own_measure, self._to_measure, schedule, is_traced=True)
        for visit in self._source.visits(measuring):
            self._measure(visit)

        checking_set_ups = Stage(lambda _: check, check.due_sides, schedule, records_draws=True)
        for visit in self._source.visits(checking_set_ups):
            self._try(check, visit, self._effort)

        timing_the_host = Stage(lambda _: self._host_time, self._to_time_on_host, schedule)
        for visit in self._source.visits(timing_the_host):
            self._time_on_host(visit)

    def _own_measure(self, case_run: CaseRun) -> Measure:
        return self._measures[case_run.case.measure]

    def _to_measure(self, case_run: CaseRun) -> list[Side]:
        """Returns the sides on which the case still needs its own measure in this pass."""
        if case_run in self._measured or not self._schedule.passes_left(case_run):
            return []
        return [side for side in case_run.sides_in_order() if case_run.due(side)]

    def _to_time_on_host(self, case_run: CaseRun) -> list[Side]:
        """Returns the sides on which the case still needs its host time in this pass."""
        if case_run in self._host_timed or not self._schedule.wants_host_visit(case_run):
            return []
        return [side for side in case_run.sides_in_order() if case_run.due_on_host(side)]

    def _measure(self, visit: Visit) -> None:
        case_run = visit.case_run
        self._context.emit(VisitBegun(case_run.case.id, case_run.passes + 1))
        self._try(self._own_measure(case_run), visit, self._effort)
        if case_run.due():
            return
        case_run.end_pass()
        self._measured.add(case_run)
        self._schedule.note_visit(case_run)
        # With no GPU nothing is traced, so these workers will do, and a script need not run again.
        if not (self._context.resources.gpu or visit.measure):
            due = self._to_time_on_host(case_run)
            if due and set(due) <= set(visit.sides):
                self._time_on_host(Visit(case_run, due))

    def _time_on_host(self, visit: Visit) -> None:
        case_run = visit.case_run
        self._try(self._host_time, visit, self._schedule.host_effort(case_run))
        if not case_run.due_on_host():
            case_run.end_host_pass()
            self._host_timed.add(case_run)
            self._schedule.note_visit(case_run)

    def _try(self, measure: Measure, visit: Visit, effort: Effort) -> None:
        """Makes a visit, and deals with its failure.

        The source offers the visit again for whatever a failure has left undone.
        """
        self._has_visited = True
        case_run, has_both_sides = visit.case_run, len(visit.sides) > 1
        try:
            (visit.measure or measure).visit(case_run, visit.sides, effort)
        except OutOfMemoryTogether as error:
            self._source.separate_sides(case_run, error.memory)
        except StartAgain:
            pass
        except VisitAgain:
            case_run.start_again()
        except Failed as failed:
            if has_both_sides and memory_estimate.ran_out_on_gpu(failed.failure):
                return self._source.separate_sides(case_run, "GPU")
            self._source.recover_from(failed)
            blamed = [each for side in visit.sides for each in case_run.due(side)]
            self._context.diagnostics.fail(self._checks.with_faulty_kernel(failed), blamed)
        return None
