"""Gives each row of a comparison pairs of processes until its verdict is clear."""

import math
from collections.abc import Callable
from dataclasses import replace

from orchestrator.analysis.paired import in_place, priors
from orchestrator.analysis.stats.sequential import EARLY_LOOKS, LOOKS
from orchestrator.analysis.verdicts import host_time
from orchestrator.analysis.verdicts.finding import Finding, Sweep, Time
from orchestrator.analysis.verdicts.policy import decide_alone, decide_beside
from orchestrator.analysis.verdicts.resolution import is_kernel_time
from orchestrator.analysis.verdicts.training_steps import with_backward_rows
from orchestrator.analysis.verdicts.verdict import Policy, Verdict
from orchestrator.protocol.cases import Tag
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.events import Listener, VerdictReached
from orchestrator.runner.sampling.effort import GLANCE_AT_HOST_TIME, HOST_TIME, Effort
from orchestrator.runner.schedule import Schedule
from orchestrator.workflows.live.allowance import Allowance
from orchestrator.workflows.live.pair_judge import PairJudge
from orchestrator.workflows.live.pairs import Pair, live_pairs, measured_pairs

_EXPECTED_PAIRS = 2  # for which workers are started ahead, before anything is known
# Kernels that these pairs leave unclear are disturbed or near the threshold. Once the exit code is
# certain, it is not worth a dozen more runs of a script to tell which.
_MOST_PAIRS_ONCE_FAILED = 4

_Key = tuple[CaseRun, Tag]


