"""The order, cells and sentences that the table and markdown share."""

import math
from collections import Counter
from collections.abc import Sequence

from orchestrator.analysis.paired.untimed import NOT_TIMED
from orchestrator.analysis.verdicts.verdict import UNMEASURED, Verdict, unpaired_rows
from orchestrator.report.units import duration

_ORDER = ("regressed", "inconclusive", "improved", "removed", "added", "unchanged")


def worst_first(verdicts: Sequence[Verdict]) -> list[Verdict]:
    def rank(v: Verdict) -> tuple[int, bool, bool, float]:
        size = abs(v.ratio - 1) if v.ratio and is_notable(v) else 0
        return _ORDER.index(v.verdict), not v.fails, not v.suspect, -size

    return sorted(verdicts, key=rank)


def is_notable(verdict: Verdict) -> bool:
    """Whether it has a story of its own to tell."""
    has_changed = verdict.verdict in ("regressed", "improved") or NOT_TIMED in verdict.reason
    return has_changed or verdict.command is not None


def label(verdict: Verdict) -> str:
    if verdict.verdict != "regressed" or verdict.fails:
        return verdict.verdict
    return "regressed (accepted)" if verdict.accepted else "regressed (baseline)"


def summary(verdicts: Sequence[Verdict]) -> str:
    """Of verdicts that are in order."""
    counts = Counter(map(label, verdicts))
    return ", ".join(f"{count} {name}" for name, count in counts.items()) or "no rows"


def warning(verdicts: Sequence[Verdict]) -> str | None:
    """What a reader must not miss, though nothing fails for it."""
    if unmeasured := sum(each.reason == UNMEASURED for each in verdicts):
        return (
            f"NOT MEASURED: the budget was spent before {unmeasured} row(s) were timed or checked. "
            "Raise --budget, or select fewer rows."
        )
    if not (unpaired := Counter(each.verdict for each in unpaired_rows(verdicts))):
        return None
    return (
        f"NOT COMPARED: {unpaired['removed']} removed and {unpaired['added']} added row(s) could "
        "not be paired. If they are the same benchmarks under other names or values, a slowdown "
        "would not show here. ab --same-suite runs the new benchmarks on both sides."
    )


def headings(verdicts: Sequence[Verdict]) -> tuple[str, ...]:
    precision = "interval" if any(v.interval for v in verdicts) else "detectable"
    return "verdict", "change", precision, "base", "new", "rules out"


def cells(verdict: Verdict) -> tuple[str, ...]:
    """One for each heading. None of them holds a user's text."""
    if verdict.interval:
        precision = " to ".join(map(change, verdict.interval))
    else:
        precision = "" if verdict.detectable is None else f"{verdict.detectable:.1%}"
    times = ("" if s is None else duration(s) for s in (verdict.base_seconds, verdict.new_seconds))
    bound = (
        "" if verdict.rules_out is None else f"over {math.ceil(1000 * verdict.rules_out) / 10:+}%"
    )
    return label(verdict), change(verdict.ratio), precision, *times, bound


def change(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio - 1:+z.1%}"


def story(verdict: Verdict) -> list[str]:
    """The reason, then what else moved."""
    return [one_line(text) for text in (verdict.reason, *verdict.explanations) if text]


def one_line(text: str) -> str:
    """With line breaks and terminal escapes spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
