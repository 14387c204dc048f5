"""From the benchmarks that a suite declares and what the user selected, to the cases to measure."""

from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from orchestrator.errors import UsageError, suggestion
from orchestrator.protocol import ids
from orchestrator.protocol.cases import Case, Point, Spec, Tag
from orchestrator.protocol.catalog import MEASURES
from orchestrator.protocol.globs import names_case, names_implementation


class Selection(NamedTuple):
    """What the user has asked to measure. An empty field leaves nothing out."""

    groups: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    params: Mapping[str, list[str]] = MappingProxyType({})
    measures: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None  # which, from 1, of how many
    scripts: tuple[str, ...] = ()  # each a file or `-m MODULE`, with its arguments
    baselines: tuple[str, ...] = ()  # lines of a script's perf_report
    script_folder: str | None = None  # where stored rows' scripts ran, from the project's root
    unaffected: frozenset[str] = frozenset()  # the ids of the rows that --affected skips
    unstarted: frozenset[str] = frozenset()  # and the groups of the scripts that need not run


def row_id(case: Case, tag: Tag) -> str:
    return ids.row_id(case.id, tag)


class NoSuchBenchmark(UsageError):
    """Says that a filter matches nothing."""


def choose_groups(known: Iterable[str], selection: Selection) -> list[str]:
    """Returns those of the known groups that could hold something selected."""
    known = list(known)
    for group in selection.groups:
        if group not in known:
            raise UsageError(f"there is no group {group}. {suggestion(group, known)}")
    chosen = list(dict.fromkeys(selection.groups)) or known
    # A filter that spells its group out rules the others out.
    starts = {pattern.partition("/")[0] if "/" in pattern else "" for pattern in selection.filters}
    if starts and starts <= set(map(ids.safe, chosen)):
        return [group for group in chosen if ids.safe(group) in starts]
    return chosen


def expand(group: str, spec: Spec, cores: int) -> Iterator[Case]:
    """Yields a benchmark's cases: one for each point, count of threads and measure."""
    counts = dict.fromkeys(cores if each == "cores" else int(each) for each in spec.options.threads)
    bare_spec = spec._replace(points=())
    for point in spec.points:
        for threads in counts:
            stem = _stem(group, spec, point, threads)
            for measure in spec.options.measures:
                yield Case(f"{stem}/{measure}", group, bare_spec, point, measure, threads)


def select(cases: list[Case], selection: Selection) -> list[Case]:
    """Returns the cases that the filters, the measures and the shard leave in."""
    measures = selection.measures or MEASURES
    chosen = [case for case in cases if case.measure in measures and _matching(case, selection)]
    if selection.shard is None:
        return chosen
    # Dealt out by measure, since a start costs many times what a launch does.
    which, count = selection.shard
    by_cost = sorted(chosen, key=lambda case: (list(MEASURES).index(case.measure), case.id))
    dealt = {case.id for case in by_cost[which - 1 :: count]}
    return [case for case in chosen if case.id in dealt]


def refuse_mistyped(cases: list[Case], selection: Selection) -> None:
    """Raises if a filter, the measures or a parameter applies to none of these cases."""
    names = {name for case in cases for name in (case.id, case.spec.name)}
    for pattern in selection.filters:
        if not any(_matches(case, pattern) for case in cases):
            raise NoSuchBenchmark(f"no benchmark matches {pattern}. {suggestion(pattern, names)}")
    chosen = select(cases, selection._replace(shard=None))
    if cases and not chosen:
        declared = {case.measure for case in cases if _matching(case, selection)}
        raise UsageError(
            f"none of these benchmarks declares {' or '.join(selection.measures)}. "
            f"Their measures are: {', '.join(sorted(declared))}."
        )
    axes = {name for case in chosen for name in case.point.texts}
    for name in selection.params.keys() - axes:
        raise UsageError(f"no selected benchmark has a parameter {name}. {suggestion(name, axes)}")


def wants(case: Case, tag: Tag, selection: Selection) -> bool:
    """Whether the selection takes this implementation of the case."""
    return any(names_implementation(glob, row_id(case, tag)) for glob in _matching(case, selection))


def _matching(case: Case, selection: Selection) -> list[str]:
    return [pattern for pattern in selection.filters or ["*"] if _matches(case, pattern)]


def _matches(case: Case, pattern: str) -> bool:
    return names_case(pattern, case.id, case.spec.name)


def _stem(group: str, spec: Spec, point: Point, threads: int) -> str:
    parts = [ids.stem(group, spec.name, point.texts)]
    counts = {"threads": threads, "ranks": spec.options.ranks}
    return "/".join(parts + [f"{name}={count}" for name, count in counts.items() if count != 1])
