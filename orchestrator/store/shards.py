"""Joins the shards of a run, if they are all there, all passed and belong together."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

import msgspec
import orjson

from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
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


class _ShardRows:
    """Keeps what the checks need, and puts the rows themselves in a spool that all shards share."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._start = len(spool)
        self.ids: list[str] = []
        self.start_times: set[str] = set()
        self.dirty = False
        self.failures = 0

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
    first: Row
    rows: _ShardRows

    def __str__(self) -> str:
        return f"shard {self.number}/{self.total} in {self.path}"


def merged_run(paths: Iterable[Path], empty: Sequence[tuple[int, int]] = ()) -> MergedRun:
    """A file may hold several shards, as when the GPUs of one host share an output.

    `empty` has the I and N of each shard that is known to have had nothing to measure.
    """
    spool = Spool()
    files = [file for path in paths for file in results_files(path)]
    shards = [shard for file in files for shard in _read(file, spool)]
    shards.sort(key=lambda shard: shard.number)
    _check_alike(shards)
    _check_complete(shards, empty)
    _check_disjoint(shards)
    # The same shards always give the same id, so a reader counts a repeated merge once.
    digest = hashlib.sha256(" ".join(shard.first["run"] for shard in shards).encode())
    run, row_count = f"merged-{digest.hexdigest()[:16]}", sum(len(s.rows.ids) for s in shards)
    shared = {
        "run": run,
        "run_rows": row_count,
        "shard": None,
        "started": min(min(shard.rows.start_times) for shard in shards),
        "dirty": any(shard.rows.dirty for shard in shards),
    }
    lines = (_with(shared, line, shard) for shard in shards for line in shard.rows.lines())
    return MergedRun(run, row_count, lines)


def merge_shards(paths: Iterable[Path], empty: Sequence[tuple[int, int]] = ()) -> list[Row]:
    """As `merged_run`, with every row in memory."""
    return [orjson.loads(line) for line in merged_run(paths, empty).lines]


def _with(shared: Mapping[str, object], line: bytes, shard: _Shard) -> bytes:
    """The other fields are copied as text, which is much faster than parsing them."""
    line = msgspec.json.encode({**_split_fields(line), **shared}) + b"\n"
    if len(line) > MAX_LINE_BYTES:
        _refuse(f"a row of {shard} would be over {MAX_LINE_BYTES >> 20} MiB long")
    return line


def _read(path: Path, spool: Spool) -> list[_Shard]:
    shards = []
    for first, rows, _ in collected_runs(path, lambda: _ShardRows(spool), _refuse, lazy=True):
        run, label = first["run"], first["shard"]
        if label is None:
            _refuse(f"run {run} in {path} is not a shard: it was not run with --shard")
        numbers = re.fullmatch(r"(\d{1,9})/(\d{1,9})", label)
        if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
            _refuse(f"run {run} in {path} has the shard {label!r}, not I/N with I from 1 to N")
        shard = _Shard(path, int(numbers[1]), int(numbers[2]), first, rows)
        if rows.failures:
            _refuse(f"{shard} failed: {rows.failures} of its cases did not pass")
        shards.append(shard)
    if not shards:
        _refuse(f"{path} holds no run")
    return shards


def _check_alike(shards: list[_Shard]) -> None:
    first, *others = shards
    for other in others:
        if other.total != first.total:
            _refuse(f"{first} and {other} split the run into different numbers of shards")
        ours, theirs = first.first["commit"], other.first["commit"]
        if ours != theirs:
            _refuse(f"{first} and {other} measured different commits: {ours} and {theirs}")


def _check_complete(shards: list[_Shard], empty: Sequence[tuple[int, int]]) -> None:
    found: dict[int, _Shard] = {}
    for shard in shards:
        if found.setdefault(shard.number, shard) is not shard:
            _refuse(f"{shard} is a duplicate of the one in {found[shard.number].path}")
    total = shards[0].total
    present = found.keys() | {index for index, count in empty if count == total}
    if len(present) < total:
        missing = (f"{index}/{total}" for index in range(1, total + 1) if index not in present)
        listed = ", ".join(islice(missing, 10)) + (", ..." if total - len(present) > 10 else "")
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
