"""What the page says in words of one row's latest reading."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TypedDict

from orchestrator.protocol.catalog import JUDGED_COUNTS
from orchestrator.protocol.row import Row
from orchestrator.report import units
from orchestrator.report.page import groupings, optional_fields

IN_PLACE = "in-place"  # as a row's timer
_NOT_RECORDED = "not recorded"
# Each phase is a median of its own, so parts that never overlap can still add up to a little more
# than their whole.
_OVERLAP_RATIO = 1.05


class Overlap(TypedDict):
    phase: str | None  # whose parts overlap; None where the row's own phases do
    text: str


def facts(row: Row) -> list[tuple[str, str]]:
    """Lists a row's details as pairs of a name and a text, without those that it lacks."""
    unchecked, source = row.get("unchecked_reason"), row.get("source")
    skew = row.get("rank_skew_seconds")
    counts = {name: count for name, count in row["counts"].items() if name != "peak_bytes"}
    uncounted = [name for name in JUDGED_COUNTS if name not in (*counts, "peak_bytes")]
    found = {
        "timer": row["timer"],
        "checked by": f"{row['checked']}: {unchecked}" if unchecked else row["checked"],
        "checked with": groupings.label(row.get("checked_params") or {}),
        "mean cost": "mean_seconds" in row and _duration(row["mean_seconds"]),
        "rates": ", ".join(units.rates(row["throughput"])),
        "host time": _host_time(row),
        "wall time": _wall_time(row),
        "rank skew": skew and _duration(skew),
        **{name.replace("_", " "): f"{count:,}" for name, count in counts.items()},
        f"counts {_NOT_RECORDED}": ", ".join(uncounted).replace("_", " "),
        "autotune": groupings.label(row.get("autotune") or {}),
        "source": source and f"{source['file']}:{source['line']}",
    }
    return [(name, str(value)) for name, value in found.items() if value]


def kernel_summary(row: Row) -> str | None:
    """Sums up a row's kernels in a sentence. Returns None if it can have none, as on a CPU."""
    kernels = optional_fields.kernels(row)
    if not kernels:
        if optional_fields.kernel_names(row):
            return f"The time of each kernel was {_NOT_RECORDED}."
        if not _is_steady_on_gpu(row):
            return None
        if row.get("kernel_names") == []:
            return "It launched no kernel."
        return f"Its kernels were {_NOT_RECORDED}."
    by_phase: defaultdict[str | None, float] = defaultdict(float)
    for kernel in kernels:
        by_phase[kernel["phase"]] += kernel["seconds"] or 0
    if not (total := sum(by_phase.values())):
        return f"The time of each kernel was {_NOT_RECORDED}."
    timed = sum(kernel["seconds"] is not None for kernel in kernels)
    summary = f"{_counted(timed, 'kernel')} took {_duration(total)}"
    if any(by_phase):
        summary += ": " + ", ".join(
            f"{phase or 'other'} {_duration(seconds)} ({seconds / total:.0%})"
            for phase, seconds in by_phase.items()
        )
    return f"{summary}. Shares are of that sum." if timed > 1 else f"{summary}."


def overlaps(row: Row) -> Iterator[Overlap]:
    """Yields the phases whose parts add up to more than the phase itself."""
    sums: defaultdict[str | None, float] = defaultdict(float)
    for name, seconds in row["phases"].items():
        sums[name.partition(".")[0] if "." in name else None] += seconds
    for phase, total in sums.items():
        whole = row["seconds"] if phase is None else row["phases"].get(phase, total)
        if total > _OVERLAP_RATIO * whole:
            parts = "The phases" if phase is None else f"The parts of {phase}"
            text = f"{parts} overlap: they add up to {_duration(total)}, within {_duration(whole)}."
            yield Overlap(phase=phase, text=text)


def with_micro_sign(sentence: str) -> str:
    """Writes "us" with a micro sign, as the charts' axes do. Stored notes are in ASCII."""
    return re.sub(r"(?<=\d )us\b", "µs", sentence)


def _host_time(row: Row) -> str | None:
    seconds = optional_fields.host_seconds(row)
    if seconds is None:
        return _NOT_RECORDED if _is_steady_on_gpu(row) else None
    text = _duration(seconds)
    if len(each := optional_fields.process_host_seconds(row)) > 1:
        text += f" ({_duration(min(each))} to {_duration(max(each))} in {len(each)} processes)"
    return f"{text}, longer than the device takes" if seconds > row["seconds"] else text


def _wall_time(row: Row) -> str | None:
    if not (seconds := row.get("wall_seconds")):
        return None
    return f"{_duration(seconds)}, host-bound" if row.get("host_bound") else _duration(seconds)


def _is_steady_on_gpu(row: Row) -> bool:
    return row["measure"] == "steady" and row["environment"].get("device") == "cuda"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _duration(seconds: float) -> str:
    return with_micro_sign(units.duration(seconds))
