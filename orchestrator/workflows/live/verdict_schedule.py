"""Gives each row of a comparison pairs of processes until its verdict is clear."""

import math
from collections.abc import Callable

from orchestrator.analysis.stats.sequential import EARLY_LOOKS, LOOKS
from orchestrator.analysis.verdicts.comparability import why_not_comparable
from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.protocol.cases import Tag
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.events import Listener, VerdictReached
from orchestrator.runner.schedule import Schedule
from orchestrator.workflows.live.allowance import Allowance
from orchestrator.workflows.live.pair_judge import Pair, PairJudge, live_pairs

_EXPECTED_PAIRS = 2  # for which workers are started ahead, before anything is known


class VerdictSchedule(Schedule):
    def __init__(
        self,
        judge: PairJudge,
        check_pair: Callable[[Pair], None],
        emit: Listener,
        most_pairs: int,
    ) -> None:
        """`check_pair` raises if the two sides did not run their own code."""
        self._judge, self._check_pair, self._emit = judge, check_pair, emit
        self._most_pairs = most_pairs
        self.allowance: Allowance  # of the part that is being measured
        self._allowances: dict[CaseRun, Allowance] = {}
        self._latest: dict[tuple[CaseRun, Tag], Verdict] = {}
        self._settled: set[tuple[CaseRun, Tag]] = set()

    def passes_left(self, case_run: CaseRun) -> int:
        if not case_run.passes:
            return min(_EXPECTED_PAIRS, self._most_pairs)
        pairs = [
            p for tag, p in live_pairs(case_run).items() if (case_run, tag) not in self._settled
        ]
        if (
            not pairs
            or case_run.passes >= self._most_pairs
            or not self.allowance.has_time(case_run)
        ):
            return 0
        looks = EARLY_LOOKS if all(self._judge.looks_early(new) for _, new in pairs) else LOOKS
        next_look = min(look for look in looks if look > case_run.passes)
        return min(max(next_look, case_run.passes + 2), self._most_pairs) - case_run.passes

    def doubt(self, case_run: CaseRun) -> float:
        verdicts = (self._latest.get((case_run, tag)) for tag in live_pairs(case_run))
        rises = (math.log(each.ratio) for each in verdicts if each and each.ratio)
        return max((rise if rise > 0 else -rise / 2 for rise in rises), default=0.0)

    def note_visit(self, case_run: CaseRun) -> None:
        self._allowances[case_run] = self.allowance
        for tag, pair in live_pairs(case_run).items():
            if (case_run, tag) in self._settled or not all(each.timings for each in pair):
                continue
            if (count := len(pair[1].timings)) == 1:
                self._check_pair(pair)
            verdict = self._latest[case_run, tag] = self._judge.judge(
                case_run, pair, self.allowance.claims
            )
            looks = EARLY_LOOKS if self._judge.looks_early(pair[1]) else LOOKS
            is_clear = verdict.verdict == "unchanged" or (
                verdict.verdict != "inconclusive" and count in looks
            )
            if is_clear and self._awaits_recount(case_run, tag):
                continue
            if is_clear or why_not_comparable(*map(self._judge.row, pair)):
                self._settled.add((case_run, tag))
                self._emit(VerdictReached(verdict))

    def _awaits_recount(self, case_run: CaseRun, tag: Tag) -> bool:
        """A count that moved in every call is exact. One that only some raise may be chance."""
        counted = case_run.counted_pairs(tag)
        varies = any(
            c.least < c.most for sides in counted for counts in sides for c in counts.values()
        )
        return case_run.needs_recount(tag) and varies

    def verdict(self, case_run: CaseRun, tag: Tag, pair: Pair) -> Verdict:
        if (case_run, tag) in self._settled:
            return self._latest[case_run, tag]
        return self._judge.judge(
            case_run, pair, self._allowances.get(case_run, self.allowance).claims
        )
