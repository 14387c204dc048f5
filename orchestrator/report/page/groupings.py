"""Finds the rows that belong on one chart. A row is named by its position in the list."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from orchestrator.analysis.stats.stalls import call_cost
from orchestrator.protocol.row import Row
from orchestrator.report.standing import Standing, standing


class Line(TypedDict):
    baseline: str | None
    points: list[tuple[float, int]]  # the parameter's value, and the row


class Sweep(TypedDict):
    axis: str
    fixed: str  # the other parameters
    lines: list[Line]


class Contest(TypedDict):
    """One case's implementations: the code under test and its baselines."""

    row: int | None  # the code under test, which is skipped if it needs a GPU and there is none
    rivals: list[int]  # its baselines, strongest first
    standing: Standing | None  # against the strongest


class _Chart(NamedTuple):
    axis: str
    fixed: str
    kind: tuple[object, ...]


def sweeps(rows: Sequence[Row]) -> list[Sweep]:
    """Finds a chart for each numeric parameter that varies while all else stays the same.

    The longest come first.
    """
    charts: dict[_Chart, dict[str | None, dict[float, int]]] = defaultdict(dict)
    for position, row in sorted(enumerate(rows), key=lambda pair: pair[1]["id"]):
        values = axes(row)
        for axis, value in values.items():
            if type(value) in (int, float):
                fixed = label({name: each for name, each in values.items() if name != axis})
                lines = charts[_Chart(axis, fixed, (*_kind(row), row["commit"]))]
                lines.setdefault(row["baseline"], {})[value] = position
    found = [
        Sweep(
            axis=chart.axis,
            fixed=chart.fixed,
            lines=[Line(baseline=tag, points=sorted(each.items())) for tag, each in lines.items()],
        )
        for chart, lines in charts.items()
        if any(len(points) > 1 for points in lines.values())
    ]
    return sorted(found, key=lambda sweep: -max(len(line["points"]) for line in sweep["lines"]))


def contests(rows: Sequence[Row]) -> list[Contest]:
    """Finds each case that had several implementations in one run, timed in the same way."""
    cases = defaultdict(list)
    for position, row in enumerate(rows):
        cases[*_kind(row), row["run"], label(axes(row))].append(position)
    found = []
    for positions in cases.values():
        rivals = [each for each in positions if rows[each]["baseline"] is not None]
        rivals.sort(key=lambda each: call_cost(rows[each]))
        if rivals and len(positions) > 1:
            own = next((each for each in positions if each not in rivals), None)
            best = call_cost(rows[rivals[0]])
            result = None if own is None else standing(call_cost(rows[own]), best)
            found.append(Contest(row=own, rivals=rivals, standing=result))
    return found


def distinctions(rows: Sequence[Row]) -> list[str]:
    """Gives each row a label that tells it from others of its name, parameters and machine."""
    names = [
        (machine(r), r["benchmark"], label(axes(r)), r["measure"], r["baseline"]) for r in rows
    ]
    traits = list(map(_traits, rows))
    seen: dict[object, set[object]] = defaultdict(set)
    for name, own in zip(names, traits, strict=True):
        for trait, value in own.items():
            seen[name, trait].add(value)
    return [
        label(
            {trait: value for trait, value in own.items() if value and len(seen[name, trait]) > 1}
        )
        for name, own in zip(names, traits, strict=True)
    ]


def axes(row: Row) -> dict[str, Any]:
    """Gives a row's parameters, with its threads and ranks as two more."""
    values = dict(row["params"])
    for name in ("threads", "ranks"):
        values.setdefault(name, row["environment"].get(name) or 1)
    return values


def label(values: Mapping[str, object]) -> str:
    """Formats values as "a=1, b=2". As in an id, one thread and one rank are left out."""
    return ", ".join(
        f"{name}={value}"
        for name, value in values.items()
        if not (name in ("threads", "ranks") and value == 1)
    )


def machine(row: Row) -> str:
    environment = row["environment"]
    gpu = environment.get("gpu") if environment.get("device") == "cuda" else None
    return " on ".join(filter(None, (gpu, environment.get("cpu")))) or "hardware not recorded"


def _traits(row: Row) -> dict[str, object]:
    settings = {name: row["environment"].get(name) for name in ("cache", "target", "bytecode")}
    return {"group": row["group"], "timer": row["timer"], **settings}


def _kind(row: Row) -> tuple[object, ...]:
    cache = row["environment"].get("cache")
    return row["group"], row["benchmark"], row["measure"], row["timer"], cache, machine(row)
