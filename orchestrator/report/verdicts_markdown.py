"""Verdicts for a pull request or a build's summary: regressions first, and the rest folded."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.report import verdicts_wording as wording


def as_markdown(verdicts: Sequence[Verdict], max_bytes: int | None = None) -> str:
    """To fit `max_bytes` of UTF-8, the least important rows are left out, and counted."""
    ordered = wording.worst_first(verdicts)
    whole = _page(ordered, len(ordered))
    if max_bytes is None or len(whole.encode()) <= max_bytes:
        return whole
    too_many = bisect_right(
        range(len(ordered)), max_bytes, key=lambda shown: len(_page(ordered, shown).encode())
    )
    return _page(ordered, max(too_many - 1, 0))


def _page(ordered: list[Verdict], shown: int) -> str:
    parts = [f"### Benchmarks: {wording.summary(ordered)}"]
    if warning := wording.warning(ordered):
        parts.append(f"> **{warning}**")
    parts += [_regression(v) for v in ordered[:shown] if v.verdict == "regressed"]
    if others := [v for v in ordered[:shown] if v.verdict != "regressed"]:
        title = f"Other rows ({len(others)})"
        parts += [f"<details><summary>{title}</summary>", _table(others), "</details>"]
    if shown < len(ordered):
        parts.append(f"Rows left out to fit the size limit: {len(ordered) - shown}.")
    return "\n\n".join(parts) + "\n"


def _regression(verdict: Verdict) -> str:
    label, change, precision, base, new, _ = wording.cells(verdict)
    figures = [change, f"{base} to {new}" if base and new else ""]
    if precision:
        figures.append(f"{wording.headings([verdict])[2]} {precision}")
    parts = [f"**{label}** {_code(verdict.id)}: {', '.join(filter(None, figures))}"]
    if story := wording.story(verdict):
        parts.append("\n".join(f"- {as_text(line)}" for line in story))
    if verdict.command:
        fence = _fence(verdict.command, 3)
        parts.append(f"{fence}sh\n{wording.one_line(verdict.command)}\n{fence}")
    return "\n\n".join(parts)


def _table(verdicts: list[Verdict]) -> str:
    rows = [("id", *wording.headings(verdicts), "why"), (":--", ":--", *["--:"] * 5, ":--")]
    for verdict in verdicts:
        why = [as_text(line) for line in wording.story(verdict)]
        if verdict.command:
            why.append(_code(verdict.command))
        rows.append((_code(verdict.id), *wording.cells(verdict), "<br>".join(why)))
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows
    )


def _code(text: str) -> str:
    fence = _fence(text, 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{wording.one_line(text)}{padding}{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def as_text(line: str) -> str:
    """A line that GitHub could take for markup, a link or a mention is set as code.

    Backslashes would not do, since they stop neither `@name` nor a bare address.
    """
    risky = re.search(r"[\\`*\[\]<&~$@#]|\b_|_\b|://|www\.|:\w+:|^\W|^\d+[.)]", line)
    return _code(line) if risky else line
