"""The table that ends a run."""

from collections import defaultdict

from orchestrator.analysis.roofline import placement
from orchestrator.analysis.roofline.profile import Profile
from orchestrator.analysis.stats import stalls
from orchestrator.protocol.row import Row
from orchestrator.report import units
from orchestrator.report.columns import aligned_lines
from orchestrator.report.standing import standing

_HEADINGS = ("median", "p99", "spread", "throughput", "allocs", "timer", "checked")
_RIGHT_ALIGNED = {"median", "p99", "spread", "allocs"}
_MOST_REPEATS = 5


def table(rows: list[Row], skips: dict[str, str], profile: Profile | None = None) -> str:
    """Plain text, since ids must stay whole to be copied, however narrow the terminal."""
    ratios = _against_baselines(rows)
    places = {row["id"]: placement.place(row, profile) if profile else None for row in rows}
    cells = [
        [row["id"], *_figures(row), placement.cell(places[row["id"]]), ratios.get(row["id"], "")]
        for row in rows
    ]
    headings = ("id", *_HEADINGS, "roofline", "vs baselines")
    columns = [column for column in zip(headings, *cells, strict=True) if any(column[1:])]
    figures = [position for position, column in enumerate(columns) if column[0] in _RIGHT_ALIGNED]
    lines = aligned_lines(list(zip(*columns, strict=True)), right_aligned=figures)

    unchecked = [row for row in rows if "unchecked_reason" in row]
    remarks = [f"note: {row['id']}: not checked: {row['unchecked_reason']}" for row in unchecked]
    remarks += note_lines(rows)
    remarks += [f"note: {name}: {at.warning}" for name, at in places.items() if at and at.warning]
    remarks += [f"skipped: {name}: {reason}" for name, reason in skips.items()]
    return "\n\n".join("\n".join(part) for part in (lines, remarks) if part)


def _figures(row: Row) -> list[str]:
    stats = row["stats"]
    return [
        units.duration(row["seconds"]),
        units.duration(stats["p99"]),
        f"{stats['spread']:.1%}" if stats["count"] > 1 else "-",
        ", ".join(units.rates(row["throughput"])),
        str(row["counts"].get("allocations", "")),
        row["timer"] + (", host-bound" if row.get("host_bound") else ""),
        row["checked"],
    ]


def note_lines(rows: list[Row]) -> list[str]:
    """A note on the whole machine would otherwise be repeated for every row."""
    ids_by_note: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        for note in row.get("notes", ()):
            ids_by_note[note].append(row["id"])
    return [
        f"note: {name}: {note}"
        for note, ids in ids_by_note.items()
        for name in (ids if len(ids) <= _MOST_REPEATS else [f"{ids[0]} and {len(ids) - 1} more"])
    ]


def _against_baselines(rows: list[Row]) -> dict[str, str]:
    """Baseline time over ours. Our row is judged by its strongest competitor."""
    rivals: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row["baseline"] is not None:
            rivals[row["id"].partition("@")[0]].append(row)
    texts: dict[str, str] = {}
    for row in rows:
        # A launch that was only compiled did none of the work that its baseline did.
        alike = [
            rival
            for rival in rivals.get(row["id"], ())
            if (rival["timer"] == "compile-only") == (row["timer"] == "compile-only")
        ]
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
