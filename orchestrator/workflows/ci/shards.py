"""What a shard's job leaves in the artifact folder, and how the last job joins those parts."""

from pathlib import Path

import msgspec

from orchestrator import store
from orchestrator.errors import FAILED, OK, Error, UsageError
from orchestrator.formats.files import read_text, write_text
from orchestrator.protocol.row import Row
from orchestrator.report.failures import UNTIMED_HINT
from orchestrator.store.shards import AllShardsEmpty, merge_shards
from orchestrator.workflows.ci import measuring
from orchestrator.workflows.ci.measuring import Flags, MeasuringFailed, NothingToMeasure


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
    log: str = ""


def measure(flags: Flags, folder: Path, commit: str, index: int, count: int) -> int:
    rows_file, note_file = (folder / f"shard-{index}.{suffix}" for suffix in ("jsonl", "json"))
    rows_file.unlink(missing_ok=True)
    note_file.unlink(missing_ok=True)
    note = _Note(index, count, commit)
    try:
        measuring.run(flags, rows_file, f"{index}/{count}")
    except NothingToMeasure:
        print(f"shard {index}/{count} has nothing to measure, which fails no build")
        store.append_empty_shard(rows_file, (index, count), commit)
    except MeasuringFailed as error:
        note.exit_code, note.log = error.exit_code, str(error)
    write_text(note_file, msgspec.json.encode(note).decode())
    return note.exit_code


def join(folder: Path, commit: str) -> list[Row]:
    notes = [_read_note(path, commit) for path in sorted(folder.glob("shard-*.json"))]
    if failed := [note for note in notes if note.exit_code != OK]:
        logs = "".join(f"shard {note.index}/{note.count}:\n{note.log}\n" for note in failed)
        raise ShardsFailed(logs, max(note.exit_code for note in failed))
    if not (parts := sorted(folder.glob("shard-*.jsonl"))):
        raise ShardsFailed(f"no shard left its results in {folder}")
    try:
        return merge_shards(parts)
    except AllShardsEmpty as error:
        raise NothingToMeasure(f"{error}{UNTIMED_HINT * bool(error.untimed)}") from None
    except UsageError as error:  # a lost shard is a broken build, and no mistake in its flags
        raise ShardsFailed(str(error)) from None


def _read_note(path: Path, commit: str) -> _Note:
    try:
        note = msgspec.json.decode(read_text(path), type=_Note)
    except msgspec.DecodeError as error:
        raise ShardsFailed(f"{path} is not what a shard leaves: {error}") from None
    if note.commit != commit:
        raise ShardsFailed(f"{path} is of {note.commit}, and this build of {commit}")
    return note
