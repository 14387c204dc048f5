"""Turns github-action-benchmark's history (data.js) into runs, one for each of its entries."""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from orchestrator.errors import UsageError
from orchestrator.formats.importers.documents import documents
from orchestrator.formats.importers.readings import Origin, Reading, rows_of, run_id_from
from orchestrator.formats.importers.source import Skipped
from orchestrator.formats.importers.units import NotATime, allocation_counts, to_seconds
from orchestrator.protocol.row import Row

_YEAR_9999_MS = 253_370_764_800_000  # datetime holds no later year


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


def parse_history(text: str, file_name: str) -> list[list[Row]]:
    """Reads the runs, oldest first, and warns of each benchmark that it leaves out."""
    skipped = Skipped()
    suites = [
        [run for entry in entries if (run := _run(suite, entry, skipped))]
        for suite, entries in _suites(text, file_name)
    ]
    skipped.report(file_name)
    return list(heapq.merge(*suites, key=lambda run: run[0]["started"]))


def _suites(text: str, file_name: str) -> Iterator[tuple[str, list[_Entry]]]:
    for place, document in documents(text, file_name):
        suites = document.get("entries") if isinstance(document, dict) else None
        if not isinstance(suites, dict):
            raise UsageError(f"{place}: not github-action-benchmark's history: it has no `entries`")
        for suite, entries in suites.items():
            try:
                yield suite, msgspec.convert(entries, list[_Entry])
            except msgspec.ValidationError as error:
                raise UsageError(f"{place}: in suite {suite!r}: {error}") from None


def _run(suite: str, entry: _Entry, skipped: Skipped) -> list[Row]:
    readings = []
    for bench in _without_go_copies(entry):
        try:
            seconds = to_seconds(bench.value, bench.unit or "", entry.tool)
        except NotATime as reason:
            skipped.add(bench.name, reason)
            continue
        counts = allocation_counts(f"{bench.unit}\n{bench.extra}")
        readings.append(Reading(bench.name, [seconds], counts=counts))
    # The action writes milliseconds, and a script of one's own may write seconds.
    started = datetime.fromtimestamp(entry.date / (1 if 1e9 < entry.date < 1e10 else 1000), UTC)
    origin = Origin("github-action-benchmark", suite, started, entry.commit.id)
    # Stored histories know an entry by this id, so what goes into it cannot change.
    values = [(bench.name, bench.value) for bench in entry.benches]
    rows = rows_of(origin, readings, run_id_from([suite, entry.commit.id, entry.date, values]))
    if message := (entry.commit.message or "").strip():
        for row in rows:
            row["subject"] = message.splitlines()[0]
    return rows


def _without_go_copies(entry: _Entry) -> list[_Bench]:
    """Drops the copies of a Go benchmark that the action stores as "NAME - ns/op" and so on."""
    if entry.tool != "go":
        return entry.benches
    copies = {
        f"{bench.name} - {unit}"
        for bench in entry.benches
        for unit in (bench.unit or "").split()[::2]
        if unit in ("ns/op", "B/op", "allocs/op")
    }
    return [bench for bench in entry.benches if bench.name not in copies]
