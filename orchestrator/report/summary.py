"""The table that ends a run."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from orchestrator.analysis.roofline import placement
from orchestrator.analysis.roofline.profile import Profile
from orchestrator.analysis.stats import stalls
from orchestrator.protocol.row import Row
from orchestrator.report import units
from orchestrator.report.columns import aligned_lines
from orchestrator.report.standing import can_be_ranked, standing

_HEADINGS = ("median", "p99", "spread", "throughput", "allocs", "peak", "timer", "checked", "error")
_RIGHT_ALIGNED = {"median", "p99", "spread", "allocs", "peak", "error"}
_MOST_REPEATS = 5  # rows that get the same note; beyond that it is about the machine
_MOST_SKIPS = 40  # rows that are named for one reason, which is about a screen


def table(
    rows: list[Row],
    skips: dict[str, str],
    profile: Profile | None = None,
    unlisted: Sequence[Row] = (),
) -> str:
    """Formats the rows, then their notes and the skips. `unlisted` rows give only their notes.

    It is plain text, since ids must stay whole to be copied, however narrow the terminal.
    """
    ratios, left_out = _against_baselines(rows), {row["id"] for row in unlisted}
    places = {row["id"]: placement.place(row, profile) if profile else None for row in rows}
    cells = [
        [row["id"], *_figures(row), placement.cell(places[row["id"]]), ratios.get(row["id"], "")]
        for row in rows
        if row["id"] not in left_out
    ]
    headings = ("id", *_HEADINGS, "roofline", "vs baselines")
    columns = [column for column in zip(headings, *cells, strict=True) if any(column[1:])]
    figures = [position for position, column in enumerate(columns) if column[0] in _RIGHT_ALIGNED]
    lines = aligned_lines(list(zip(*columns, strict=True)), right_aligned=figures)

    remarks = note_lines(rows)
    remarks += [f"note: {name}: {at.warning}" for name, at in places.items() if at and at.warning]
    remarks += skip_lines(skips)
    return "\n\n".join("\n".join(part) for part in (lines, remarks) if part)


def by_speed_of_config(rows: list[Row]) -> Callable[[Row], tuple[int, float]]:
    """Gives a sort key that ranks the configs of a case, and leaves all else in its order."""
    cases = {
        row["id"]: re.sub(r"/config=[^/]*", "", row["id"]) if "autotune" in row else row["id"]
        for row in rows
    }
    places = {case: place for place, case in enumerate(dict.fromkeys(cases.values()))}
    return lambda row: (places[cases[row["id"]]], row["seconds"])


def _figures(row: Row) -> list[str]:
    stats = row["stats"]
    return [
        units.duration(row["seconds"]),
        units.duration(stats["p99"]),
        f"{stats['spread']:.1%}" if stats["count"] > 1 else "-",
        ", ".join(units.rates(row["throughput"])),
        str(row["counts"].get("allocations", "")),
        units.size(peak) if (peak := row["counts"].get("peak_bytes")) else "",
        row["timer"] + (", host-bound" if row.get("host_bound") else ""),
        row["checked"],
        f"{error:.1e}" if (error := row.get("error")) else "",
    ]


def note_lines(rows: list[Row]) -> list[str]:
    """Lists the rows' notes. One that many rows share is given once."""
    ids_by_note: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        if reason := row.get("unchecked_reason"):
            ids_by_note[f"not checked: {reason}"].append(row["id"])
        for note in row.get("notes", []):
            ids_by_note[note].append(row["id"])
    return [
        f"note: {name}: {note}"
        for note, ids in ids_by_note.items()
        for name in _each_or_counted(ids, _MOST_REPEATS)
    ]


def skip_lines(skips: dict[str, str]) -> list[str]:
    """Lists the skipped rows with their reasons. One that many rows share is given once."""
    ids_by_reason: dict[str, list[str]] = defaultdict(list)
    for name, reason in skips.items():
        ids_by_reason[reason].append(name)
    return [
        f"skipped: {name}: {reason}"
        for reason, ids in ids_by_reason.items()
        for name in _each_or_counted(ids, _MOST_SKIPS)
    ]


def _each_or_counted(ids: list[str], most: int) -> list[str]:
    return ids if len(ids) <= most else [f"{ids[0]} and {len(ids) - 1} more"]


def _against_baselines(rows: list[Row]) -> dict[str, str]:
    """Gives by id each baseline's time over ours, and our standing against the strongest."""
    rivals: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row["baseline"] is not None:
            rivals[row["id"].partition("@")[0]].append(row)
    texts: dict[str, str] = {}
    for row in rows:
        alike = [rival for rival in rivals.get(row["id"], ()) if can_be_ranked(rival, row)]
        if alike and row["seconds"]:
            costs = {rival["id"]: stalls.call_cost(rival) for rival in alike}
            own_cost = stalls.call_cost(row)
            texts |= {name: f"{cost / own_cost:.2f}x" for name, cost in costs.items()}
            best = min(alike, key=lambda rival: costs[rival["id"]])
            best_cost = costs[best["id"]]
            texts[row["id"]] = (
                f"{best_cost / own_cost:.2f}x, {standing(own_cost, best_cost)} {best['baseline']}"
            )
    return texts
