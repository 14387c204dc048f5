"""Measures two sides in turns until each row's verdict is clear or the budget is spent."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from orchestrator.analysis.paired.judging import Pairs, judge_pairs
from orchestrator.analysis.stats.sequential import LOOKS
from orchestrator.analysis.verdicts import lost_checks
from orchestrator.analysis.verdicts.comparability import why_not_comparable
from orchestrator.analysis.verdicts.verdict import (
    Outcome,
    Verdict,
    names_row,
    with_regression,
    with_unpaired_explained,
)
from orchestrator.planning.selection import Selection
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.catalog import REPEATED
from orchestrator.protocol.row import Row
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.context import RunContext
from orchestrator.runner.discovery import Discovery
from orchestrator.runner.loop import Loop
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.rows import RowMaker
from orchestrator.runner.sampling import effort
from orchestrator.runner.side import Side
from orchestrator.workflows.live import import_guard
from orchestrator.workflows.live.sides import Workspace
from orchestrator.workflows.options import LiveOptions

_USUAL_SECONDS_A_CASE, _USUAL_FEWEST_PAIRS = 12.0, 16
_FEWEST_PAIRS = 2


class Findings(NamedTuple):
    verdicts: list[Verdict]
    new_rows: list[Row]
    failed: list[str]  # ids, and files that did not import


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
        self._discovery = Discovery(context, selection, exactly=True)
        self._loop = Loop(context, effort.PAIRED)
        self._makers = {s: RowMaker(context.resources, context.conditions.seed, s) for s in sides}
        self._guard = workspace and import_guard.ImportGuard(workspace.top, *sides, context.say)
        self._case_runs: list[CaseRun] = []
        self._settled: dict[tuple[CaseRun, Tag], Verdict] = {}

    def run(self) -> Findings:
        self._case_runs, broken = self._discovery.find(list(self._sides))
        self._measure()
        verdicts = [
            verdict
            for case_run in self._case_runs
            for tag in _tags(case_run)
            if (verdict := self._verdict(case_run, tag, case_run.case.spec.file in broken))
        ]
        measurements = [
            measurement for case_run in self._case_runs for measurement in case_run.measurements()
        ]
        failed = [each.id for each in measurements if each.failure and not self._excuses(each)]
        new_rows = self._makers[self._sides[1]].rows(measurements)
        return Findings(
            with_unpaired_explained(verdicts), new_rows, [*dict.fromkeys(broken + failed)]
        )

    def _measure(self) -> None:
        """Groups are measured in turn, so each gets its share of the time that is left."""
        runnable = [each for each in self._case_runs if each.due(self._sides[1])]
        budget, left = self._options.budget, len(runnable)
        end = self._clock.monotonic() + (budget or _USUAL_SECONDS_A_CASE * left)
        for _, of_group in itertools.groupby(runnable, key=lambda case_run: case_run.case.group):
            group, now = list(of_group), self._clock.monotonic()
            deadline = now + (end - now) * len(group) / left
            self._loop.measure(group, self._wants_more_until(deadline))
            left -= len(group)
        pairs = [pair for case_run in runnable for pair in self._live_pairs(case_run).values()]
        import_guard.refuse_like_environments(pairs)
        if self._guard and not pairs and not self._options.policy.accept:
            measurements = [
                each for case_run in runnable for each in case_run.measurements(self._sides[1])
            ]
            self._guard.explain_failure([each for each in measurements if each.latest.software])

    def _wants_more_until(self, deadline: float) -> Callable[[CaseRun], bool]:
        fewest = _FEWEST_PAIRS if self._options.budget else _USUAL_FEWEST_PAIRS
        most = min(LOOKS) if self._options.quick else max(LOOKS)

        def wants_more(case_run: CaseRun) -> bool:
            if not case_run.passes:
                return True
            is_open = [self._is_open(case_run, tag) for tag in self._live_pairs(case_run)]
            has_time = case_run.passes < fewest or self._clock.monotonic() < deadline
            return any(is_open) and has_time and case_run.passes < most

        return wants_more

    def _is_open(self, case_run: CaseRun, tag: Tag) -> bool:
        if (case_run, tag) in self._settled:
            return False
        base, new = self._live_pairs(case_run)[tag]
        if case_run.passes == 1:
            if self._guard:
                self._guard.check(base, new)
            return not why_not_comparable(self._row(base), self._row(new))
        if case_run.passes in LOOKS:
            verdict = self._judge(case_run, base, new)
            if verdict.verdict != "inconclusive":
                self._settled[case_run, tag] = verdict
        return (case_run, tag) not in self._settled

    def _verdict(self, case_run: CaseRun, tag: Tag, file_is_broken: bool) -> Verdict | None:
        """None for a row that neither side can measure here."""
        if pair := self._live_pairs(case_run).get(tag):
            return self._settled.get((case_run, tag)) or self._judge(case_run, *pair)
        base, new = (case_run.measurement(side, tag) for side in self._sides)
        present = [each for each in (base, new) if each]
        outcome: Outcome = "inconclusive"
        if failed := [each.side.name for each in case_run.measurements() if _stands_for(each, tag)]:
            reason = f"failed on {' and on '.join(failed)}"
        elif len(present) == 1 and file_is_broken:
            reason = f"its file does not import on {self._sides[bool(base)].name}"
        elif lost_check := _lost_check(base, new):
            untimed = Verdict(
                id=present[-1].id, benchmark=case_run.case.spec.name, baseline=tag, verdict=outcome
            )
            return with_regression(untimed, lost_check, self._options.policy)
        elif all(each.skip for each in present):
            self._say(f"skipped: {present[-1].id}: {present[-1].skip}")
            return None
        elif skipped := [each for each in present if each.skip]:
            reason = f"skipped on {skipped[0].side.name}: {skipped[0].skip}"
        else:
            outcome, reason = "removed" if base else "added", ""
        return Verdict(
            id=present[-1].id,
            benchmark=case_run.case.spec.name,
            baseline=tag,
            verdict=outcome,
            base_seconds=self._seconds(base),
            new_seconds=self._seconds(new),
            reason=reason,
        )

    def _excuses(self, measurement: Measurement) -> bool:
        """A change that mends a benchmark can name it with --accept."""
        return measurement.side == self._sides[0] and any(
            names_row(glob, measurement.id, measurement.case.spec.name)
            for glob in self._options.policy.accept
        )

    def _judge(self, case_run: CaseRun, base: Measurement, new: Measurement) -> Verdict:
        took_turns = case_run.case.measure in REPEATED and not case_run.scarce_memory
        phases = list(zip(base.phases, new.phases, strict=False))
        pairs = Pairs(
            self._row(base), self._row(new), took_turns, phases, case_run.counted_pairs(new.tag)
        )
        rows = sum(
            len(each.cases) == 2 and bool(self._live_pairs(each)) for each in self._case_runs
        )
        verdict = judge_pairs(pairs, self._options.policy, rows * self._repeats)
        if case_run.scarce_memory:
            apart = (
                f"alternated by process, being too large for {case_run.scarce_memory} memory twice"
            )
            return replace(verdict, reason="; ".join(filter(None, [verdict.reason, apart])))
        return verdict

    def _live_pairs(self, case_run: CaseRun) -> dict[Tag, tuple[Measurement, Measurement]]:
        base, new = (
            {each.tag: each for each in case_run.measurements(side) if each.is_live}
            for side in self._sides
        )
        return {tag: (base[tag], new[tag]) for tag in new if tag in base}

    def _row(self, measurement: Measurement) -> Row:
        return self._makers[measurement.side].rows([measurement])[0]

    def _seconds(self, measurement: Measurement | None) -> float | None:
        is_measured = measurement and measurement.is_live and measurement.timings
        return self._row(measurement)["seconds"] if measurement and is_measured else None


def _lost_check(base: Measurement | None, new: Measurement | None) -> str | None:
    """For a row that went through its gates, and then could not be timed here."""
    if not (base and new and base.processes and new.processes):
        return None
    checks = base.latest.check, new.latest.check
    before, after = (lost_checks.strength(each.by, bool(each.params)) for each in checks)
    return lost_checks.lost_check_phrase(checks[1].why_not) if after < before else None


def _tags(case_run: CaseRun) -> list[Tag]:
    return list(dict.fromkeys(measurement.tag for measurement in case_run.measurements()))


def _stands_for(measurement: Measurement, tag: Tag) -> bool:
    """Whether its failure is this tag's. A body that broke never named its baselines."""
    return measurement.failure is not None and measurement.tag in (tag, None)
