"""Measures two sides in turns until each row's verdict is clear or the budget is spent."""

import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from orchestrator.analysis.paired.judging import Pairs, judge_pairs
from orchestrator.analysis.stats.sequential import LOOKS
from orchestrator.analysis.verdicts import lost_checks
from orchestrator.analysis.verdicts.comparability import why_not_comparable
from orchestrator.analysis.verdicts.verdict import (
    Outcome,
    Policy,
    Verdict,
    names_row,
    with_lost_check,
    with_unpaired_explained,
)
from orchestrator.planning.selection import Selection
from orchestrator.protocol.cases import REPEATED, Tag
from orchestrator.protocol.row import Row
from orchestrator.runner import discovery, loop
from orchestrator.runner.lab import Lab
from orchestrator.runner.rows import RowMaker
from orchestrator.runner.sampling import effort
from orchestrator.runner.trial import CaseRun, Measurement, Side
from orchestrator.workflows.live import import_guard
from orchestrator.workflows.live.sides import Workspace

_USUAL_SECONDS_A_CASE, _USUAL_FEWEST_PAIRS = 12.0, 16
_FEWEST_PAIRS = 2


class Rules(NamedTuple):
    policy: Policy
    budget: float | None  # seconds for all the rows
    is_quick: bool = False  # the first look is also the last
    repeats: int = 1  # how many comparisons like this one share the error rate


class Findings(NamedTuple):
    verdicts: list[Verdict]
    new_rows: list[Row]
    failed: list[str]  # ids, and files that did not import


def compare(
    lab: Lab, base: Side, new: Side, selection: Selection, rules: Rules, workspace: Workspace | None
) -> Findings:
    """`workspace` is what the sides are checkouts of, if they are."""
    trials, broken = discovery.discover(lab, [base, new], selection, exactly=True)
    contest = _Contest(lab, (base, new), trials, rules, workspace)
    contest.measure()
    verdicts = [
        verdict
        for trial in trials
        for tag in _tags(trial)
        if (verdict := contest.verdict(trial, tag, trial.case.spec.file in broken))
    ]
    readings = [reading for trial in trials for reading in trial.readings()]
    failed = [each.id for each in readings if each.failure and not contest.excuses(each)]
    verdicts = with_unpaired_explained(verdicts)
    return Findings(verdicts, contest.makers[new].rows(readings), [*dict.fromkeys(broken + failed)])


