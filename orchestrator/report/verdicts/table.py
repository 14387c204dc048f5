"""Verdicts for a terminal or a log. Nothing is wrapped or cut, so commands can be copied."""

from orchestrator.analysis.verdicts.verdict import Coverage, Failure, Judgement
from orchestrator.report.columns import aligned_lines
from orchestrator.report.verdicts import blocks, coverage, headline, wording

_MOST_QUIET_BENCHMARKS = 8  # more unchanged or added ones are only counted, to keep changes in view
_LINES_OF_A_SCREEN = 40


def as_table(judgement: Judgement) -> str:
    """Renders a judgement as plain text: the headline, the failures, then the worst rows first."""
    ordered = wording.worst_first(judgement.verdicts)
    outcome = headline.outcome(judgement)
    head = [outcome[0].upper() + outcome[1:], headline.tally(judgement)]
    found = blocks.layout(ordered)
    quiet = [f"{wording.one_line(title)}: {said}" for title, said in found.quiet.items()]
    if len(quiet) > _MOST_QUIET_BENCHMARKS:
        quiet = [f"{len(quiet)} benchmarks have only unchanged rows"]
    shown, added = found.blocks, [each for each in found.blocks if each.labels == "added"]
    if len(added) > _MOST_QUIET_BENCHMARKS:  # as when a change comes with its tests
        shown = [each for each in shown if each.labels != "added"]
        quiet.insert(0, f"{len(added)} benchmarks have added rows, which --format json lists")
    paragraphs = [
        head + headline.warnings(ordered),
        _left_out(judgement.coverage) if judgement.coverage else [],
        *map(_failure, blocks.alike_failures(judgement.failures)),
        *map(_block, shown),
        quiet,
    ]
    if sum(map(len, paragraphs)) > _LINES_OF_A_SCREEN:  # so the top has scrolled away
        paragraphs.append(head)
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _left_out(found: Coverage) -> list[str]:
    names, rest = coverage.unreached_names(found)
    lines = [coverage.skipped_line(found)]
    if names:
        lines += [coverage.UNREACHED, *(f"  {each}" for each in (*names, rest) if each)]
    return lines


def _failure(alike: list[Failure]) -> list[str]:
    """Sums up a group of like failures, whose whole messages went to standard error earlier."""
    title = wording.one_line(" ".join(filter(None, blocks.failure_title(alike))))
    summary = wording.one_line(alike[0].summary)
    return [title, f"  {summary}"] if title else [summary]


def _block(block: blocks.Block) -> list[str]:
    table = list(zip(*([each.heading, *each.cells] for each in block.columns), strict=True))
    figures = [number for number, each in enumerate(block.columns) if each.is_figure]
    body = [*aligned_lines(table, right_aligned=figures), *(f"- {note}" for note in block.notes)]
    if block.folded:
        body.append(f"- also {block.folded}")
    body += block.commands
    return [
        f"{block.labels}: {block.title}  {block.constants}".rstrip(),
        *(f"  {line}" for line in body),
    ]
