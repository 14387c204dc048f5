"""Verdicts for a pull request or a build's summary: what changed, and then the rest folded."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from orchestrator.analysis.verdicts.verdict import Coverage, Failure, Judgement, Verdict
from orchestrator.report.verdicts import blocks, coverage, headline, wording

# With these, the failures fill at most a third of a comment on GitHub.
_MOST_FAILURES = 5
_MOST_MESSAGE_BYTES = 4000
_LONGEST_NAME = 300


def as_markdown(judgement: Judgement, max_bytes: int | None = None) -> str:
    """Renders a judgement. To fit `max_bytes`, the least important rows are only counted."""
    ordered = wording.worst_first(judgement.verdicts)
    head = [f"### Benchmarks {headline.outcome(judgement)}", f"{headline.tally(judgement)}."]
    head += [f"> **{warning}**" for warning in headline.warnings(ordered)]
    if judgement.coverage:
        head += _left_out(judgement.coverage)
    head += _failures(blocks.alike_failures(judgement.failures))

    def page(shown: int) -> str:
        parts = [*head, *_rows(ordered[:shown])]
        if shown < len(ordered):
            parts.append(f"Rows left out to fit the size limit: {len(ordered) - shown}.")
        return "\n\n".join(parts) + "\n"

    whole = page(len(ordered))
    if max_bytes is None or len(whole.encode()) <= max_bytes:
        return whole
    too_many = bisect_right(range(len(ordered)), max_bytes, key=lambda n: len(page(n).encode()))
    return page(max(too_many - 1, 0))


def as_code_block(text: str, max_bytes: int) -> str:
    """Sets text as an indented block, which no text can end as it can a fenced one."""
    block = "\n".join(f"    {wording.one_line(line)}" for line in text.splitlines()).encode()
    if len(block) <= max_bytes:
        return block.decode()
    return f"{block[:max_bytes].decode(errors='ignore')}\n\nThe build's log has the rest."


def _left_out(found: Coverage) -> Iterator[str]:
    yield as_text(coverage.skipped_line(found)[: 2 * _LONGEST_NAME])
    names, rest = coverage.unreached_names(found)
    if names:
        yield coverage.UNREACHED
        yield "\n".join(f"- {_code(each[:_LONGEST_NAME])}" for each in names)
    if rest:
        yield rest


def _failures(groups: list[list[Failure]]) -> Iterator[str]:
    for alike in groups[:_MOST_FAILURES]:
        first, (name, whose) = alike[0], blocks.failure_title(alike)
        yield f"{_code(name[:_LONGEST_NAME]) if name else 'The run'} {whose}".rstrip() + ":"
        yield as_code_block(first.message if first.fails else first.summary, _MOST_MESSAGE_BYTES)
    if len(groups) > _MOST_FAILURES:
        yield f"The log has {len(groups) - _MOST_FAILURES} more kinds of failure."


def _rows(ordered: list[Verdict]) -> Iterator[str]:
    found = blocks.layout(ordered)
    rest: list[str] = []
    for block in found.blocks:
        if block.worst.fails or wording.is_notable(block.worst):
            yield from _block(block)
        else:
            rest += _block(block)
    if found.quiet:
        rest.append("\n".join(f"- {_code(n)}: {as_text(said)}" for n, said in found.quiet.items()))
    if rest:
        yield from ("<details><summary>Other benchmarks</summary>", *rest, "</details>")


def _block(block: blocks.Block) -> Iterator[str]:
    yield f"**{block.labels}** {_code(block.title)} {as_text(block.constants)}".rstrip()
    if columns := block.columns:
        rule = ["--:" if each.is_figure else ":--" for each in columns]
        heads, *body = zip(*(map(_cell, [c.heading, *c.cells]) for c in columns), strict=True)
        yield "\n".join(f"| {' | '.join(line)} |" for line in (heads, rule, *body))
    notes = list(block.notes)
    if block.folded:
        notes.append(f"also {block.folded}")
    if notes:
        yield "\n".join(f"- {as_text(note)}" for note in notes)
    for command in block.commands:
        fence = _fence(command, 3)
        yield f"{fence}sh\n{command}\n{fence}"


def _cell(text: str) -> str:
    is_plain = re.fullmatch(r"[\w%+.,;() >-]*", text) and "_" not in text and "www" not in text
    return (text if is_plain else as_text(text)).replace("|", r"\|")


def _code(text: str) -> str:
    fence = _fence(text, 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{wording.one_line(text)}{padding}{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def as_text(line: str) -> str:
    """Sets a line as code if GitHub could take it for markup, a link or a mention.

    Backslashes would not do, since they stop neither `@name` nor a bare address.
    """
    risky = re.search(r"[\\`*\[\]<&~$@#]|\b_|_\b|://|www\.|:\w+:|^\W|^\d+[.)]", line)
    return _code(line) if risky else line
