"""Verdicts for a terminal or a log. Nothing is wrapped or cut, so commands can be copied."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.report import verdicts_wording as wording
from orchestrator.report.columns import aligned_lines

_MOST_REPEATS = 5


def as_table(verdicts: Sequence[Verdict]) -> str:
    ordered = wording.worst_first(verdicts)
    table = [wording.headings(ordered), *map(wording.cells, ordered)]
    if not any(cells[-1] for cells in table[1:]):
        table = [cells[:-1] for cells in table]
    ids = ["id", *(wording.one_line(verdict.id) for verdict in ordered)]
    heading, *aligned = aligned_lines(
        [(*cells, name) for cells, name in zip(table, ids, strict=True)],
        right_aligned=range(1, len(table[0])),
    )

    # The rows with no story of their own mostly share what they say, so that is given once.
    plain = [verdict for verdict in ordered if not wording.is_notable(verdict)]
    shared = Counter((v.verdict, v.reason) for v in plain if v.reason)
    explained = Counter((v.verdict, text) for v in plain for text in v.explanations)
    shared.update({said: count for said, count in explained.items() if count > _MOST_REPEATS})

    lines = [heading]
    for verdict, line in zip(ordered, aligned, strict=True):
        lines.append(line)
        story = wording.story(verdict)
        if not wording.is_notable(verdict):
            own = (text for text in verdict.explanations if (verdict.verdict, text) not in shared)
            story = list(map(wording.one_line, own))
        lines += [f"    {text}" for text in story]
        if verdict.command:
            lines.append(f"    {wording.one_line(verdict.command)}")

    lines += ["", wording.summary(ordered)]
    lines += [
        f"    {count} {outcome}: {wording.one_line(text)}"
        for (outcome, text), count in shared.items()
    ]
    if warning := wording.warning(ordered):
        lines += ["", warning]
    return "\n".join(lines) + "\n"
