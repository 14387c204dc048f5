"""Reads many results files as one history."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
from orchestrator.store.lines import first_row
from orchestrator.store.warning import warn
from orchestrator.store.wrong_forms import COMPRESSED_SUFFIXES

T = TypeVar("T")

_COMPRESSED = tuple(f".jsonl{suffix}" for suffix in COMPRESSED_SUFFIXES)


def results_files(path: Path) -> list[Path]:
    """Lists a folder's own .jsonl files. Any other path is taken for a results file itself."""
    if not path.is_dir():
        return [path]
    try:
        # macOS leaves a hidden ._NAME beside each file that it copies or archives.
        entries = sorted(each for each in path.iterdir() if not each.name.startswith("."))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    for each in entries:
        if each.name.endswith(_COMPRESSED):
            warn(f"{each} is compressed, so it is left out. Unpack it to have it read.")
    if files := [each for each in entries if each.suffix == ".jsonl" and not each.is_dir()]:
        return files
    below = sorted({str(file.parent) for file in path.glob("*/*.jsonl")})
    hint = f" These folders in it do: {', '.join(below[:5])}" if below else ""
    raise UsageError(f"the folder {path} holds no .jsonl file.{hint}")


def by_time(
    files: Sequence[Path], read: Callable[[Path], Iterator[T]], row_of: Callable[[T], Row | None]
) -> Iterator[T]:
    """Yields what `read` finds in all the files, by start time, keeping each file's own order.

    Unlike heapq.merge, it opens a file only when its turn comes, since there may be thousands.
    """
    if len(files) == 1:
        yield from read(files[0])
        return
    queue: list[tuple[float, int, T | None, Iterator[T]]] = [
        (_start_of(file), place, None, read(file)) for place, file in enumerate(files)
    ]
    heapq.heapify(queue)
    while queue:
        time, place, found, rest = heapq.heappop(queue)
        if found is not None:
            yield found
        if (following := next(rest, None)) is not None:
            row = row_of(following)
            heapq.heappush(queue, (_time(row) if row else time, place, following, rest))


def _start_of(file: Path) -> float:
    if not file.is_file():
        return -math.inf  # a pipe cannot be read twice
    first = first_row(file)
    return _time(first) if first else math.inf  # what is cut off this early may be the newest


def _time(row: Row) -> float:
    started = datetime.fromisoformat(row["started"])
    return started.replace(tzinfo=started.tzinfo or UTC).timestamp()
