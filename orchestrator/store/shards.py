"""Joins the shards of a run, if they are all there, all passed and belong together."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, NoReturn

import msgspec
import orjson

from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
from orchestrator.store.empty_shard import EmptyShard
from orchestrator.store.folders import results_files
from orchestrator.store.lazy_row import checked_line
from orchestrator.store.reading import collected_runs
from orchestrator.store.rules import MAX_LINE_BYTES
from orchestrator.store.spool import Spool

_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class MergedRun(NamedTuple):
    run: str
    row_count: int
    lines: Iterator[bytes]


class AllShardsEmpty(UsageError):
    def __init__(self, untimed: list[str]) -> None:
        super().__init__("cannot merge: no shard had anything that could run")
        self.untimed = untimed


class _ShardRows:
    """Keeps what the checks need, and puts the rows themselves in a spool that all shards share."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._start = len(spool)
        self.ids: list[str] = []
        self.start_times: set[str] = set()
        self.dirty = False
        self.failures = 0
        self.untimed: list[str] = []  # the ids that an empty shard only compiled

    def append(self, row: Row) -> None:
        self._spool.add(checked_line(row))
        self.ids.append(row["id"])
        self.start_times.add(row["started"])
        self.dirty |= row["dirty"]
        self.failures = max(self.failures, row.get("run_failures", 0))

    def lines(self) -> Iterator[bytes]:
        return (self._spool[self._start + index] for index in range(len(self.ids)))


class _Shard(NamedTuple):
    path: Path
    number: int
    total: int
    commit: str | None
    run: str
    rows: _ShardRows  # none, if it had nothing to measure

    def __str__(self) -> str:
        return f"shard {self.number}/{self.total} in {self.path}"


def merged_run(paths: Iterable[Path]) -> MergedRun:
    """Checks the shards in these files, and gives the lines of the run that they make.

    A file may hold several shards, as when the GPUs of one host share an output.
    """
    spool = Spool()
    files = [file for path in paths for file in results_files(path)]
    shards = [shard for file in files for shard in _read(file, spool)]
    shards.sort(key=lambda shard: shard.number)
    _check_alike(shards)
    _check_complete(shards)
    _check_disjoint(shards)
    untimed = [name for shard in shards for name in shard.rows.untimed]
    if not (shards := [shard for shard in shards if shard.rows.ids]):
        raise AllShardsEmpty(untimed)
    # The same shards always give the same id, so a reader counts a repeated merge once.
    digest = hashlib.sha256(" ".join(shard.run for shard in shards).encode())
    run, row_count = f"merged-{digest.hexdigest()[:16]}", sum(len(s.rows.ids) for s in shards)
    shared = {
        "run": run,
        "run_rows": row_count,
        "shard": None,
        "started": min(min(shard.rows.start_times) for shard in shards),
        "dirty": any(shard.rows.dirty for shard in shards),
    }
    lines = (_with_fields(shared, line, shard) for shard in shards for line in shard.rows.lines())
    if untimed:
        first = orjson.loads(line := next(lines))
        listed = {"run_untimed": [*first.get("run_untimed", ()), *untimed]}
        return MergedRun(run, row_count, chain([_with_fields(listed, line, shards[0])], lines))
    return MergedRun(run, row_count, lines)


def merge_shards(paths: Iterable[Path]) -> list[Row]:
    """As `merged_run`, with every row in memory."""
    return [orjson.loads(line) for line in merged_run(paths).lines]


def _with_fields(shared: Mapping[str, object], line: bytes, shard: _Shard) -> bytes:
    """Sets the shared fields in a line. The rest is copied as text, which is much faster."""
    line = msgspec.json.encode({**_split_fields(line), **shared}) + b"\n"
    if len(line) > MAX_LINE_BYTES:
        _refuse(f"a row of {shard} would be over {MAX_LINE_BYTES >> 20} MiB long")
    return line


def _read(path: Path, spool: Spool) -> list[_Shard]:
    shards = []

    def add(label: str, commit: str | None, run: str, rows: _ShardRows) -> None:
        numbers = re.fullmatch(r"(\d{1,9})/(\d{1,9})", label)
        if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
            _refuse(f"{path} has the shard {label!r}, not I/N with I from 1 to N")
        shards.append(shard := _Shard(path, int(numbers[1]), int(numbers[2]), commit, run, rows))
        if rows.failures:
            _refuse(f"{shard} failed: {rows.failures} of its cases did not pass")

    def add_empty(empty: EmptyShard) -> None:
        add(empty.shard, empty.commit, "", _ShardRows(spool))
        shards[-1].rows.untimed = empty.untimed

    for first, rows, _ in collected_runs(path, lambda: _ShardRows(spool), _refuse, True, add_empty):
        if first["shard"] is None:
            _refuse(f"run {first['run']} in {path} is not a shard: it was not run with --shard")
        add(first["shard"], first["commit"], first["run"], rows)
    if not shards:
        _refuse(f"{path} holds no run")
    return shards


def _check_alike(shards: list[_Shard]) -> None:
    first, *others = shards
    for other in others:
        if other.total != first.total:
            _refuse(f"{first} and {other} split the run into different numbers of shards")
        ours, theirs = first.commit, other.commit
        if ours != theirs:
            _refuse(f"{first} and {other} measured different commits: {ours} and {theirs}")


def _check_complete(shards: list[_Shard]) -> None:
    found: dict[int, _Shard] = {}
    for shard in shards:
        if found.setdefault(shard.number, shard) is not shard:
            _refuse(f"{shard} is a duplicate of the one in {found[shard.number].path}")
    total = shards[0].total
    if len(found) < total:
        missing = (f"{index}/{total}" for index in range(1, total + 1) if index not in found)
        listed = ", ".join(islice(missing, 10)) + (", ..." if total - len(found) > 10 else "")
        _refuse(f"missing shard(s) {listed}. A shard that fails writes no results.")


def _check_disjoint(shards: list[_Shard]) -> None:
    owners: dict[str, _Shard] = {}
    for shard in shards:
        for row_id in shard.rows.ids:
            if owners.setdefault(row_id, shard) is not shard:
                _refuse(
                    f"{owners[row_id]} and {shard} overlap: both have {row_id}. "
                    "Give every shard the same selection."
                )


def _refuse(cause: str) -> NoReturn:
    raise UsageError(f"cannot merge: {cause}")
