"""Builds rows from the times that another tool took."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from orchestrator.analysis.stats.summary import summarise
from orchestrator.errors import UsageError
from orchestrator.protocol.row import FORMAT, Environment, Row

# pytest-benchmark can keep a million, which is more than a line of a results file holds.
_MOST_SAMPLES = 1000


@dataclass(frozen=True)
class Reading:
    """What another tool measured of one benchmark. It becomes a row."""

    benchmark: str
    samples: Sequence[float]  # in seconds
    params: Mapping[str, Any] = field(default_factory=dict)
    baseline: str | None = None
    work: Mapping[str, float] = field(default_factory=dict)  # of one call
    counts: Mapping[str, int] = field(default_factory=dict)
    environment: Environment = field(default_factory=Environment)


@dataclass(frozen=True)
class Origin:
    """What the readings of one run have in common."""

    tool: str
    group: str
    started: datetime  # taken as UTC if it has no zone
    commit: str | None = None
    dirty: bool = False
    is_dated: bool = True  # otherwise `started` is the file's time, which a copy changes


def run_of(origin: Origin, readings: Sequence[Reading]) -> list[Row]:
    """Makes a run whose id depends only on its readings, so a second import recognises it."""
    rows = rows_of(origin, readings, run_id="")
    # Rounded and sorted, since a spreadsheet keeps 15 digits and its user may sort the lines.
    times = sorted((r["id"], f"{r['seconds']:.9g}", r["environment"].get("gpu", "")) for r in rows)
    date = in_utc(origin.started) if origin.is_dated else None
    run_id = run_id_from([origin.commit, date, times])
    for row in rows:
        row["run"] = run_id
    return rows


def run_id_from(identity: object) -> str:
    """Hashes the text of `json.dumps`. Another JSON library would change stored runs' ids."""
    return "import-" + hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]


def rows_of(origin: Origin, readings: Sequence[Reading], run_id: str) -> list[Row]:
    """Makes a row of each reading. One whose id is taken gets the parameter `occurrence`."""
    occurrences: Counter[str] = Counter()
    rows = []
    for reading in readings:
        params = {name: _label(value) for name, value in reading.params.items()}
        first_id = _row_id(origin.group, reading, params)
        occurrences[first_id] += 1
        if occurrences[first_id] > 1:
            params["occurrence"] = occurrences[first_id]
        stats = summarise(reading.samples)
        work = {kind: n for kind, n in reading.work.items() if 0 < n / stats["p50"] < math.inf}
        row = Row(
            format=FORMAT,
            run=run_id,
            run_rows=len(readings),
            shard=None,
            commit=origin.commit,
            dirty=origin.dirty,
            started=in_utc(origin.started),
            id=_row_id(origin.group, reading, params),
            group=origin.group,
            benchmark=reading.benchmark,
            params=params,
            measure="steady",
            baseline=reading.baseline,
            timer="imported",
            checked="none",
            seconds=stats["p50"],
            stats=stats,
            samples=[list(reading.samples[:: math.ceil(stats["count"] / _MOST_SAMPLES)])],
            phases={},
            throughput={kind: amount / stats["p50"] for kind, amount in work.items()},
            counts=dict(reading.counts),
            environment=reading.environment,
            unchecked_reason=f"imported from {origin.tool}",
        )
        if work:
            row["work"] = work
        rows.append(row)
    return rows


def parse_time(text: str, what: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip().replace("/", "-"))  # older Google Benchmark
    except ValueError:
        raise UsageError(f"{what} is {text!r}. Write it like 2026-01-31 14:05:00.") from None


def in_utc(time: datetime) -> str:
    """Writes a time as a row's `started`. One with no zone is taken as UTC."""
    in_utc = time.astimezone(UTC) if time.tzinfo else time
    return in_utc.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def _label(value: Any) -> Any:
    """Makes a whole number an integer, so that 1024.000000 and 1024 give one id."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if not abs(value) < 2**63:  # JSON's readers keep neither NaN nor a longer integer
        return str(value)
    return int(value) if value == int(value) else value


def _row_id(group: str, reading: Reading, params: Mapping[str, Any]) -> str:
    parts = [_quoted(part) for part in (group, *reading.benchmark.split("/"))]
    parts += [f"{_quoted(name)}={_quoted(str(value))}" for name, value in params.items()]
    tag = "" if reading.baseline is None else f"@{_quoted(reading.baseline)}"
    return "/".join([*parts, "steady"]) + tag


def _quoted(text: str) -> str:
    return quote(text, safe=",+").replace("~", "%7E")