class _Contest:
    def __init__(
        self,
        lab: Lab,
        sides: tuple[Side, Side],
        trials: list[CaseRun],
        rules: Rules,
        workspace: Workspace | None,
    ) -> None:
        self._lab, self._sides, self._trials, self._rules = lab, sides, trials, rules
        self.makers = {side: RowMaker(lab, side) for side in sides}
        self._guard = workspace and import_guard.ImportGuard(
            workspace.top, *sides, lab.progress.say
        )
        self._settled: dict[tuple[CaseRun, Tag], Verdict] = {}

    def measure(self) -> None:
        """Groups are measured in turn, so each gets its share of the time that is left."""
        runnable = [each for each in self._trials if each.due(self._sides[1])]
        budget, left = self._rules.budget, len(runnable)
        end = time.monotonic() + (budget or _USUAL_SECONDS_A_CASE * left)
        for _, of_group in itertools.groupby(runnable, key=lambda trial: trial.case.group):
            group, now = list(of_group), time.monotonic()
            deadline = now + (end - now) * len(group) / left
            loop.measure(self._lab, group, effort.PAIRED, self._wants_more_until(deadline))
            left -= len(group)
        pairs = [pair for trial in runnable for pair in self._live_pairs(trial).values()]
        import_guard.refuse_like_environments(pairs)
        if self._guard and not pairs and not self._rules.policy.accept:
            readings = [each for trial in runnable for each in trial.readings(self._sides[1])]
            self._guard.explain_failure([each for each in readings if each.software])

    def _wants_more_until(self, deadline: float) -> Callable[[CaseRun], bool]:
        fewest = _FEWEST_PAIRS if self._rules.budget else _USUAL_FEWEST_PAIRS
        most = min(LOOKS) if self._rules.is_quick else max(LOOKS)

        def wants_more(trial: CaseRun) -> bool:
            if not trial.passes:
                return True
            is_open = [self._is_open(trial, tag) for tag in self._live_pairs(trial)]
            has_time = trial.passes < fewest or time.monotonic() < deadline
            return any(is_open) and has_time and trial.passes < most

        return wants_more

    def _is_open(self, trial: CaseRun, tag: Tag) -> bool:
        if (trial, tag) in self._settled:
            return False
        base, new = self._live_pairs(trial)[tag]
        if trial.passes == 1:
            if self._guard:
                self._guard.check(base, new)
            return not why_not_comparable(self._row(base), self._row(new))
        if trial.passes in LOOKS:
            verdict = self._judge(trial, base, new)
            if verdict.verdict != "inconclusive":
                self._settled[trial, tag] = verdict
        return (trial, tag) not in self._settled

    def verdict(self, trial: CaseRun, tag: Tag, file_is_broken: bool) -> Verdict | None:
        """None for a row that neither side can measure here."""
        if pair := self._live_pairs(trial).get(tag):
            return self._settled.get((trial, tag)) or self._judge(trial, *pair)
        base, new = (_reading(trial, side, tag) for side in self._sides)
        present = [each for each in (base, new) if each]
        outcome: Outcome = "inconclusive"
        if failed := [each.side.name for each in trial.readings() if _stands_for(each, tag)]:
            reason = f"failed on {' and on '.join(failed)}"
        elif len(present) == 1 and file_is_broken:
            reason = f"its file does not import on {self._sides[bool(base)].name}"
        elif lost_check := _lost_check(base, new):
            untimed = Verdict(
                id=present[-1].id, benchmark=trial.case.spec.name, baseline=tag, verdict=outcome
            )
            return with_lost_check(untimed, lost_check, self._rules.policy)
        elif all(each.skip for each in present):
            self._lab.progress.say(f"skipped: {present[-1].id}: {present[-1].skip}")
            return None
        elif skipped := [each for each in present if each.skip]:
            reason = f"skipped on {skipped[0].side.name}: {skipped[0].skip}"
        else:
            outcome, reason = "removed" if base else "added", ""
        return Verdict(
            id=present[-1].id,
            benchmark=trial.case.spec.name,
            baseline=tag,
            verdict=outcome,
            base_seconds=self._seconds(base),
            new_seconds=self._seconds(new),
            reason=reason,
        )

    def excuses(self, reading: Measurement) -> bool:
        """A change that mends a benchmark can name it with --accept."""
        return reading.side == self._sides[0] and any(
            names_row(glob, reading.id, reading.case.spec.name)
            for glob in self._rules.policy.accept
        )

    def _judge(self, trial: CaseRun, base: Measurement, new: Measurement) -> Verdict:
        took_turns = trial.case.measure in REPEATED and not trial.scarce_memory
        phases = list(zip(base.phases, new.phases, strict=False))
        pairs = Pairs(
            self._row(base), self._row(new), took_turns, phases, trial.counted_pairs(new.tag)
        )
        rows = sum(len(each.cases) == 2 and bool(self._live_pairs(each)) for each in self._trials)
        verdict = judge_pairs(pairs, self._rules.policy, rows * self._rules.repeats)
        if trial.scarce_memory:
            apart = f"alternated by process, being too large for {trial.scarce_memory} memory twice"
            return replace(verdict, reason="; ".join(filter(None, [verdict.reason, apart])))
        return verdict

    def _live_pairs(self, trial: CaseRun) -> dict[Tag, tuple[Measurement, Measurement]]:
        base, new = (
            {each.tag: each for each in trial.readings(side) if each.is_live}
            for side in self._sides
        )
        return {tag: (base[tag], new[tag]) for tag in new if tag in base}

    def _row(self, reading: Measurement) -> Row:
        return self.makers[reading.side].rows([reading])[0]

    def _seconds(self, reading: Measurement | None) -> float | None:
        is_measured = reading and reading.is_live and reading.samples
        return self._row(reading)["seconds"] if reading and is_measured else None


def _lost_check(base: Measurement | None, new: Measurement | None) -> str | None:
    """For a row that went through its gates, and then could not be timed here."""
    if not (base and new and base.visits and new.visits):
        return None
    before, after = (lost_checks.strength(r.checked, bool(r.checked_params)) for r in (base, new))
    return lost_checks.lost_check_phrase(new.unchecked_reason) if after < before else None


def _tags(trial: CaseRun) -> list[Tag]:
    return list(dict.fromkeys(reading.tag for reading in trial.readings()))


def _reading(trial: CaseRun, side: Side, tag: Tag) -> Measurement | None:
    return next((each for each in trial.readings(side) if each.tag == tag), None)


def _stands_for(reading: Measurement, tag: Tag) -> bool:
    """Whether its failure is this tag's. A body that broke never named its baselines."""
    return reading.failure is not None and reading.tag in (tag, None)
