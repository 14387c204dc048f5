"""Joins the shards of a run, if they are all there, all passed and belong together."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NoReturn

from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
from orchestrator.store.reading import read_runs


@dataclass(frozen=True)
class _Shard:
    path: Path
    index: int
    total: int
    rows: list[Row]

    def __str__(self) -> str:
        return f"shard {self.index}/{self.total} in {self.path}"


def merge_shards(paths: Iterable[Path], empty: Sequence[tuple[int, int]] = ()) -> list[Row]:
    """One run. A file may hold several shards, as when the GPUs of one host share an output.

    `empty` has the I and N of each shard that is known to have had nothing to measure.
    """
    shards = sorted((shard for path in paths for shard in _read(path)), key=lambda one: one.index)
    _check_alike(shards)
    _check_complete(shards, empty)
    _check_disjoint(shards)
    rows = [row for shard in shards for row in shard.rows]
    # The same shards always give the same id, so a reader counts a repeated merge once.
    digest = hashlib.sha256(" ".join(shard.rows[0]["run"] for shard in shards).encode())
    started = min(row["started"] for row in rows)
    dirty = any(row["dirty"] for row in rows)
    for row in rows:
        row["run"], row["run_rows"] = f"merged-{digest.hexdigest()[:16]}", len(rows)
        row["shard"], row["started"], row["dirty"] = None, started, dirty
    return rows


def _read(path: Path) -> list[_Shard]:
    shards = []
    for rows in read_runs(path, on_torn=_refuse):
        run, label = rows[0]["run"], rows[0]["shard"]
        if label is None:
            _refuse(f"run {run} in {path} is not a shard: it was not run with --shard")
        numbers = re.fullmatch(r"(\d{1,9})/(\d{1,9})", label)
        if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
            _refuse(f"run {run} in {path} has the shard {label!r}, not I/N with I from 1 to N")
        shard = _Shard(path, int(numbers[1]), int(numbers[2]), rows)
        if failures := max(row.get("run_failures", 0) for row in rows):
            _refuse(f"{shard} failed: {failures} of its cases did not pass")
        shards.append(shard)
    if not shards:
        _refuse(f"{path} holds no run")
    return shards


def _check_alike(shards: list[_Shard]) -> None:
    first, *others = shards
    for other in others:
        if other.total != first.total:
            _refuse(f"{first} and {other} split the run into different numbers of shards")
        ours, theirs = first.rows[0]["commit"], other.rows[0]["commit"]
        if ours != theirs:
            _refuse(f"{first} and {other} measured different commits: {ours} and {theirs}")


def _check_complete(shards: list[_Shard], empty: Sequence[tuple[int, int]]) -> None:
    found: dict[int, _Shard] = {}
    for shard in shards:
        if found.setdefault(shard.index, shard) is not shard:
            _refuse(f"{shard} is a duplicate of the one in {found[shard.index].path}")
    total = shards[0].total
    present = found.keys() | {index for index, count in empty if count == total}
    if len(present) < total:
        missing = (f"{index}/{total}" for index in range(1, total + 1) if index not in present)
        listed = ", ".join(islice(missing, 10)) + (", ..." if total - len(present) > 10 else "")
        _refuse(f"missing shard(s) {listed}. A shard that fails writes no results.")


def _check_disjoint(shards: list[_Shard]) -> None:
    owners: dict[str, _Shard] = {}
    for shard in shards:
        for row in shard.rows:
            if owners.setdefault(row["id"], shard) is not shard:
                _refuse(
                    f"{owners[row['id']]} and {shard} overlap: both have {row['id']}. "
                    "Give every shard the same selection."
                )


def _refuse(cause: str) -> NoReturn:
    raise UsageError(f"cannot merge: {cause}")
