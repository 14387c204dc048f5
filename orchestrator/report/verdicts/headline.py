"""The first lines of a comparison: its outcome, what failed it, and what it could not tell."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.analysis.verdicts.verdict import Code, Judgement, Verdict, unpaired_rows
from orchestrator.report.verdicts import wording

UNTRACED = "timed without CUPTI, which could not trace"
_WHAT_FAILED: dict[Code | None, str] = {
    "gate_failed": "failed a gate",
    "broke": "broke",
    "vanished": "vanished",
    "slower": "got slower",
    "incomparable": "can no longer be compared",
    "lost_check": "lost the check of the result",
    "less_accurate": "got less accurate",
    "more_memory": "took more memory",
    "slower_host": "took more host time",
    "count_rose": "did more work with no clear gain in time",
}


def outcome(judgement: Judgement) -> str:
    """Sums up a judgement, as in "failed: 4 rows got slower". It holds no text of a user's."""
    failing = Counter(
        _WHAT_FAILED.get(each.code, "regressed")
        for each in wording.worst_first(judgement.verdicts)
        if each.fails
    )
    parts = [f"{wording.rows(count)} {what}" for what, count in failing.items()]
    ids = {each.id for each in judgement.verdicts}
    others = [each for each in judgement.failures if each.fails and each.id not in ids]
    if others and not any(each.code == "broke" for each in judgement.verdicts):  # as their cause
        parts.insert(0, "1 error" if len(others) == 1 else f"{len(others)} errors")
    if judgement.stopped_by:
        return f"stopped early: {', '.join(parts) or 'no failure so far'}"
    return f"failed: {', '.join(parts)}" if parts else "passed"


def tally(judgement: Judgement) -> str:
    """Counts every row once by its label, and then those whose evidence has a gap."""
    verdicts = judgement.verdicts
    counts = Counter(map(wording.label, wording.worst_first(verdicts)))
    labels = ", ".join(f"{count} {name}" for name, count in counts.items()) or "no rows"
    gaps = {
        "skipped": len(judgement.skips),
        "not checked": sum(each.checked == "none" for each in verdicts),
        UNTRACED: sum(each.untraced for each in verdicts),
    }
    return "; ".join([labels, *(f"{count} {gap}" for gap, count in gaps.items() if count)])


def warnings(verdicts: Sequence[Verdict]) -> list[str]:
    """Lists what a reader must not miss, though nothing fails for it."""
    found = []
    if unmeasured := sum(each.code == "not_measured" for each in verdicts):
        found.append(
            f"NOT MEASURED: the budget was spent before {unmeasured} row(s) were timed or checked. "
            "Raise --budget, or select fewer rows."
        )
    if unpaired := Counter(each.verdict for each in unpaired_rows(verdicts)):
        found.append(
            f"NOT COMPARED: {unpaired['removed']} removed and {unpaired['added']} added row(s) "
            "could not be paired. If they are the same benchmarks under other names or values, a "
            "slowdown would not show here. ab --same-suite runs the new benchmarks on both sides."
        )
    return found
