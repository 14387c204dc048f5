"""Measures two sides in turns until each row's verdict is clear or the budget is spent."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.analysis.stats.sequential import LOOKS
from orchestrator.analysis.verdicts.lost_checks import lost_check
from orchestrator.analysis.verdicts.verdict import (
    UNMEASURED,
    Outcome,
    Verdict,
    names_row,
    with_regression,
    with_unpaired_explained,
)
from orchestrator.planning.selection import Selection
from orchestrator.process.worker import CutShort
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.row import Row
from orchestrator.runner import loop
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.context import RunContext
from orchestrator.runner.group_source import by_group
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.rows import RowMaker
from orchestrator.runner.sampling import effort
from orchestrator.runner.selected import Selected
from orchestrator.runner.side import Side
from orchestrator.runner.sources import CaseSource
from orchestrator.workflows.live import explaining, import_guard, overlays
from orchestrator.workflows.live.allowance import Allowance
from orchestrator.workflows.live.pair_judge import Pair, PairJudge, live_pairs
from orchestrator.workflows.live.sides import Workspace, lend_scripts
from orchestrator.workflows.live.verdict_schedule import VerdictSchedule
from orchestrator.workflows.options import LiveOptions

# No worker even starts in less, so such a budget asks for as few pairs as can give a verdict.
_LEAST_BUDGET, _FEWEST_PAIRS = 1.0, 2


class Findings(NamedTuple):
    verdicts: list[Verdict]
    new_rows: list[Row]
    failed: list[str]  # ids, and files that did not import
    case_runs: list[CaseRun]


class _BudgetSpent(CutShort):
    pass


class Comparison:
    def __init__(
        self,
        context: RunContext,
        sides: tuple[Side, Side],
        selection: Selection,
        options: LiveOptions,
        workspace: Workspace | None,
        repeats: int = 1,
    ) -> None:
        """`workspace` is what the sides are checkouts of, if they are.

        `repeats` is how many comparisons like this one share the error rate.
        """
        self._sides, self._options, self._repeats = sides, options, repeats
        self._say, self._clock = context.say, context.clock
        self._factory, self._pool = context.factory, context.pool
        self._factory.held_side = sides[0] if context.conditions.autotune == "base" else None
        own = workspace.project if workspace else sides[1].project
        self._selected = Selected(context, list(sides), own, selection, exactly=True)
        self._explain_to = context.conditions.explain
        if options.same_suite:
            lend_scripts(sides[1], sides[0], self._selected.scripts)
        self._context = context
        self._makers = {s: RowMaker(context.resources, context.conditions, s) for s in sides}
        self._guard = workspace and import_guard.ImportGuard(workspace.top, *sides, context.say)
        self._judge = PairJudge(self._makers, options.policy, options.is_provisional)
        most_pairs = 1 if options.is_provisional else (min if options.quick else max)(LOOKS)
        if options.budget and options.budget < _LEAST_BUDGET:
            most_pairs, self._options = (
                min(most_pairs, _FEWEST_PAIRS),
                options._replace(budget=None),
            )
        self._schedule = VerdictSchedule(self._judge, self._check_pair, context.emit, most_pairs)
        self._case_runs: list[CaseRun] = []

    def run(self) -> Findings:
        with self._within_budget() as end:
            self._measure(end)
            self._selected.refuse_mistyped()
        self._case_runs, broken = self._selected.case_runs, self._selected.broken
        self._refuse_wrong_code()
        verdicts = [
            verdict
            for case_run in self._case_runs
            for tag in dict.fromkeys(each.tag for each in case_run.measurements())
            if (verdict := self._verdict(case_run, tag, case_run.case.spec.file in broken))
        ]
        measurements = [each for case_run in self._case_runs for each in case_run.measurements()]
        failed = [each.id for each in measurements if each.failure and not self._excuses(each)]
        new_rows = self._makers[self._sides[1]].rows(measurements)
        failed = list(dict.fromkeys(broken + failed))
        if self._explain_to:
            folders = (
                self._factory.artifacts(self._sides[0]),
                self._factory.artifacts(self._sides[1]),
            )
            explaining.write(self._explain_to, verdicts, self._case_runs, folders, self._say)
        return Findings(with_unpaired_explained(verdicts), new_rows, failed, self._case_runs)

    @contextlib.contextmanager
    def _within_budget(self) -> Iterator[float]:
        """Gives the time at which it ends. What is under way then is dropped."""
        end, earlier = (
            self._clock.monotonic() + (self._options.budget or math.inf),
            self._factory.watchdog,
        )

        def watchdog() -> None:
            earlier()
            if self._clock.monotonic() > end:
                raise _BudgetSpent

        self._factory.watchdog = watchdog
        try:
            yield end
        except _BudgetSpent:
            self._pool.retire_all()
            self._factory.stop_all()
            self._say(f"the budget of {self._options.budget:g} s is spent")
        finally:
            self._factory.watchdog = earlier

    def _measure(self, end: float) -> None:
        """The suite and each script get an equal share of the error rate, and of any budget.

        How many rows a script has shows only as it runs. The suite's groups share by their sizes.
        """
        runnable = [each for each in self._selected.find_in_suite() if each.due(self._sides[1])]
        parts: list[list[CaseSource]] = [[each] for each in self._selected.script_sources]
        if runnable:
            parts.insert(0, by_group(self._context, runnable))
        for done, sources in enumerate(parts):
            start = self._clock.monotonic()
            budget = (end - start) / (len(parts) - done) if self._options.budget else None
            allowance = Allowance(sources, len(parts) * self._repeats, budget, self._clock)
            self._schedule.allowance = allowance
            for source in sources:
                allowance.begin(source)
                loop.measure(self._context, [source], effort.PAIRED, self._schedule)

    def _check_pair(self, pair: Pair) -> None:
        if self._guard:
            self._guard.check(*pair)

    def _refuse_wrong_code(self) -> None:
        untimed = [pair for each in self._case_runs for pair in _untimed_pairs(each).values()]
        for pair in untimed:
            self._check_pair(pair)
        timed = (pair for each in self._case_runs for pair in live_pairs(each).values())
        pairs = [pair for pair in (*timed, *untimed) if all(each.processes for each in pair)]
        import_guard.refuse_like_environments(pairs)
        overlays.refuse_unused(pairs)
        if self._guard and not pairs and not self._options.policy.accept:
            new = (m for each in self._case_runs for m in each.measurements(self._sides[1]))
            self._guard.explain_failure([each for each in new if each.latest.software])

    def _verdict(self, case_run: CaseRun, tag: Tag, file_is_broken: bool) -> Verdict | None:
        """None for a row that neither side can measure here."""
        pair = live_pairs(case_run).get(tag)
        if pair and all(each.timings for each in pair):
            return self._schedule.verdict(case_run, tag, pair)
        if untimed := _untimed_pairs(case_run).get(tag):
            return self._judge.judge_untimed(untimed)
        base, new = (case_run.measurement(side, tag) for side in self._sides)
        present = [each for each in (base, new) if each]
        outcome: Outcome = "inconclusive"
        if failed := [each.side.name for each in case_run.measurements() if _stands_for(each, tag)]:
            reason = f"failed on {' and on '.join(failed)}"
        elif len(present) == 1 and file_is_broken:
            reason = f"its file does not import on {self._sides[bool(base)].name}"
        elif pair:
            reason = UNMEASURED
        elif all(each.skip and not each.is_untimed for each in present):
            self._say(f"skipped: {present[-1].id}: {present[-1].skip}")
            return None
        elif len(present) == 2 and (skipped := [each for each in present if each.skip]):
            skipped.sort(key=lambda each: each.is_untimed)  # the side that has lost its kernel
            reason = f"skipped on {skipped[0].side.name}: {skipped[0].skip}"
        else:
            outcome, reason = "removed" if base else "added", ""
        verdict = Verdict(
            id=present[-1].id,
            benchmark=case_run.case.spec.name,
            baseline=tag,
            verdict=outcome,
            base_seconds=self._seconds(base),
            new_seconds=self._seconds(new),
            reason=reason,
        )
        if base and new and base.processes and new.processes and not failed:
            lost = lost_check(self._judge.row(base), self._judge.row(new))
            return with_regression(verdict, lost, self._options.policy)
        return verdict

    def _excuses(self, measurement: Measurement) -> bool:
        """A change that mends a benchmark can name it with --accept."""
        return measurement.side == self._sides[0] and any(
            names_row(glob, measurement.id, measurement.case.spec.name)
            for glob in self._options.policy.accept
        )

    def _seconds(self, measurement: Measurement | None) -> float | None:
        is_measured = measurement and measurement.is_live and measurement.timings
        return self._judge.row(measurement)["seconds"] if measurement and is_measured else None


def _untimed_pairs(case_run: CaseRun) -> dict[Tag, Pair]:
    if len(case_run.sides) < 2:
        return {}
    base, new = (
        {m.tag: m for m in case_run.measurements(s) if m.is_untimed} for s in case_run.sides
    )
    return {tag: (base[tag], new[tag]) for tag in new if tag in base}


def _stands_for(measurement: Measurement, tag: Tag) -> bool:
    """Whether its failure is this tag's. A body that broke never named its baselines."""
    return measurement.failure is not None and measurement.tag in (tag, None)
