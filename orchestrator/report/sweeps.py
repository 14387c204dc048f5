"""A sweep as perf_report prints it: a line for each shape, and a column for each implementation."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.analysis.stats import stalls
from orchestrator.formats import cells
from orchestrator.protocol.row import Row
from orchestrator.report.columns import aligned_lines
from orchestrator.report.standing import can_be_ranked
from orchestrator.report.verdicts.markdown import as_text
from orchestrator.report.verdicts.wording import one_line

QUANTITIES = ("time", "rate")
_RATES = {"flops": (1e12, "TFLOP/s"), "bytes": (1e9, "GB/s"), "elements": (1e9, "Gelem/s")}
_OURS = "ours"


class Sweep(NamedTuple):
    """One benchmark's rows, by their shape and then by their implementation."""

    title: str
    axes: list[str]
    by_shape: dict[tuple[str, ...], dict[str, Row]]

    @property
    def rows(self) -> list[Row]:
        return [row for line in self.by_shape.values() for row in line.values()]

    @property
    def timers(self) -> str:
        return ", ".join(dict.fromkeys(row["timer"] for row in self.rows))

    @property
    def columns(self) -> list[str]:
        """The implementations' names, with the code under test first."""
        named = {name: row for line in self.by_shape.values() for name, row in line.items()}
        return sorted(named, key=lambda name: named[name]["baseline"] is not None)


def sweeps(rows: Iterable[Row]) -> list[Sweep]:
    """Groups rows by their benchmark, their measure and the names of their axes."""
    found: dict[tuple[object, ...], Sweep] = {}
    for row in rows:
        line = (
            "config" if "config" in row["params"] and "autotune" in row else row.get("line_param")
        )
        shape = {name: _text(value) for name, value in row["params"].items() if name != line}
        shape |= {
            name: str(n)
            for name in ("threads", "ranks")
            if (n := row["environment"].get(name, 1)) != 1
        }
        column = row["baseline"] or (_text(row["params"][line]) if line else _OURS)
        title = f"{row['group']}/{row['benchmark']}/{row['measure']}"
        sweep = found.setdefault((title, *shape), Sweep(title, list(shape), {}))
        sweep.by_shape.setdefault(tuple(shape.values()), {})[column] = row
    return list(found.values())


def as_table(rows: Iterable[Row], quantity: str) -> str:
    tables = []
    for sweep in sweeps(rows):
        table = list(_table(sweep, quantity))
        if len(sweep.columns) > 1:
            winners = ["fastest", *map(_fastest, sweep.by_shape.values())]
            table = [[*line, winner] for line, winner in zip(table, winners, strict=True)]
        table = [list(map(one_line, line)) for line in table]
        lines = aligned_lines(table, right_aligned=range(len(table[0])))
        tables.append("\n".join([f"{one_line(sweep.title)} (timer: {sweep.timers})", *lines, ""]))
    return "\n".join(tables)


def _fastest(line: dict[str, Row]) -> str:
    """Names one shape's fastest implementation, or none if they cannot all be ranked."""
    if not all(can_be_ranked(one, other) for one in line.values() for other in line.values()):
        return ""
    name = min(line, key=lambda name: stalls.call_cost(line[name]))
    is_alone_unchecked = line[name]["checked"] == "none" and any(
        row["checked"] != "none" for row in line.values()
    )
    return f"{name} (not checked)" if is_alone_unchecked else name


def as_markdown(rows: Iterable[Row], quantity: str) -> str:
    tables = []
    for sweep in sweeps(rows):
        heads, *body = (
            [as_text(one_line(cell)).replace("|", r"\|") for cell in line]
            for line in _table(sweep, quantity)
        )
        lines = ["| " + " | ".join(line) + " |" for line in (heads, ["--:"] * len(heads), *body)]
        tables.append("\n".join([f"**{as_text(one_line(sweep.title))}**", "", *lines, ""]))
    return "\n".join(tables)


def as_csv(rows: Iterable[Row], quantity: str) -> str:
    """Formats all the sweeps as one CSV table, which has the columns of each."""
    records = []
    for sweep in sweeps(rows):
        heads, *body = _table(sweep, quantity, as_numbers=True)
        records += [{"sweep": sweep.title} | dict(zip(heads, line, strict=True)) for line in body]
    heads, text = list(dict.fromkeys(name for each in records for name in each)), io.StringIO()
    lines = [heads, *([each.get(name, "") for name in heads] for each in records)]
    csv.writer(text).writerows([_for_spreadsheet(cell) for cell in line] for line in lines)
    return text.getvalue()


def _for_spreadsheet(cell: str) -> str:
    return cell if cells.as_number(cell, ".") is not None else cells.marked(cell)


def _table(sweep: Sweep, quantity: str, as_numbers: bool = False) -> Iterator[list[str]]:
    """Yields a sweep's headings, and then the cells of each shape."""
    unit, values = _figures(sweep.rows, quantity)
    ours, *rivals = sweep.columns
    yield [
        *sweep.axes,
        *(f"{name} ({unit})" for name in sweep.columns),
        *(f"speed-up over {name}" for name in rivals),
    ]
    for shape, line in sweep.by_shape.items():
        shown = [
            f"{values[line[name]['id']]:.{6 if as_numbers else 4}g}" if name in line else ""
            for name in sweep.columns
        ]
        gains = [_speed_up(line.get(ours), line.get(name), as_numbers) for name in rivals]
        yield [*shape, *shown, *gains]


def _speed_up(ours: Row | None, rival: Row | None, as_number: bool) -> str:
    if not (ours and rival and ours["seconds"] and can_be_ranked(ours, rival)):
        return ""
    ratio = stalls.call_cost(rival) / stalls.call_cost(ours)
    return f"{ratio:.2f}" if as_number else f"{ratio:.2f}x"


def _figures(rows: list[Row], quantity: str) -> tuple[str, dict[str, float]]:
    """Gives a unit, and each row's figure in it by id. A sweep with no rate is given in time."""
    if quantity == "rate":
        if all("reported" in row for row in rows):
            label = rows[0]["reported"]["label"] or "as reported"
            return label, {row["id"]: row["reported"]["value"] for row in rows}
        for kind, (scale, unit) in _RATES.items():
            if all(kind in row["throughput"] for row in rows):
                return unit, {row["id"]: row["throughput"][kind] / scale for row in rows}
    is_long = min(row["seconds"] for row in rows) >= 1e-3
    unit, scale = ("ms", 1e3) if is_long else ("us", 1e6)
    return unit, {row["id"]: row["seconds"] * scale for row in rows}


def _text(value: object) -> str:
    return "x".join(map(_text, value)) if isinstance(value, list) else str(value)
