"""The order of verdicts, and the words for one, that every format shares."""

from collections.abc import Sequence

from orchestrator.analysis.verdicts.finding import Move
from orchestrator.analysis.verdicts.verdict import Code, Verdict
from orchestrator.report import units

_ORDER = ("regressed", "inconclusive", "improved", "removed", "added", "unchanged")
# These say more than the verdict's own word, which is mostly "inconclusive".
_LABELS: dict[Code | None, str] = {
    "broken_on_both": "broken on both sides",
    "gate_failed": "failed a gate",
    "broke": "broke",
    "mended": "mended",
    "vanished": "vanished",
    "same_machine_code": "unchanged (not timed)",
    "trade_for_backward": "traded for a faster backward",
    "not_timed": "not timed",
    "not_measured": "not measured",
    "not_compared": "not compared",
}
_NOUNS = {
    "allocations": "allocation",
    "kernels": "kernel",
    "compilations": "compilation",
    "syncs": "sync",
    "graph_breaks": "graph break",
}
_TIMES_IN_PLACE_OF_PERCENT = 4  # "96% faster" hides that it is 26 times


def worst_first(verdicts: Sequence[Verdict]) -> list[Verdict]:
    def rank(v: Verdict) -> tuple[int, int, bool, float]:
        size = abs(v.ratio - 1) if v.ratio and is_notable(v) else 0
        return -v.exit_code, _ORDER.index(v.verdict), not v.suspect, -size

    return sorted(verdicts, key=rank)


def is_notable(verdict: Verdict) -> bool:
    """Whether something is known to have changed in it, or is suspected to have."""
    has_changed = verdict.verdict in ("regressed", "improved") or verdict.code in (
        "not_timed",
        "trade_for_backward",
    )
    return has_changed or verdict.command is not None


def label(verdict: Verdict) -> str:
    """Gives the word or two that stand for a verdict, and says why a regression does not fail."""
    word = _LABELS.get(verdict.code, verdict.verdict)
    if verdict.fails or not (verdict.verdict == "regressed" or verdict.code == "vanished"):
        return word
    if verdict.accepted:
        return f"{word} (accepted)"
    return f"{word} (advisory)" if verdict.baseline is None else f"{word} (baseline)"


def what_moved(verdict: Verdict) -> str:
    """Sums up a row's moves, as in "58% faster; 6% more memory". It holds no text of a user's."""
    others = dict.fromkeys(map(_amount, verdict.rises or verdict.falls))
    if verdict.ratio and (verdict.time in ("slower", "faster") or verdict.code == "trade"):
        time = _speed(verdict.ratio)
    elif others and verdict.time != "unclear":
        time = ""
    else:
        time = change(verdict.ratio)
    return "; ".join(filter(None, [time, ", ".join(filter(None, others))]))


def _speed(ratio: float) -> str:
    direction, factor = ("slower", ratio) if ratio > 1 else ("faster", 1 / ratio)
    if factor >= _TIMES_IN_PLACE_OF_PERCENT:
        return f"{_times(factor)} {direction}"
    return f"{_percent(abs(ratio - 1))} {direction}"


def _amount(move: Move) -> str:
    difference, has_risen = abs(move.after - move.before), move.after > move.before
    more = "more" if has_risen else "less"
    share = difference / move.before if move.before else None
    match move.quantity:
        case "check":
            return "no longer checked"
        case "error":
            return f"error {move.before:.2g} -> {move.after:.2g}"
        case "host" if share and share + 1 >= _TIMES_IN_PLACE_OF_PERCENT:
            return f"{_times(share + 1)} the host time"
        case "host" if share:
            return f"{_percent(share)} {more} host time"
        case "peak_bytes" if share and 0.01 <= share < 1:
            return f"{share:.0%} {more} memory"
        case "peak_bytes":
            return f"{units.size(difference)} {more} memory"
        case "spill_bytes":
            return f"{units.size(difference)} {more} spilled"
        case name if name in _NOUNS:
            noun = _NOUNS[name] if difference == 1 else f"{_NOUNS[name]}s"
            return f"{difference:.0f} {'more' if has_risen else 'fewer'} {noun}"
    return ""


def _times(factor: float) -> str:
    return f"{factor:.{0 if factor >= 10 else 1}f}x"


def _percent(share: float) -> str:
    return f"{share:.{0 if share >= 0.1 else 1}%}"


def change(ratio: float | None) -> str:
    """Formats a ratio as a signed percentage, or None as nothing."""
    return "" if ratio is None else f"{ratio - 1:+z.1%}"


def story(verdict: Verdict) -> list[str]:
    """Gives a verdict's reason and then its causes, one to a line."""
    return [one_line(text) for text in (verdict.reason, *verdict.explanations) if text]


def rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"


def one_line(text: str) -> str:
    """Spells out line breaks and terminal escapes, so that a user's text stays on its line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
