"""What a shard's job leaves in the artifact folder, and how the last job joins those parts."""

import re
from pathlib import Path

import msgspec

from orchestrator.errors import FAILED, OK, Error, UsageError
from orchestrator.formats.files import read_text, write_text
from orchestrator.protocol.row import Row
from orchestrator.store.shards import merge_shards
from orchestrator.workflows.ci import measuring
from orchestrator.workflows.ci.exit_codes import exit_code_of
from orchestrator.workflows.ci.measuring import Flags, MeasuringFailed

# How `run` ends when every case skips, or when there are more shards than cases.
_NOTHING_TO_MEASURE = re.compile(
    r"^error: (nothing that was selected could run|this shard is empty).*\nrun exited with \d\Z",
    re.MULTILINE,
)


class ShardsFailed(Error):
    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class _Note(msgspec.Struct):
    """Left in place of rows, so that a shard with nothing to measure is not taken for lost."""

    index: int
    count: int
    commit: str
    exit_code: int
    log: str


def measure(flags: Flags, folder: Path, commit: str, index: int, count: int) -> int:
    rows, note = (folder / f"shard-{index}.{suffix}" for suffix in ("jsonl", "json"))
    rows.unlink(missing_ok=True)
    note.unlink(missing_ok=True)
    try:
        measuring.run(flags, rows, f"{index}/{count}")
    except MeasuringFailed as error:
        exit_code = OK if _NOTHING_TO_MEASURE.search(str(error)) else exit_code_of(error)
        if exit_code == OK:
            print(f"shard {index}/{count} has nothing to measure, which fails no build")
        rows.unlink(missing_ok=True)
        left = _Note(index, count, commit, exit_code, str(error))
        write_text(note, msgspec.json.encode(left).decode())
        return exit_code
    return OK


def join(folder: Path, commit: str) -> list[Row]:
    notes = [_read_note(path, commit) for path in sorted(folder.glob("shard-*.json"))]
    if failed := [note for note in notes if note.exit_code != OK]:
        logs = "".join(f"shard {note.index}/{note.count}:\n{note.log}\n" for note in failed)
        raise ShardsFailed(logs, max(note.exit_code for note in failed))
    if not (parts := sorted(folder.glob("shard-*.jsonl"))):
        cause = "had anything that could run" if notes else f"left its results in {folder}"
        raise ShardsFailed(f"no shard {cause}")
    try:
        return merge_shards(parts, empty=[(note.index, note.count) for note in notes])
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