class VerdictSchedule(Schedule):
    """Tells the loop which rows need more pairs, and keeps each row's latest finding.

    A row is settled once both its own time and its host time are.
    """

    def __init__(
        self,
        judge: PairJudge,
        policy: Policy,
        check_pair: Callable[[Pair], None],
        emit: Listener,
        most_pairs: int,
    ) -> None:
        """`check_pair` raises if the two sides did not run their own code."""
        self._judge, self._check_pair, self._emit = judge, check_pair, emit
        self._policy, self._most_pairs = policy, most_pairs
        self._allowance: Allowance  # of the part that is being measured
        self._allowances: dict[CaseRun, Allowance] = {}
        self._latest: dict[_Key, Finding] = {}
        self._by_sweep: dict[Sweep, dict[_Key, Finding]] = {}  # the same findings
        self._timed_enough: set[_Key] = set()
        self._settled: set[_Key] = set()
        self._has_failed = False  # by a settled row, for which no other can make up

    def begin_part(self, allowance: Allowance) -> None:
        """Starts on the suite or on one script, which may spend this allowance."""
        self._allowance = allowance

    def passes_left(self, case_run: CaseRun) -> int:
        """Gives the passes to plan for a case: up to its next look, or 0 if it is done."""
        if not case_run.passes:
            return min(_EXPECTED_PAIRS, self._most_pairs)
        live = live_pairs(case_run)
        pairs = [live[tag] for tag in live if (case_run, tag) not in self._timed_enough]
        if not pairs or case_run.passes >= self._most_pairs:
            return 0
        if not self._allowance.has_time(case_run):
            return 0
        if self._has_failed and case_run.passes >= _MOST_PAIRS_ONCE_FAILED:
            are_kernels = all(is_kernel_time(self._judge.row(new)) for _, new in pairs)
            findings = (self._latest[case_run, new.tag] for _, new in pairs)
            if are_kernels and not any(e.gain == "possible" and e.moves.rises for e in findings):
                return 0
        looks = EARLY_LOOKS if all(self._judge.looks_early(new) for _, new in pairs) else LOOKS
        next_look = min(look for look in looks if look > case_run.passes)
        return min(max(next_look, case_run.passes + 2), self._most_pairs) - case_run.passes

    def wants_host_visit(self, case_run: CaseRun) -> bool:
        """Whether to time the host: once, and again while the verdict hangs on a doubtful rise."""
        pairs = measured_pairs(case_run)
        if not pairs:  # only NEW's row is kept, and only if it was timed
            due = case_run.due_on_host(case_run.sides[-1])
            return not case_run.host_passes and any(each.timings for each in due)
        return any(self._awaits_host_time(case_run, tag, pairs[tag]) for tag in pairs)

    def host_effort(self, case_run: CaseRun) -> Effort:
        if case_run.host_passes:  # it has a doubt to settle
            return HOST_TIME
        is_glance = self._judge.allows_glance_at_host([*measured_pairs(case_run).values()])
        return GLANCE_AT_HOST_TIME if is_glance else HOST_TIME

    def priority(self, case_run: CaseRun) -> float:
        """Gives the size of a case's largest apparent change, with a fall counted at half."""
        findings = (self._latest.get((case_run, tag)) for tag in live_pairs(case_run))
        rises = (math.log(f.time.ratio) for f in findings if f and f.time and f.time.ratio)
        return max((rise if rise > 0 else -rise / 2 for rise in rises), default=0.0)

    def note_visit(self, case_run: CaseRun) -> None:
        """Judges a case's rows again after a visit, and settles those that are now clear."""
        self._allowances[case_run] = self._allowance
        for tag, pair in measured_pairs(case_run).items():
            if (key := (case_run, tag)) in self._settled:
                continue
            finding = self.finding(case_run, tag)
            if not self._is_time_clear(finding, pair) or self._awaits_recount(case_run, tag):
                self._timed_enough.discard(key)
                continue
            self._timed_enough.add(key)
            if not self._awaits_host_time(case_run, tag, pair):
                self._settled.add(key)
                verdict = self._verdict_so_far(finding)
                self._has_failed |= verdict.fails and verdict.code in ("slower", "slower_host")
                self._emit(VerdictReached(verdict))

    def settled(self, case_run: CaseRun, tag: Tag) -> Finding | None:
        """Gives a row's finding if it is settled, and otherwise None."""
        return self._latest[case_run, tag] if (case_run, tag) in self._settled else None

    def finding(self, case_run: CaseRun, tag: Tag) -> Finding:
        """Gives a row's settled finding, or else the best that its pairs so far can give."""
        key, pair = (case_run, tag), measured_pairs(case_run)[tag]
        if key not in self._latest:
            self._check_pair(pair)
        if key not in self._settled:
            claims = self._allowances.get(case_run, self._allowance).claims
            found = self._latest[key] = self._judge.finding(case_run, pair, claims)
            self._by_sweep.setdefault(found.sweep, {})[key] = found
        return self._latest[key]

    def _verdict_so_far(self, finding: Finding) -> Verdict:
        """Judges a finding beside the rows that have been measured and may bear on it."""
        rows = [*self._latest.values()] if finding.moves.rises else self._rows_of_its_sweep(finding)
        return decide_beside(finding, rows, self._policy)

    def _may_pay_for_its_forward(self, finding: Finding) -> bool:
        """Whether this backward row's possible gain could pay for a rise in its forward row.

        A high threshold calls a small gain level, so more pairs are needed to prove it.
        """
        if finding.gain != "possible":
            return False
        risen = [each for each in self._latest.values() if each.moves.rises and each is not finding]
        steps = with_backward_rows([*risen, finding])
        return any(finding in backward and self._regresses(forward) for forward, backward in steps)

    def _rows_of_its_sweep(self, finding: Finding) -> list[Finding]:
        return [*self._by_sweep[finding.sweep].values()]

    def _is_time_clear(self, finding: Finding, pair: Pair) -> bool:
        """Whether more pairs could no longer change what the row comes to."""
        base, new = map(self._judge.row, pair)
        if not (time := finding.time) or base["timer"] != new["timer"]:
            return True
        looks = EARLY_LOOKS if self._judge.looks_early(pair[1]) else LOOKS
        is_at_a_look = len(pair[1].timings) in looks
        if time.direction in ("slower", "faster"):
            return is_at_a_look and not self._awaits_confirmation(finding, pair)
        if self._may_pay_for_its_forward(finding):
            return False
        if not self._regresses(finding):
            return time.direction == "same" or in_place.is_level_enough(new, time)
        if in_place.is_too_early(new, time):
            return False
        if not self._regresses(replace(finding, time=Time(direction="faster", gain="clear"))):
            # A gain would pay for what rose: this row's own, or that of most of its sweep.
            sweep = self._rows_of_its_sweep(finding)
            may_be_paid = time.direction == "unclear" and any(m.gain != "none" for m in sweep)
            if time.gain == "possible" or may_be_paid:
                return False
        return time.direction == "same" or is_at_a_look

    def _awaits_confirmation(self, finding: Finding, pair: Pair) -> bool:
        """Whether the exit code may depend on a kernel's small change that few pairs have shown.

        That is a rise, or a gain which pays for something else that rose.
        """
        ratio = finding.time and finding.time.ratio
        if self._has_failed or not (ratio and is_kernel_time(self._judge.row(pair[1]))):
            return False
        if not priors.needs_confirming(math.log(ratio), len(pair[1].timings)):
            return False
        if_level = replace(finding, time=Time(direction="same"))
        return self._regresses(finding) or self._regresses(if_level)

    def _regresses(self, finding: Finding) -> bool:
        return decide_alone(finding, self._policy).is_binding_regression

    def _awaits_host_time(self, case_run: CaseRun, tag: Tag, pair: Pair) -> bool:
        if (case_run, tag) in self._settled or not all(each.needs_host_time for each in pair):
            return False
        if not case_run.host_passes:
            return True
        most = min(host_time.MOST_PAIRS, self._most_pairs)
        finding = self._latest.get((case_run, tag))
        if not finding or case_run.host_passes >= most or not self._allowance.has_time(case_run):
            return False
        # Judged as if no count had risen, since the rest of its sweep may yet pay for that.
        of_host = replace(finding, moves=finding.moves._replace(rises=()))
        return decide_alone(of_host, self._policy).code == "maybe_slower"

    def _awaits_recount(self, case_run: CaseRun, tag: Tag) -> bool:
        """Whether a count moved in only some calls, which may be chance, and needs a recount."""
        counted = case_run.counted_pairs(tag)
        varies = any(
            c.least < c.most for sides in counted for counts in sides for c in counts.values()
        )
        return case_run.needs_recount(tag) and varies
