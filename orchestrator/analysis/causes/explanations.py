"""Explains a change between two rows by what else moved."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.analysis.causes import ranking
from orchestrator.analysis.causes.cause import Change, first_names
from orchestrator.analysis.causes.kernel_names import shortened
from orchestrator.analysis.causes.ranking import has_higher_count, ranked
from orchestrator.analysis.stats import stalls
from orchestrator.analysis.stats.noise import log_ratio, median_over_fastest
from orchestrator.analysis.verdicts.comparability import PLATFORM
from orchestrator.protocol.catalog import JUDGED_COUNTS
from orchestrator.protocol.row import Row

_MOST_NAMES = 6  # of kernels or packages, so that a phrase fits on a line or two
_NOTHING_CLEAR = "no kernel, op or function moved by more than its own noise"
# The fastest sample is mentioned if its distance from the median moved by this log ratio, which is
# more than a quiet machine's noise.
_NOTABLE_SHIFT_OF_FASTEST = 0.1
_NOTABLE_RISE_OF_MEDIAN = 0.03  # a log ratio; under it, stalls may be the whole change
_COUNTS_IN_KERNEL_DETAILS = ("registers", "shared_bytes")  # a kernel's own cause names these
# Older stored rows lack these counts, so their absence says nothing about the change.
_NEWER_THAN_SOME_ROWS = ("peak_bytes", "syncs", "graph_breaks")
_SURROUNDINGS = ("driver", "os", "host", "cores", "throttled", "other_gpu_processes")


def explain(
    base: Row, new: Row, ratio: float | None = None, has_time_moved: bool = True
) -> tuple[str, ...]:
    """Lists what differs between two rows, from the code's behaviour out to its surroundings.

    The judged counts are left out, since a verdict's reason already gives their moves. If the time
    moved and no cause is clear, a phrase says so.
    """
    before, after = base["environment"], new["environment"]
    causes = ranked(base, new, ratio)
    has_details = "kernel_details" in base and "kernel_details" in new
    platform = [
        {n: v for n, v in each.get("versions", {}).items() if n in PLATFORM}
        for each in (before, after)
    ]
    stalls_explain = _stalls_are_most_of_it(base, new)
    main = (
        *causes[:1],
        *_changed(platform[0], platform[1], prefix="version of "),
        *_changed(base.get("autotune", {}), new.get("autotune", {}), "autotune choice of "),
        *causes[1:],
    )
    of_stalls = tuple(_stalls(base, new))
    if stalls_explain:
        main = (*of_stalls, *main)
    was_searched = has_time_moved and "host_details" in base and "host_details" in new
    if not main and was_searched and ranking.has_moved(ranking.change_of(base, new, ratio)):
        main = (*_versions(before.get("versions", {}), after.get("versions", {})), _NOTHING_CLEAR)
    others = (
        *of_stalls,  # a phrase that comes twice keeps its first place
        *_fastest_sample(base, new),
        *_counts(base["counts"], new["counts"], _COUNTS_IN_KERNEL_DETAILS if has_details else ()),
        *(() if has_details else _kernel_names(base, new)),
        *_source(base, new),
        *_versions(before.get("versions", {}), after.get("versions", {})),
        *_changed(before.get("precision", {}), after.get("precision", {})),
        *_changed(before.get("clocks", {}), after.get("clocks", {})),
        *_changed({name: was for name, was in before.items() if name in _SURROUNDINGS}, after),
    )
    return tuple(dict.fromkeys((*main, *others)))


def explain_host(base: Row, new: Row) -> tuple[str, ...]:
    """Lists the causes of a change in `host_seconds`, the time that a GPU call takes to return."""
    rows: tuple[Mapping[str, Any], ...] = base, new
    change = Change(*(row.get("host_seconds") or row["seconds"] for row in rows))
    before, after = (row["environment"].get("versions", {}) for row in (base, new))
    found = (
        *ranking.ranked_on_host(base, new, change),
        *_changed(before, after, "version of "),
    )
    python_calls = {name: n for name, n in base["counts"].items() if name == "python_calls"}
    return (*(found or [_NOTHING_CLEAR]), *_changed(python_calls, new["counts"]))


def explain_uncompared(base: Row, new: Row) -> tuple[str, ...]:
    """Lists the counts and kernel names that differ between rows with incomparable times."""
    return (*_changed(base["counts"], new["counts"]), *_kernel_names(base, new))


def _stalls_are_most_of_it(base: Row, new: Row) -> bool:
    by_stalls = log_ratio(stalls.stall_factor(base), stalls.stall_factor(new))
    by_median = log_ratio(base["seconds"], new["seconds"])
    if (by_stalls < 0 and by_median > _NOTABLE_RISE_OF_MEDIAN) or has_higher_count(base, new):
        return False  # the row got worse by something else
    return abs(by_stalls) > abs(by_median) / 2


def _stalls(base: Row, new: Row) -> Iterator[str]:
    if stalls.stalls_differ(base, new):
        before, after = (f"{stalls.stall_factor(row):.2f}x" for row in (base, new))
        yield f"some calls stall; the mean over the median: {before} -> {after}"


def _changed(
    before: Mapping[str, object], after: Mapping[str, object], prefix: str = ""
) -> Iterator[str]:
    """Yields "name: before -> after" for each key that both have, with different values."""
    for name in sorted(before.keys() & after.keys()):
        if before[name] != after[name]:
            yield f"{prefix}{name}: {before[name]} -> {after[name]}"


def _fastest_sample(base: Row, new: Row) -> Iterator[str]:
    """Reports the fastest sample if it moved unlike the median, as it does on a busy machine."""
    before, after = base["stats"]["min"], new["stats"]["min"]
    if (
        before > 0
        and abs(median_over_fastest(new) - median_over_fastest(base)) > _NOTABLE_SHIFT_OF_FASTEST
    ):
        yield f"the fastest sample moved {after / before - 1:+.1%}"


def _counts(
    before: dict[str, int], after: dict[str, int], left_out: tuple[str, ...]
) -> Iterator[str]:
    yield from _changed(
        {n: count for n, count in before.items() if n not in JUDGED_COUNTS + left_out}, after
    )
    for name in (each for each in JUDGED_COUNTS if each not in _NEWER_THAN_SOME_ROWS):
        if (name in before) != (name in after):
            yield f"{name}: {before.get(name, 'not counted')} -> {after.get(name, 'not counted')}"


def _kernel_names(base: Row, new: Row) -> Iterator[str]:
    if "kernel_names" in base and "kernel_names" in new:
        yield from _came_and_went("kernels", set(base["kernel_names"]), set(new["kernel_names"]))


def _source(base: Row, new: Row) -> Iterator[str]:
    if "source" in base and "source" in new and base["source"]["digest"] != new["source"]["digest"]:
        yield f"the benchmark's own source changed: {new['source']['file']}"


def _versions(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    """Yields the changes in packages other than Python, torch, Triton and CUDA."""
    yield from _changed(
        {n: v for n, v in before.items() if n not in PLATFORM}, after, "version of "
    )
    if before and after:
        yield from _came_and_went("packages", set(before), set(after))


def _came_and_went(kind: str, before: set[str], after: set[str]) -> Iterator[str]:
    for label, names in (("added", after - before), ("gone", before - after)):
        if names:
            shown = [shortened(name) for name in sorted(names)]
            yield f"{kind} {label}: {first_names(shown, _MOST_NAMES)}"
