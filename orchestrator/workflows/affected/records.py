"""The stored record of what a script's or a suite's rows ran, at one version.

A file is gzipped lines of JSON, so its checksum shows any damage, and files can be joined as they
are.
"""

import contextlib
import gzip
import hashlib
import os
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from orchestrator.analysis.reach.trace import Trace
from orchestrator.workflows.affected.states import State

SUFFIX = ".jsonl.gz"
OF_ANY_SOURCE = "all"  # starts the name of a file that joins the records of a whole run
_FORMAT = 1  # raised whenever an older record would miss something
_MOST_KEPT = 16  # for one source; those that were last of use stay


class Narrowing(msgspec.Struct, frozen=True):
    """The flags that kept some of a script's rows from running."""

    filters: tuple[str, ...] = ()
    params: dict[str, list[str]] = {}
    shard: tuple[int, int] | None = None

    def includes(self, other: "Narrowing") -> bool:
        """Whether a run under these flags had every row that one under the other's would."""
        has_its_filters = not self.filters or self.filters == other.filters
        return has_its_filters and self.params == other.params and self.shard in (None, other.shard)


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """What each row of one script or suite ran, at one version and in one environment."""

    format: int = _FORMAT
    source: str  # a digest of the script or suite, and of the device that it ran on
    state: State
    variables: tuple[str, ...]  # the environment variables that its code may read
    environment: str  # a digest of their values, and of the installed packages
    traces: list[Trace]
    rows: dict[str, int | None]  # each id's place in `traces`; None for a row that failed
    # If these are all of a script's rows under `narrowing`: the place of all it ran between them.
    listing: int | None = None
    narrowing: Narrowing = Narrowing()

    def __post_init__(self) -> None:
        if not {self.listing, *self.rows.values()} <= {None, *range(len(self.traces))}:
            raise ValueError("a row has no trace")


class Records:
    """The record files in some folders, each of which is read only once."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._files: dict[Path, list[Record]] = {}

    def of(self, source: str) -> list[Record]:
        patterns = (f"{start}-*{SUFFIX}" for start in (source, OF_ANY_SOURCE))
        for path in (each for p in patterns for folder in self._folders for each in folder.glob(p)):
            if path not in self._files:
                self._files[path] = read(path)
        return [each for found in self._files.values() for each in found if each.source == source]

    def note_use(self, record: Record) -> None:
        """Touches the record's file, so that it is among the last to be pruned."""
        for path, found in self._files.items():
            if any(each is record for each in found):
                with contextlib.suppress(OSError):
                    os.utime(path)

    def add(self, record: Record) -> None:
        """Writes a record to every folder, and prunes its source's least recently used ones.

        It replaces only a record of the same rows at the same version.
        """
        about = record.state, sorted(record.rows), record.listing is None, record.narrowing
        digest = hashlib.sha256(_encoded((record.environment, about))).hexdigest()[:16]
        packed = gzip.compress(_encoded(record) + b"\n", compresslevel=6)
        for folder in self._folders:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                draft.write(packed)
            Path(draft.name).chmod(0o644)
            path = Path(draft.name).replace(folder / f"{record.source}-{digest}{SUFFIX}")
            self._files[path] = [record]
            with contextlib.suppress(FileNotFoundError):  # another command is doing the same
                kept = sorted(folder.glob(f"{record.source}-*"), key=lambda p: p.stat().st_mtime)
                for each in kept[:-_MOST_KEPT]:
                    each.unlink()


def joined(folder: Path) -> bytes:
    """Gives all the records in a folder as the contents of one file."""
    return b"".join(each.read_bytes() for each in sorted(folder.glob(f"*{SUFFIX}")))


def _encoded(value: object) -> bytes:
    return msgspec.json.encode(value, order="deterministic")


def read(path: Path) -> list[Record]:
    """Reads a file's records. A damaged file gives none, so that its rows are measured."""
    try:
        lines = gzip.decompress(path.read_bytes()).splitlines()
        found = [msgspec.json.decode(each, type=Record) for each in lines]
    except (OSError, EOFError, ValueError, zlib.error, msgspec.DecodeError):
        return []
    return [each for each in found if each.format == _FORMAT]
