"""Explains a change between two rows by what else moved."""

from collections.abc import Iterator, Mapping

from orchestrator.analysis.stats import stalls
from orchestrator.analysis.stats.noise import hindrance
from orchestrator.protocol.catalog import JUDGED_COUNTS
from orchestrator.protocol.row import Row

# A phase is named if it moved by this much of itself, and by this much of the whole row.
_PHASE_CHANGE, _PHASE_SHARE = 0.04, 0.01
_MOST_NAMES = 6
_LONGEST_NAME = 120  # that of a C++ template can fill a screen
_OTHER_STORY = 0.1
_SURROUNDINGS = ("driver", "os", "host", "cores", "throttled", "other_gpu_processes")


def explain(base: Row, new: Row) -> tuple[str, ...]:
    """Phrases, from the code's own behaviour out to its surroundings.

    The judged counts are left to `counts`, whose moves are a verdict's reason.
    """
    before, after = base["environment"], new["environment"]
    return (
        *_stalls(base, new),
        *_fastest_sample(base, new),
        *_phases(base, new),
        *_counts(base["counts"], new["counts"]),
        *_changed(base.get("autotune", {}), new.get("autotune", {}), "autotune choice of "),
        *_kernel_names(base, new),
        *_source(base, new),
        *_versions(before.get("versions", {}), after.get("versions", {})),
        *_changed(before.get("precision", {}), after.get("precision", {})),
        *_changed(before.get("clocks", {}), after.get("clocks", {})),
        *_changed({name: was for name, was in before.items() if name in _SURROUNDINGS}, after),
    )


def explain_uncompared(base: Row, new: Row) -> tuple[str, ...]:
    """For rows whose times cannot be compared: all that their counts say."""
    return (*_changed(base["counts"], new["counts"]), *_kernel_names(base, new))


def _stalls(base: Row, new: Row) -> Iterator[str]:
    if stalls.stalls_differ(base, new):
        before, after = (f"{stalls.stall_factor(row):.2f}x" for row in (base, new))
        yield f"some calls stall; the mean over the median: {before} -> {after}"


def _changed(
    before: Mapping[str, object], after: Mapping[str, object], prefix: str = ""
) -> Iterator[str]:
    for name in sorted(before.keys() & after.keys()):
        if before[name] != after[name]:
            yield f"{prefix}{name}: {before[name]} -> {after[name]}"


def _fastest_sample(base: Row, new: Row) -> Iterator[str]:
    """Named when it tells another story than the median, as it does beside a busy neighbour."""
    before, after = base["stats"]["min"], new["stats"]["min"]
    if before > 0 and abs(hindrance(new) - hindrance(base)) > _OTHER_STORY:
        yield f"the fastest sample moved {after / before - 1:+.1%}"


def _phases(base: Row, new: Row) -> Iterator[str]:
    before, after = base["phases"], new["phases"]
    if not before or not after:
        return
    moves = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    moved = [
        name
        for name, move in moves.items()
        if abs(move) > max(_PHASE_SHARE * base["seconds"], _PHASE_CHANGE * before.get(name, 0))
    ]
    for name in sorted(moved, key=lambda name: -abs(moves[name]))[:_MOST_NAMES]:
        old, now = (_milliseconds(phases.get(name)) for phases in (before, after))
        yield f"phase {name}: {old} -> {now}"


def _milliseconds(seconds: float | None) -> str:
    return "absent" if seconds is None else f"{float(f'{seconds * 1e3:.4g}'):g} ms"


def _counts(before: dict[str, int], after: dict[str, int]) -> Iterator[str]:
    yield from _changed({n: count for n, count in before.items() if n not in JUDGED_COUNTS}, after)
    for name in JUDGED_COUNTS:
        if (name in before) != (name in after):
            yield f"{name}: {before.get(name, 'not counted')} -> {after.get(name, 'not counted')}"


def _kernel_names(base: Row, new: Row) -> Iterator[str]:
    if "kernel_names" in base and "kernel_names" in new:
        yield from _came_and_went("kernels", set(base["kernel_names"]), set(new["kernel_names"]))


def _source(base: Row, new: Row) -> Iterator[str]:
    if "source" in base and "source" in new and base["source"]["digest"] != new["source"]["digest"]:
        yield f"the benchmark's own source changed: {new['source']['file']}"
    for side, row in (("base", base), ("new", new)):
        if row["dirty"]:
            yield f"the {side} run had uncommitted changes"


def _versions(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    yield from _changed(before, after, "version of ")
    if before and after:
        yield from _came_and_went("packages", set(before), set(after))


def _came_and_went(kind: str, before: set[str], after: set[str]) -> Iterator[str]:
    for label, names in (("added", after - before), ("gone", before - after)):
        if names:
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            shown = map(_shortened, sorted(names)[:_MOST_NAMES])
            yield f"{kind} {label}: {', '.join(shown)}{more}"


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."
