"""Arranges verdicts for reading: a block for each benchmark, with whatever is shared said once."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from orchestrator.analysis.verdicts.commands import ncu_command
from orchestrator.analysis.verdicts.verdict import Failure, Verdict
from orchestrator.report.units import duration
from orchestrator.report.verdicts import wording

# A number with its unit of time, but not a line's number or a part of a name.
_FIGURE = re.compile(r"(?<![\w:])\d[\d.]*(e[-+]?\d+)?( [mun]?s\b)?")
_TOLD_BY_A_FAILURE = ("broken_on_both", "gate_failed", "broke", "mended")
_ALL_BROKEN = ({"broke"}, {"gate_failed"}, {"broken_on_both"})
_LONGEST_ID = 80  # a longer one is easier to read with its parameters apart
_SPARE_NOTES = 3  # beyond those of one row, for rows whose causes are their own


# By a label and a cause's pattern, the title of the block that first gave that cause.
_FirstMentions = dict[tuple[str, str], str]


class _Remark(NamedTuple):
    """A reason or a cause that several rows may share, each with its own figures."""

    is_cause: bool
    pattern: str  # its text, with # in place of each figure
    occurrences: list[tuple[Verdict, str]]  # the worst row first


class Column(NamedTuple):
    heading: str
    cells: list[str]
    is_figure: bool = True


class Block(NamedTuple):
    """What is shown of one benchmark that has something to report, in any format."""

    labels: str  # of its rows, worst first
    title: str  # the row's id if there is one row, and otherwise the ids' common start
    constants: str  # the parameters that every listed row has
    columns: list[Column]  # none of them is empty
    notes: list[str]
    commands: list[str]  # the one that measures it again, and one that profiles its slower kernel
    folded: str  # says how many more rows are unchanged
    worst: Verdict


class Layout(NamedTuple):
    blocks: list[Block]  # worst first
    quiet: dict[str, str]  # by title, what is said of each benchmark with only unchanged rows


def layout(ordered: Sequence[Verdict]) -> Layout:
    """Groups verdicts by benchmark. `ordered` must have the worst verdict first."""
    by_benchmark: dict[str, list[Verdict]] = {}
    for verdict in ordered:
        by_benchmark.setdefault(_split_id(verdict.id)[0], []).append(verdict)
    found, first_mentions = Layout([], {}), _FirstMentions()
    for title, verdicts in by_benchmark.items():
        quiet = [each for each in verdicts if _is_quiet(each)]
        if listed := [each for each in verdicts if not _is_quiet(each)]:
            found.blocks.append(_block(title, listed, quiet, first_mentions))
        else:
            found.quiet[title] = unchanged(quiet)
    return found


def unchanged(verdicts: Sequence[Verdict]) -> str:
    """Counts unchanged rows, and says how much that proves."""
    quiet = [each for each in verdicts if _is_quiet(each)]
    counts = Counter(map(wording.label, quiet))
    parts = [", ".join(f"{count} {name}" for name, count in counts.items())]
    if bounds := [each.rules_out for each in quiet if each.rules_out is not None]:
        parts.append(f"at most {math.ceil(1000 * max(bounds)) / 10}% slower")
    if len(reasons := {each.reason for each in quiet}) == 1:
        parts.append(wording.one_line(reasons.pop()))
    return "; ".join(filter(None, parts))


def alike_failures(failures: Iterable[Failure]) -> list[list[Failure]]:
    """Groups the failures that differ only in their row and figures, with the failing first."""
    groups: dict[object, list[Failure]] = {}
    for each in sorted(failures, key=lambda each: not each.fails):
        key = each.fails, each.side if each.fails else None, _FIGURE.sub("#", each.summary)
        groups.setdefault(key, []).append(each)
    return list(groups.values())


def failure_title(alike: Sequence[Failure]) -> tuple[str, str]:
    """Gives the name for a group of like failures, and words to follow it.

    Several rows go by their benchmark's name.
    """
    count, first = len({each.id for each in alike}), alike[0].id
    sides = " and ".join(sorted({each.side for each in alike if each.side}))
    parts = [
        f"({count} failures alike)" if count > 1 else "",
        f"on {sides}" if sides else "",
        "" if alike[0].fails else "(not this change's fault)",
    ]
    return _split_id(first)[0] if count > 1 else first, " ".join(filter(None, parts))


def _is_quiet(verdict: Verdict) -> bool:
    return verdict.verdict == "unchanged" and not verdict.rises and not verdict.confirmation


def _split_id(row_id: str) -> tuple[str, dict[str, str]]:
    """Splits an id into its benchmark, and all that tells it from the benchmark's other rows."""
    case_id, _, baseline = row_id.partition("@")
    parts = case_id.split("/")
    if len(parts) < 3 or not all("=" in each for each in parts[2:-1]):  # as an imported one may be
        return row_id, {}
    named = (each.partition("=") for each in parts[2:-1])
    params = {unquote(name): unquote(value) for name, _, value in named}
    # A space keeps these two apart from a parameter of the same name.
    return "/".join(parts[:2]), params | {"measure ": parts[-1], "baseline ": unquote(baseline)}


