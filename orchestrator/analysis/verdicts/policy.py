"""The policy: the only place that decides what a finding means and what fails.

The first rule in `RULES` that applies to a row gives its verdict. docs/verdicts.md has the same
table in words.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from orchestrator.analysis.causes.cause import duration
from orchestrator.analysis.verdicts.finding import Direction, Finding, Gap, Move, Sweep
from orchestrator.analysis.verdicts.recompilations import with_recompilations
from orchestrator.analysis.verdicts.renames import renaming_phrase
from orchestrator.analysis.verdicts.training_steps import with_backward_rows
from orchestrator.analysis.verdicts.verdict import Code, Outcome, Policy, Verdict

# A clear gain in time pays for a rise in these. It pays for none in syncs, graph breaks or error.
TRADEABLE = ("allocations", "kernels", "spill_bytes", "compilations", "peak_bytes", "host")
# Another row's gain pays for no host time, since a row that waits for the host is really slower.
_TRADEABLE_ACROSS_ROWS = frozenset(TRADEABLE) - {"host"}
# Scratch space for a faster algorithm stays under one of these: Liger's layer norm took 6% more to
# gain 58%, and a split-key attention 129 KiB to become 26 times faster.
_MOST_MEMORY_SHARE = 0.1
_MOST_MEMORY_BYTES = 2**20
# No gain on the device pays for a host time that doubles, if it also rises by this many times the
# seconds gained. One more launch, which can double a small call's host time, stays well under it.
_HOST_SECONDS_PER_SECOND_GAINED = 10
_DOUBLED = 2

_UNPAIRED = "not compared: no row of the other side clearly matches it"


class Evidence(NamedTuple):
    """A finding, with what the settings and the other rows add to it."""

    finding: Finding
    rises: tuple[Move, ...]  # but for the advisory ones
    doubts: tuple[Move, ...]  # likewise
    paid_by_sweep: frozenset[str]  # counts that bought time on most of the rows where they rose
    faster_backward: Finding | None  # the row of its backward pass, if that pays for its counts
    is_group_compared: bool  # at least one row of its group was compared

    def rose(self, quantity: str) -> bool:
        return any(each.quantity == quantity for each in self.rises)

    def time_is(self, direction: Direction) -> bool:
        return bool(self.finding.time and self.finding.time.direction == direction)

    def gap_is(self, *gaps: Gap) -> bool:
        return self.finding.gap in gaps

    @property
    def gained(self) -> bool:
        return self.finding.gain == "clear"

    @property
    def unpaid(self) -> list[str]:
        """The quantities whose rise no gain in time makes up for."""
        by_others = _TRADEABLE_ACROSS_ROWS if self.faster_backward else self.paid_by_sweep
        paid = TRADEABLE if self.gained else by_others
        return [each.quantity for each in self.rises if each.quantity not in paid]


def _was_already_broken(row: Evidence) -> bool:
    """Whether the row breaks alike on both sides, in a group that otherwise works.

    A gate that the benchmark itself declared is never excused in this way.
    """
    base, new = row.finding.base_breakage, row.finding.new_breakage
    if not (base and new and base.signature == new.signature):
        return False
    breaks_own_promise = new.is_declared and row.finding.baseline is None
    return row.is_group_compared and not breaks_own_promise


def _failed_a_gate(row: Evidence) -> bool:
    return bool(row.finding.new_breakage and row.finding.new_breakage.is_gate)


def _takes_much_more_memory(row: Evidence) -> bool:
    return any(
        each.after - each.before > max(_MOST_MEMORY_SHARE * each.before, _MOST_MEMORY_BYTES)
        for each in row.rises
        if each.quantity == "peak_bytes"
    )


def _seconds_gained(finding: Finding) -> float:
    return (finding.base_seconds or 0) - (finding.new_seconds or 0)


def _is_slower_on_host(row: Evidence) -> bool:
    gained = _seconds_gained(row.finding)
    dwarfs_the_gain = any(
        each.after > _DOUBLED * each.before
        and each.after - each.before > _HOST_SECONDS_PER_SECOND_GAINED * gained
        for each in row.rises
        if each.quantity == "host"
    )
    return "host" in row.unpaid or dwarfs_the_gain


def _may_be_slower(row: Evidence) -> bool:
    time, paid = row.finding.time, TRADEABLE if row.gained else ()
    return bool(time and time.looks_slower) or any(each.quantity not in paid for each in row.doubts)


def _is_unclear(row: Evidence) -> bool:
    is_level = row.time_is("same") or row.gap_is("same_machine_code")
    return row.time_is("unclear") or (is_level and row.finding.lacks_host_time)


class Rule(NamedTuple):
    """One line of the policy: a condition on a row, and the verdict that it gives."""

    code: Code
    outcome: Outcome
    fails: bool  # with exit code 1 if the outcome is "regressed", and otherwise with 3
    applies: Callable[[Evidence], object]


RULES = (
    # Blame.
    Rule("broken_on_both", "inconclusive", False, _was_already_broken),
    Rule("gate_failed", "inconclusive", True, _failed_a_gate),
    Rule("broke", "inconclusive", True, lambda row: row.finding.new_breakage),
    Rule("mended", "inconclusive", False, lambda row: row.finding.base_breakage),
    Rule("vanished", "removed", True, lambda row: row.gap_is("vanished")),
    # What no gain makes up for.
    Rule("slower", "regressed", True, lambda row: row.time_is("slower")),
    Rule("incomparable", "regressed", True, lambda row: row.gap_is("changed_conditions")),
    Rule("lost_check", "regressed", True, lambda row: row.rose("check")),
    Rule("less_accurate", "regressed", True, lambda row: row.rose("error")),
    Rule("more_memory", "regressed", True, _takes_much_more_memory),
    # Prices, and whether they bought anything.
    Rule("slower_host", "regressed", True, _is_slower_on_host),
    Rule("count_rose", "regressed", True, lambda row: row.unpaid),
    Rule("trade", "improved", False, lambda row: row.gained and row.finding.moves.rises),
    Rule("advisory", "regressed", False, lambda row: row.rises != row.finding.moves.rises),
    # Nothing rose that was not paid for.
    Rule("maybe_slower", "inconclusive", False, _may_be_slower),
    Rule("faster", "improved", False, lambda row: row.time_is("faster")),
    Rule("unclear", "inconclusive", False, _is_unclear),
    Rule("trade_for_backward", "unchanged", False, lambda row: row.rises and row.faster_backward),
    Rule("trade_in_sweep", "unchanged", False, lambda row: row.rises),
    Rule("leaner", "improved", False, lambda row: row.finding.time and row.finding.moves.falls),
    Rule("unchanged", "unchanged", False, lambda row: row.time_is("same")),
    # The times were not compared, and the change is not to blame for that.
    Rule("same_machine_code", "unchanged", False, lambda row: row.gap_is("same_machine_code")),
    Rule("not_timed", "inconclusive", False, lambda row: row.gap_is("other_machine_code")),
    Rule("not_measured", "inconclusive", False, lambda row: row.gap_is("budget")),
    Rule("added", "added", False, lambda row: row.gap_is("added")),
    Rule("removed", "removed", False, lambda row: row.gap_is("removed")),
    Rule("not_compared", "inconclusive", False, lambda row: True),
)


def decide(
    findings: Sequence[Finding], policy: Policy, working_groups: Iterable[str] = ()
) -> list[Verdict]:
    """Gives a verdict for each finding, in order. They must be all the rows of one comparison.

    `working_groups` count as compared, since they have rows that work and were left out.
    """
    rows = with_recompilations(findings)
    return _verdicts(rows, rows, policy, working_groups)


def decide_beside(finding: Finding, rows: Sequence[Finding], policy: Policy) -> Verdict:
    """Gives the verdict that `decide` would for one of the rows, without judging the others."""
    rows = with_recompilations(rows)
    return _verdicts([each for each in rows if each.id == finding.id], rows, policy)[0]


def decide_alone(finding: Finding, policy: Policy) -> Verdict:
    """Gives the verdict that a row would have with no other row beside it."""
    return decide([finding], policy)[0]


def _verdicts(
    wanted: Sequence[Finding],
    findings: Sequence[Finding],
    policy: Policy,
    working_groups: Iterable[str] = (),
) -> list[Verdict]:
    backward = _faster_backward_rows(findings)
    paid = _paid_by_sweep(findings, backward)
    compared = {each.group for each in findings if _was_compared(each)}.union(working_groups)
    lone = {each.gap for each in findings if each.baseline is None} & {"added", "removed"}
    verdicts = []
    for finding in wanted:
        rises, doubts = (
            tuple(each for each in moves if each.quantity not in policy.advisory)
            for moves in (finding.moves.rises, finding.moves.doubts)
        )
        paid_here = paid.get(finding.sweep, frozenset())
        row = Evidence(
            finding, rises, doubts, paid_here, backward.get(finding.id), finding.group in compared
        )
        rule = next(each for each in RULES if each.applies(row))
        is_unpaired = len(lone) == 2 and rule.code in lone and finding.baseline is None
        verdicts.append(_verdict(row, rule, policy, _UNPAIRED if is_unpaired else _reason(row)))
    return verdicts


def _was_compared(finding: Finding) -> bool:
    return bool(finding.time) or finding.gap in ("same_machine_code", "other_machine_code")


def _faster_backward_rows(findings: Sequence[Finding]) -> dict[str, Finding]:
    """Finds the backward row that pays for each forward row's rises, by the forward row's id.

    The two together must have gained time. One row that timed both passes would be a trade, and
    cutting it in two must not change that.
    """
    groups = {each.group for each in findings if each.moves.rises}
    timed = [each for each in findings if each.time and each.group in groups]
    found = {}
    for forward, backward_rows in with_backward_rows(timed):
        if not forward.moves.rises or forward.gain == "clear":
            continue
        for each in backward_rows:
            if each.gain == "clear" and _seconds_gained(each) + _seconds_gained(forward) > 0:
                found[forward.id] = each
    return found


def _paid_by_sweep(
    findings: Sequence[Finding], paid_by_backward: Container[str]
) -> dict[Sweep, frozenset[str]]:
    """Finds for each sweep the counts that bought time on most of the rows where they rose.

    One edit adds its allocation to every size, though the smallest may gain nothing by it.
    """
    balance: Counter[tuple[Sweep, str]] = Counter()
    for finding in findings:
        for quantity in {each.quantity for each in finding.moves.rises}:
            has_gained = finding.gain == "clear" or finding.id in paid_by_backward
            balance[finding.sweep, quantity] += 1 if has_gained else -1
    paid: dict[Sweep, frozenset[str]] = {}
    for (sweep, quantity), votes in balance.items():
        if votes > 0 and quantity in _TRADEABLE_ACROSS_ROWS:
            paid[sweep] = paid.get(sweep, frozenset()) | {quantity}
    return paid


def _verdict(row: Evidence, rule: Rule, policy: Policy, reason: str) -> Verdict:
    finding, time = row.finding, row.finding.time
    is_regression = rule.outcome == "regressed"
    # A wrong result or an error fails whatever the settings are.
    can_be_excused = is_regression or rule.code == "vanished"
    is_named = policy.accepts(finding.id, finding.benchmark)
    is_exempt = is_named or finding.baseline is not None
    is_excused = (can_be_excused and is_exempt) or (is_regression and "all" in policy.advisory)
    is_doubtful = finding.is_stored and _could_be_overturned(row, rule)
    return Verdict(
        id=finding.id,
        benchmark=finding.benchmark,
        baseline=finding.baseline,
        verdict=rule.outcome,
        code=rule.code,
        fails=rule.fails and not is_excused,
        time=time.direction if time else None,
        ratio=time.ratio if time else None,
        base_seconds=finding.base_seconds,
        new_seconds=finding.new_seconds,
        base_host_seconds=finding.base_host_seconds,
        new_host_seconds=finding.new_host_seconds,
        interval=time.interval if time else None,
        detectable=time.detectable if time else None,
        rules_out=time.rules_out if time and rule.outcome == "unchanged" else None,
        reason=reason,
        rises=finding.moves.rises,
        falls=finding.moves.falls,
        explanations=_explanations(finding, policy.causes),
        checked=finding.checked,
        slower_kernel=finding.slower_kernel,
        untraced=finding.is_untraced,
        accepted=can_be_excused and is_named,
        suspect=is_doubtful and not is_exempt,
        base_commit=finding.base_commit,
        former_id=finding.former_id,
        base_error=finding.base_error,
        new_error=finding.new_error,
    )


def _could_be_overturned(row: Evidence, rule: Rule) -> bool:
    """Whether measuring a stored row again, side by side, could change what it comes to."""
    if rule.code not in ("slower", "more_memory", "slower_host", "count_rose", "maybe_slower"):
        return False
    could_be_paid = TRADEABLE if row.finding.gain == "possible" else ()
    return all(not each.is_exact or each.quantity in could_be_paid for each in row.rises)


def _reason(row: Evidence) -> str:
    finding, remarks = row.finding, [*row.finding.remarks]
    rises, doubts, falls = ([each.text for each in kind] for kind in finding.moves)
    time = [finding.time.text] if finding.time else []
    if row.faster_backward:
        remarks.append(f"its backward pass gained {duration(_seconds_gained(row.faster_backward))}")
    return "; ".join(filter(None, [*rises, *doubts, *time, *remarks, *falls]))


def _explanations(finding: Finding, most: int) -> tuple[str, ...]:
    if finding.former_id is None:
        return finding.explanations[:most]
    return (*finding.explanations[: most - 1], renaming_phrase(finding.former_id))
