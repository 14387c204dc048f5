"""What a shard's job leaves in the artifact folder, and how the last job joins those parts."""

import sys
from pathlib import Path

import msgspec

from orchestrator import store
from orchestrator.analysis.verdicts.finding import Finding
from orchestrator.analysis.verdicts.verdict import Coverage, Failure, Judgement, Policy, Verdict
from orchestrator.errors import FAILED, OK, Error, UsageError
from orchestrator.formats.files import read_text, write_text
from orchestrator.report.verdicts.table import as_table
from orchestrator.store.shards import AllShardsEmpty, merge_shards
from orchestrator.workflows.ab import NothingRan
from orchestrator.workflows.ci import joined_verdicts, measuring
from orchestrator.workflows.ci.kept_records import KeptRecords
from orchestrator.workflows.ci.measuring import Flags, Measured
from orchestrator.workflows.run import EmptyShard

_RECORDS = ".reach"  # the suffix of the records of what a shard's rows ran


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
    verdicts: list[Verdict] = []  # of a pull request's shard
    coverage: Coverage | None = None
    findings: list[Finding] = []  # behind those verdicts, with the settings that judged them
    policy: Policy = Policy()


def measure(
    flags: Flags, folder: Path, commit: str, shard: tuple[int, int], records: KeptRecords
) -> int:
    """Measures one shard of a build of main, leaves its files, and returns the exit code."""
    note, measured = _begin(folder, commit, shard), Measured()
    rows_file = folder / f"shard-{note.index}.jsonl"
    try:
        measured = measuring.run(flags, rows_file, shard)
    except EmptyShard:
        store.append_empty_shard(rows_file, shard, commit)
    except Error as error:
        _note_error(note, error)
    note.failures, note.skips = list(measured.failures), dict(measured.skips)
    records.write(rows_file.with_suffix(_RECORDS))
    _end(folder, note, has_measured=measured.has_rows)
    return FAILED if note.failures else note.exit_code


def compare(flags: Flags, folder: Path, commit: str, shard: tuple[int, int], base: str) -> int:
    """Compares one shard of a pull request, leaves its verdicts, and returns the exit code.

    A regression is left for the last job to report.
    """
    note, found = _begin(folder, commit, shard), Judgement([])
    try:
        found = measuring.compare(flags, base, shard).judgement
        print(as_table(found), end="", flush=True)
    except (EmptyShard, NothingRan):
        pass
    except Error as error:
        _note_error(note, error)
    note.verdicts, note.failures = list(found.verdicts), list(found.failures)
    note.skips, note.coverage = dict(found.skips), found.coverage
    note.findings, note.policy = list(found.findings), flags.policy
    _end(folder, note, has_measured=bool(found.verdicts))
    return FAILED if found.exit_code == FAILED else note.exit_code


def _begin(folder: Path, commit: str, shard: tuple[int, int]) -> _Note:
    for suffix in (".jsonl", ".json", _RECORDS):
        (folder / f"shard-{shard[0]}{suffix}").unlink(missing_ok=True)
    return _Note(*shard, commit)


def _note_error(note: _Note, error: Error) -> None:
    print(f"error: {error}", file=sys.stderr)
    note.exit_code, note.log = error.exit_code, str(error)


def _end(folder: Path, note: _Note, has_measured: bool) -> None:
    if not (has_measured or note.failures or note.exit_code):
        name = f"shard {note.index}/{note.count}"
        print(f"{name} has nothing to measure, which fails no build", file=sys.stderr)
    write_text(folder / f"shard-{note.index}.json", msgspec.json.encode(note).decode())


def join_verdicts(folder: Path, commit: str) -> Judgement:
    """Joins the verdicts of a pull request's shards. Raises if any shard failed or is missing."""
    notes = _notes(folder, commit)
    if not notes:
        raise ShardsFailed(f"no shard left its results in {folder}")
    if len(counts := {each.count for each in notes}) > 1:
        raise ShardsFailed(f"{folder} holds shards of different splits: {sorted(counts)}")
    count = counts.pop()
    if missing := sorted({*range(1, count + 1)} - {each.index for each in notes}):
        raise ShardsFailed(f"missing shard(s) {', '.join(f'{each}/{count}' for each in missing)}")
    parts = [
        Judgement(n.verdicts, n.failures, n.skips, coverage=n.coverage, findings=n.findings)
        for n in notes
    ]
    return joined_verdicts.joined(parts, notes[0].policy)


def _notes(folder: Path, commit: str) -> list[_Note]:
    notes = [_read_note(path, commit) for path in sorted(folder.glob("shard-*.json"))]
    if failed := [note for note in notes if note.exit_code != OK]:
        logs = "".join(f"shard {note.index}/{note.count}:\n{note.log}\n" for note in failed)
        raise ShardsFailed(logs, max(note.exit_code for note in failed))
    return notes


def join(folder: Path, commit: str, results: Path, records: KeptRecords) -> Measured:
    """Writes the merged run to `results`, if no shard had a failure."""
    notes = _notes(folder, commit)
    for file in folder.glob(f"shard-*{_RECORDS}"):
        records.take(file, file.stem)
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
