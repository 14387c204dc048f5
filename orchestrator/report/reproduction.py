"""A stored row beside a fresh one, and what differs between the places they were measured in."""

from collections.abc import Iterator, Mapping

from orchestrator.analysis.verdicts.comparability import why_not_comparable
from orchestrator.protocol.row import Row
from orchestrator.report import units
from orchestrator.report.columns import aligned_lines
from orchestrator.report.verdicts import wording

_ABSENT = "-"


def side_by_side(stored: Row, fresh: Row) -> str:
    """Formats both rows' figures as a table, followed by what differs in their conditions."""
    before, after = _figures(stored), _figures(fresh)
    table = [("", "stored", "fresh")]
    table += [
        (name, before.get(name, _ABSENT), after.get(name, _ABSENT)) for name in before | after
    ]
    lines = [stored["id"], *aligned_lines(table, right_aligned=(1, 2)), ""]

    if reason := why_not_comparable(stored, fresh):
        lines.append(reason)
    elif stored["seconds"]:
        lines.append(
            f"fresh against stored: {wording.change(fresh['seconds'] / stored['seconds'])}"
        )
    if differences := list(_differences(stored, fresh)):
        lines += ["what differs here (stored -> fresh):", *(f"  {each}" for each in differences)]
    else:
        lines.append("the commit, the machine and the software are as they were")
    lines += [f"note: {note}" for note in fresh.get("notes", [])]
    return "\n".join(map(wording.one_line, lines))


def _figures(row: Row) -> dict[str, str]:
    stats = row["stats"]
    return {
        "median": units.duration(row["seconds"]),
        "min": units.duration(stats["min"]),
        "p99": units.duration(stats["p99"]),
        "spread": f"{stats['spread']:.1%}",
        "samples": str(stats["count"]),
        "timer": row["timer"],
        "checked": row["checked"],
        **{f"phase {name}": units.duration(seconds) for name, seconds in row["phases"].items()},
        **{name: str(count) for name, count in row["counts"].items()},
    }


def _differences(stored: Row, fresh: Row) -> Iterator[str]:
    before, after = _circumstances(stored), _circumstances(fresh)
    for name in before | after:
        if before.get(name) != after.get(name):
            yield f"{name}: {before.get(name, 'absent')} -> {after.get(name, 'absent')}"
    if stored["dirty"] and fresh["dirty"]:
        yield "both had uncommitted changes, which may not be the same ones"


def _circumstances(row: Row) -> dict[str, object]:
    changes = " with uncommitted changes" if row["dirty"] else ""
    found: dict[str, object] = {"commit": f"{(row['commit'] or 'unknown')[:10]}{changes}"}
    if source := row.get("source"):
        found[f"digest of {source['file']}"] = source["digest"]
    recorded = {
        **row["environment"],
        **{k: row.get(k) for k in ("seed", "autotune", "kernel_names")},
    }
    for name, value in recorded.items():
        if isinstance(value, Mapping):
            found |= {f"{name}.{part}": each for part, each in value.items()}
        elif value not in (None, []):
            found[name] = value
    return found
