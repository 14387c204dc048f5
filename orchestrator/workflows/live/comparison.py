"""Measures two sides in turns until each row's verdict is clear or the budget is spent."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.analysis.stats.sequential import LOOKS
from orchestrator.analysis.verdicts.verdict import Judgement
from orchestrator.errors import Interrupted
from orchestrator.planning import scripts
from orchestrator.planning.selection import Selection
from orchestrator.process.worker import CutShort
from orchestrator.protocol.row import Row
from orchestrator.runner import loop
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.context import RunContext
from orchestrator.runner.rows.assembly import RowMaker
from orchestrator.runner.sampling import effort
from orchestrator.runner.side import Side
from orchestrator.runner.sources.groups.source import by_group
from orchestrator.runner.sources.selected import Selected
from orchestrator.runner.sources.source import CaseSource
from orchestrator.workflows.judged import Stopped
from orchestrator.workflows.live import explaining, import_guard, overlays
from orchestrator.workflows.live.allowance import Allowance
from orchestrator.workflows.live.findings import Findings
from orchestrator.workflows.live.lending import lend_scripts
from orchestrator.workflows.live.pair_judge import PairJudge
from orchestrator.workflows.live.pairs import Pair, measured_pairs
from orchestrator.workflows.live.sides import Workspace
from orchestrator.workflows.live.verdict_schedule import VerdictSchedule
from orchestrator.workflows.options import LiveOptions

# No worker even starts in less, so such a budget asks for as few pairs as can give a verdict.
_LEAST_BUDGET = 1.0  # seconds
_FEWEST_PAIRS = 2


class Compared(NamedTuple):
    judgement: Judgement
    new_rows: list[Row]
    case_runs: list[CaseRun]
    selected: Selected


class _BudgetSpent(CutShort):
    pass


class Comparison:
    """One live comparison of two sides, from finding their cases to their verdicts."""

    def __init__(
        self,
        context: RunContext,
        sides: tuple[Side, Side],
        selection: Selection,
        options: LiveOptions,
        workspace: Workspace | None,
        repeats: int = 1,
    ) -> None:
        """Prepares a comparison. `workspace` is what the sides are checkouts of, if they are.

        `repeats` is how many comparisons like this one share the error rate.
        """
        if options.is_one_of_joined_shards and selection.shard:
            repeats *= selection.shard[1]
        self._sides, self._options, self._repeats = sides, options, repeats
        self._say, self._clock = context.say, context.clock
        self._factory, self._pool = context.factory, context.pool
        self._factory.relate_choices_of(sides)
        own = workspace.project if workspace else sides[1].project
        if options.same_suite:  # first, since a script's source looks for its file on each side
            lend_scripts(sides[1], sides[0], scripts.plan(own, selection, Path.cwd()).scripts)
        self._selected = Selected(context, list(sides), own, selection, exactly=True)
        # A bisection's comparisons share one list.
        self._failures = context.diagnostics.failures
        self._earlier_failures = len(self._failures)
        self._explain_to = context.conditions.explain
        self._context = context
        self._makers = {s: RowMaker(context.resources, context.conditions, s) for s in sides}
        self._guard = workspace and import_guard.ImportGuard(workspace.top, *sides, context.say)
        self._judge = PairJudge(self._makers, options.policy.threshold, options.is_provisional)
        most_pairs = _most_pairs(options)
        if options.budget and options.budget < _LEAST_BUDGET:
            most_pairs = min(most_pairs, _FEWEST_PAIRS)
            self._options = options._replace(budget=None)
        self._schedule = VerdictSchedule(
            self._judge, options.policy, self._check_pair, context.emit, most_pairs
        )
        self._case_runs: list[CaseRun] = []

    def run(self) -> Compared:
        """Measures and judges. On a signal it raises `Stopped`, with the verdicts so far."""
        try:
            with contextlib.closing(self._selected.spare_copies), self._within_budget() as end:
                self._measure(end)
                self._selected.refuse_mistyped()
        except Interrupted as stop:
            raise Stopped(stop.signal_number, self._judgement(is_partial=True)) from None
        case_runs = self._case_runs = self._selected.case_runs
        self._refuse_wrong_code()
        judgement = self._judgement()
        measurements = [each for case_run in case_runs for each in case_run.measurements()]
        if self._explain_to:
            base, new = map(self._factory.artifacts, self._sides)
            explaining.write(
                self._explain_to, [*judgement.verdicts], case_runs, (base, new), self._say
            )
        rows = self._makers[self._sides[1]].rows(measurements)
        return Compared(judgement, rows, case_runs, self._selected)

    def _judgement(self, is_partial: bool = False) -> Judgement:
        scripts = {each.text: each.group for each in self._selected.scripts}
        return Findings(self._sides, self._judge, scripts, self._say).judgement(
            self._selected.case_runs,
            self._schedule.settled if is_partial else self._schedule.finding,
            self._failures[self._earlier_failures :],
            self._options.policy,
            is_partial,
            self._working_groups(),
        )

    def _working_groups(self) -> set[str]:
        """Names the groups that count as working, because some of their rows were left out here."""
        names = self._selected.skipped
        if self._options.is_one_of_joined_shards:  # whoever joins them sees the whole group
            names = [*names, *(each.case.id for each in self._selected.case_runs)]
        return {each.partition("/")[0] for each in names}

    @contextlib.contextmanager
    def _within_budget(self) -> Iterator[float]:
        """Yields the time at which the budget ends. What is under way then is dropped."""
        end = self._clock.monotonic() + (self._options.budget or math.inf)

        def watchdog() -> None:
            if self._clock.monotonic() > end:
                raise _BudgetSpent

        try:
            with self._factory.watching(watchdog):
                yield end
        except _BudgetSpent:
            self._pool.retire_all()
            self._factory.stop_all()
            self._say(f"the budget of {self._options.budget:g} s is spent")

    def _measure(self, end: float) -> None:
        """Measures the suite and then each script.

        Each of those gets an equal share of the false-alarm rate and of any budget, since a
        script's rows show only as it runs. The suite's groups share by their sizes.
        """
        runnable = [each for each in self._selected.find_in_suite() if each.due(self._sides[1])]
        parts: list[list[CaseSource]] = [[each] for each in self._selected.script_sources]
        if runnable:
            parts.insert(0, by_group(self._context, runnable))
        for done, sources in enumerate(parts):
            start = self._clock.monotonic()
            budget = (end - start) / (len(parts) - done) if self._options.budget else None
            allowance = Allowance(sources, len(parts) * self._repeats, budget, self._clock)
            self._schedule.begin_part(allowance)
            for source in sources:
                allowance.begin(source)
                loop.measure(self._context, [source], effort.PAIRED, self._schedule)

    def _check_pair(self, pair: Pair) -> None:
        if self._guard:
            self._guard.check(*pair)

    def _refuse_wrong_code(self) -> None:
        pairs = [pair for each in self._case_runs for pair in measured_pairs(each).values()]
        import_guard.refuse_like_environments(pairs)
        overlays.refuse_unused(pairs)
        if self._guard and not pairs and not self._options.policy.accept:
            new = (m for each in self._case_runs for m in each.measurements(self._sides[1]))
            self._guard.explain_failure([each for each in new if each.latest.software])


def _most_pairs(options: LiveOptions) -> int:
    if options.is_provisional:
        return 1
    return min(LOOKS) if options.quick else max(LOOKS)
