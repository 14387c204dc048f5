"""Turns github-action-benchmark's history (data.js) into runs, one for each of its entries."""

import hashlib
import heapq
import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote

import msgspec

from orchestrator.analysis.stats.summary import summarise
from orchestrator.errors import UsageError
from orchestrator.formats.github_units import NotATime, allocation_counts, to_seconds
from orchestrator.protocol.row import FORMAT, Row
from orchestrator.store import warn

# What lies around the JSON. It is all optional, since the action can also keep bare JSON.
_WRAPPING = re.compile(r"(?:[\s;\ufeff]|window\.BENCHMARK_DATA\s*=)*")
_YEAR_9999_MS = 253_370_764_800_000


class _Bench(msgspec.Struct):
    name: str
    value: Any = None  # the action does not check what a custom tool gives it
    unit: str | None = None
    extra: Any = None


class _Commit(msgspec.Struct):
    id: str
    message: str | None = None


class _Entry(msgspec.Struct):
    commit: _Commit
    date: Annotated[float, msgspec.Meta(ge=0, lt=_YEAR_9999_MS)]
    benches: list[_Bench]
    tool: str = ""


def is_history(text: str) -> bool:
    return text.lstrip().startswith(("window.", "{"))


def parse_history(text: str, file_name: str) -> list[list[Row]]:
    """Oldest first. Warns of each benchmark that it leaves out."""
    skipped: Counter[tuple[str, str]] = Counter()
    suites = [
        [run for entry in entries if (run := _run(suite, entry, skipped))]
        for suite, entries in _suites(text, file_name)
    ]
    for (name, reason), count in skipped.items():
        warn(f"{file_name}: skipped {count} value(s) of {name!r}: {reason}")
    return list(heapq.merge(*suites, key=lambda run: run[0]["started"]))


def _suites(text: str, file_name: str) -> Iterator[tuple[str, list[_Entry]]]:
    for line, document in _documents(text, file_name):
        suites = document.get("entries") if isinstance(document, dict) else None
        if not isinstance(suites, dict):
            raise UsageError(
                f"{file_name}:{line}: not github-action-benchmark's history: it has no `entries`"
            )
        for suite, entries in suites.items():
            try:
                yield suite, msgspec.convert(entries, list[_Entry])
            except msgspec.ValidationError as error:
                raise UsageError(f"{file_name}:{line}: in suite {suite!r}: {error}") from None


def _documents(text: str, file_name: str) -> Iterator[tuple[int, Any]]:
    """Each with the line where it starts. There are several when files were joined."""
    end = 0
    while (wrapping := _WRAPPING.match(text, end)) and wrapping.end() < len(text):
        line = text.count("\n", 0, wrapping.end()) + 1
        try:
            document, end = json.JSONDecoder().raw_decode(text, wrapping.end())
        except json.JSONDecodeError as error:
            place = f"{file_name}:{error.lineno}:{error.colno}"
            raise UsageError(f"{place}: not valid JSON: {error.msg}") from None
        except (RecursionError, ValueError) as error:
            raise UsageError(f"{file_name}:{line}: not valid JSON: {error}") from None
        # JavaScript can cut a message in the middle of an emoji, and UTF-8 cannot hold the half.
        yield line, json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))


def _run(suite: str, entry: _Entry, skipped: Counter[tuple[str, str]]) -> list[Row]:
    # The same entry always gets the same id, which is how a second import knows it.
    readings = [(bench.name, bench.value) for bench in entry.benches]
    identity = json.dumps([suite, entry.commit.id, entry.date, readings])
    run_id = "import-" + hashlib.sha256(identity.encode()).hexdigest()[:16]
    started = datetime.fromtimestamp(entry.date / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    occurrences: Counter[str] = Counter()
    rows = []
    for bench in _without_go_copies(entry):
        try:
            seconds = to_seconds(bench.value, bench.unit or "", entry.tool)
        except NotATime as reason:
            skipped[bench.name, str(reason)] += 1
            continue
        occurrences[bench.name] += 1
        params = {"occurrence": occurrences[bench.name]} if occurrences[bench.name] > 1 else {}
        row = Row(
            format=FORMAT,
            run=run_id,
            run_rows=0,
            shard=None,
            commit=entry.commit.id,
            dirty=False,
            started=started,
            id=_row_id(suite, bench.name, params),
            group=suite,
            benchmark=bench.name,
            params=params,
            measure="steady",
            baseline=None,
            timer="imported",
            checked="none",
            seconds=seconds,
            stats=summarise([seconds]),
            samples=[[seconds]],
            phases={},
            throughput={},
            counts=allocation_counts(f"{bench.unit}\n{bench.extra}"),
            environment={},
            unchecked_reason="imported from github-action-benchmark",
        )
        if message := (entry.commit.message or "").strip():
            row["subject"] = message.splitlines()[0]
        rows.append(row)
    for row in rows:
        row["run_rows"] = len(rows)
    return rows


def _without_go_copies(entry: _Entry) -> list[_Bench]:
    """Go's line "5 ns/op 8 B/op" is stored whole, and again as "NAME - ns/op" and "NAME - B/op"."""
    if entry.tool != "go":
        return entry.benches
    copies = {
        f"{bench.name} - {unit}"
        for bench in entry.benches
        for unit in (bench.unit or "").split()[::2]
        if unit in ("ns/op", "B/op", "allocs/op")
    }
    return [bench for bench in entry.benches if bench.name not in copies]


def _row_id(suite: str, name: str, params: dict[str, int]) -> str:
    parts = [quote(part, safe=",+") for part in (suite, *name.split("/"))]
    parts += [f"{key}={value}" for key, value in params.items()]
    return "/".join([*parts, "steady"]).replace("~", "%7E")
