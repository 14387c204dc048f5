"""What a shard's job leaves in the artifact folder, and how the last job joins those parts."""

import sys
from pathlib import Path

import msgspec

from orchestrator import store
from orchestrator.analysis.verdicts.verdict import Failure
from orchestrator.errors import FAILED, OK, Error, UsageError
from orchestrator.formats.files import read_text, write_text
from orchestrator.store.shards import AllShardsEmpty, merge_shards
from orchestrator.workflows.ci import measuring
from orchestrator.workflows.ci.build import Build
from orchestrator.workflows.ci.measuring import Flags, Measured
from orchestrator.workflows.run import EmptyShard


class ShardsFailed(Error):
    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class _Note(msgspec.Struct):
    """How a shard ended.

    One that passed leaves it too, to replace an earlier attempt's where uploads are merged.
    """

    index: int
    count: int
    commit: str
    exit_code: int = OK
    log: str = ""  # the error that ended it
    failures: list[Failure] = []
    skips: dict[str, str] = {}


def measure(flags: Flags, folder: Path, build: Build, index: int, count: int) -> int:
    rows_file, note_file = (folder / f"shard-{index}.{suffix}" for suffix in ("jsonl", "json"))
    rows_file.unlink(missing_ok=True)
    note_file.unlink(missing_ok=True)
    note, measured = _Note(index, count, build.commit), Measured()
    try:
        measured = measuring.run(flags, rows_file, (index, count))
    except EmptyShard:
        store.append_empty_shard(rows_file, (index, count), build.commit)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        note.exit_code, note.log = error.exit_code, str(error)
    note.failures, note.skips = list(measured.failures), dict(measured.skips)
    if not (measured.has_rows or note.failures or note.exit_code):
        print(
            f"shard {index}/{count} has nothing to measure, which fails no build", file=sys.stderr
        )
    write_text(note_file, msgspec.json.encode(note).decode())
    # Only the last job compares with the base, and so can tell who is to blame for an error.
    has_failed = note.failures and (build.is_main or not measured.needs_base)
    return FAILED if has_failed else note.exit_code


def join(folder: Path, commit: str, results: Path) -> Measured:
    """Writes the merged run to `results`, if no shard had a failure."""
    notes = [_read_note(path, commit) for path in sorted(folder.glob("shard-*.json"))]
    if failed := [note for note in notes if note.exit_code != OK]:
        logs = "".join(f"shard {note.index}/{note.count}:\n{note.log}\n" for note in failed)
        raise ShardsFailed(logs, max(note.exit_code for note in failed))
    if failures := [each for note in notes for each in note.failures]:
        return Measured(failures)
    if not (parts := sorted(folder.glob("shard-*.jsonl"))):
        raise ShardsFailed(f"no shard left its results in {folder}")
    skips = {name: why for note in notes for name, why in note.skips.items()}
    try:
        rows = merge_shards(parts)
    except AllShardsEmpty as error:
        return Measured(has_untimed=bool(error.untimed), skips=skips)
    except UsageError as error:  # a lost shard is a broken build, and no mistake in its flags
        raise ShardsFailed(str(error)) from None
    store.append(results, rows)
    return Measured(has_rows=True, skips=skips)


def _read_note(path: Path, commit: str) -> _Note:
    try:
        note = msgspec.json.decode(read_text(path), type=_Note)
    except msgspec.DecodeError as error:
        raise ShardsFailed(f"{path} is not what a shard leaves: {error}") from None
    if note.commit != commit:
        raise ShardsFailed(f"{path} is of {note.commit}, and this build of {commit}")
    return note