def _block(
    title: str, listed: list[Verdict], quiet: list[Verdict], first_mentions: _FirstMentions
) -> Block:
    params = {each.id: _split_id(each.id)[1] for each in listed}
    names = list(dict.fromkeys(name for each in params.values() for name in each))
    varying = [name for name in names if len({each.get(name) for each in params.values()}) > 1]
    first = params[listed[0].id]
    constant = [n for n in names if n not in varying and (n, first[n]) != ("measure ", "steady")]
    has_whole_id = not varying and len(listed[0].id) <= _LONGEST_ID

    if len(listed) > 1 and not quiet and {each.code for each in listed} in _ALL_BROKEN:
        label, note = wording.label(listed[0]), f"all {len(listed)} rows"
        return Block(label, wording.one_line(title), "", [], [note], [], "", listed[0])
    labels = list(dict.fromkeys(map(wording.label, listed)))
    rows = sorted(listed, key=lambda v: (labels.index(wording.label(v)), _natural(params[v.id])))
    columns = [
        Column(
            wording.one_line(name.strip()),
            [wording.one_line(params[each.id].get(name, "")) for each in rows],
            is_figure=False,
        )
        for name in varying
    ]
    notes = _block_notes(
        title, listed, lambda verdict: _spelled(params[verdict.id], varying), first_mentions
    )
    return Block(
        title=wording.one_line(listed[0].id if has_whole_id else title),
        constants="" if has_whole_id else _spelled(first, constant),
        labels=", ".join(labels),
        columns=[each for each in (*columns, *_figures(rows)) if any(each.cells)],
        notes=notes,
        commands=next((_commands(each) for each in listed if each.command), []),
        folded=unchanged(quiet),
        worst=listed[0],
    )


def _spelled(params: dict[str, str], names: Iterable[str]) -> str:
    pairs = (f"{name.strip()}={params[name]}" for name in names if params.get(name))
    return wording.one_line(" ".join(pairs))


def _block_notes(
    title: str,
    listed: list[Verdict],
    name_of: Callable[[Verdict], str],
    first_mentions: _FirstMentions,
) -> list[str]:
    """Gives a block's reasons and causes. A cause that an earlier block gave is only counted."""
    notes: list[str] = []
    for label in dict.fromkeys(map(wording.label, listed)):
        own = []
        earlier: Counter[str] = Counter()
        for remark in _remarks([each for each in listed if wording.label(each) == label]):
            where = title
            if remark.is_cause:
                where = first_mentions.setdefault((label, remark.pattern), title)
            if where == title:
                own.append(remark)
            else:
                earlier[where] += 1
        notes += _notes(own, name_of, listed)
        notes += [
            f"{count} {'cause' if count == 1 else 'causes'} as in {wording.one_line(where)}, above"
            for where, count in earlier.items()
        ]
    return notes


def _natural(params: dict[str, str]) -> list[tuple[int, str]]:
    """Gives a sort key that puts 512 before 1024."""
    return [(len(text) if text.isdecimal() else 0, text) for text in params.values()]


def _figures(rows: list[Verdict]) -> Iterator[Column]:
    def times(seconds: Iterable[float | None]) -> list[str]:
        return ["" if each is None else duration(each) for each in seconds]

    yield Column("base", times(each.base_seconds for each in rows))
    yield Column("new", times(each.new_seconds for each in rows))
    if any(move.quantity == "host" for each in rows for move in each.rises + each.falls):
        yield Column("host base", times(each.base_host_seconds for each in rows))
        yield Column("host new", times(each.new_host_seconds for each in rows))
    if any(each.time != "same" for each in rows):
        yield Column("interval", [" to ".join(map(wording.change, v.interval or ())) for v in rows])
        noise = (None if each.interval else each.detectable for each in rows)
        yield Column("detectable", ["" if each is None else f"{each:.1%}" for each in noise])
    if len({wording.label(each) for each in rows}) > 1:
        yield Column("verdict", list(map(wording.label, rows)), is_figure=False)
    yield Column("change", list(map(wording.what_moved, rows)), is_figure=False)


def _remarks(rows: list[Verdict]) -> list[_Remark]:
    """Gathers the reasons that are alike, and then the causes."""
    found: dict[tuple[bool, str], _Remark] = {}

    def add(is_cause: bool, pattern: str, verdict: Verdict, text: str) -> None:
        occurrences = found.setdefault(
            (is_cause, pattern), _Remark(is_cause, pattern, [])
        ).occurrences
        if not occurrences or occurrences[-1][0] is not verdict:
            occurrences.append((verdict, text))
        elif pattern != text:  # a row's own causes are all distinct
            add(is_cause, text, verdict, text)

    for verdict in (each for each in rows if each.code not in _TOLD_BY_A_FAILURE):
        is_told_by_its_cells = verdict.verdict == "improved" and not verdict.confirmation
        if verdict.reason and not is_told_by_its_cells:
            add(False, _FIGURE.sub("#", verdict.reason), verdict, verdict.reason)
        # What differs between two times that may be the same is mostly noise.
        if verdict.code == "unclear" and not verdict.confirmation:
            continue
        for text in verdict.explanations:
            what_moved = text.partition(";")[0]
            add(True, _FIGURE.sub("#", what_moved), verdict, text)
    return sorted(found.values(), key=lambda each: each.is_cause)


def _notes(
    remarks: list[_Remark], name_of: Callable[[Verdict], str], listed: list[Verdict]
) -> Iterator[str]:
    """Yields a line for each remark, in the words of its worst row."""
    most = _SPARE_NOTES + max(len(wording.story(each)) for each in listed)
    for _, _, occurrences in remarks[:most]:
        verdict, text = occurrences[0]
        if len(occurrences) == len(listed) and all(other == text for _, other in occurrences):
            yield wording.one_line(text)
        else:
            more = f" and {len(occurrences) - 1} more" if len(occurrences) > 1 else ""
            yield f"{name_of(verdict)}{more}: {wording.one_line(text)}"
    if len(remarks) > most:
        yield f"{len(remarks) - most} more, of single rows, are in --format json"


def _commands(verdict: Verdict) -> list[str]:
    return [wording.one_line(each) for each in (verdict.command, ncu_command(verdict)) if each]
