"""Tells from its content which tool wrote a file, and reads its runs."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UsageError
from orchestrator.formats.csv_import import parse_csv, read_csv
from orchestrator.formats.files import TextFile
from orchestrator.formats.github_history import parse_history
from orchestrator.formats.importers import (
    google_benchmark,
    liger,
    nvbench,
    perf_report,
    pytest_benchmark,
    units,
)
from orchestrator.formats.importers.documents import documents
from orchestrator.formats.importers.source import Options, Skipped, Source
from orchestrator.protocol.row import Row


class _Format(NamedTuple):
    name: str
    parse: Callable[[Source, Skipped], Iterable[list[Row]]]
    flags: tuple[str, ...] = ()


_HISTORY = _Format("github-action-benchmark's", lambda s, _: parse_history(s.text, s.file_name))
_BY_JSON_KEY = {
    "entries": _HISTORY,
    "machine_info": _Format("pytest-benchmark's", pytest_benchmark.parse, ("commit",)),
    "context": _Format("Google Benchmark's", google_benchmark.parse, ("commit", "unit")),
    "devices": _Format("NVBench's", nvbench.parse, ("commit",)),
}
_EXPORT = _Format("an export", lambda s, _: parse_csv(s.text, s.file_name))
_BY_CSV_COLUMN = {
    r"run.rows|stats\.p50": _EXPORT,
    "kernel.provider|y.value.50": _Format("Liger-Kernel's", liger.parse, ("commit", "unit")),
}
_ANY_OTHER_CSV = _Format(
    "perf_report's", perf_report.parse, ("commit", "unit", "work", "params", "baseline", "name")
)


def runs_in(path: Path, options: Options) -> Sequence[Collection[Row]]:
    """Reads a file's runs, oldest first. An export may be huge, so it is never all in memory."""
    file = TextFile(path)
    if _csv_format_of(file.head) is _EXPORT:
        _refuse_other_flags(_EXPORT, options, str(path))
        return read_csv(file, str(path))
    modified = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return imported_runs(Source("".join(file), str(path), modified, options))


def imported_runs(source: Source) -> list[list[Row]]:
    """Reads the runs of a text, oldest first, and warns of each value that it leaves out."""
    found = _format_of(source)
    _refuse_other_flags(found, source.options, source.file_name)
    if (unit := source.options.unit) and not units.is_known(unit):
        raise UsageError(f"--unit {unit} is not a unit of time or a rate. {units.ASK_FOR_UNIT}")
    skipped = Skipped()
    runs = [run for run in found.parse(source, skipped) if run]
    skipped.report(source.file_name)
    # That history's own order is the order of its commits.
    return runs if found is _HISTORY else sorted(runs, key=lambda run: run[0]["started"])


def _refuse_other_flags(found: _Format, options: Options, file_name: str) -> None:
    for flag, value in asdict(options).items():
        if value and flag not in found.flags:
            raise UsageError(f"--{flag} does not apply to {file_name}: it is {found.name}")


def _csv_format_of(text: str) -> _Format | None:
    """Tells which CSV this is. It gives None for JSON, even after a program's log lines."""
    if re.match(r'\s*(?:window\.|\{|\[\s*[{"\]])', text) or re.search(r'\n\{\r?\n +"\w+":', text):
        return None
    known = (each for column, each in _BY_CSV_COLUMN.items() if re.search(column, text, re.I))
    return next(known, _ANY_OTHER_CSV)


def _format_of(source: Source) -> _Format:
    start = source.text.lstrip()
    if not start:
        raise UsageError(f"{source.file_name} is empty")
    if start.startswith("window."):
        return _HISTORY
    if table := _csv_format_of(start):
        return table
    place, document = next(documents(source.text, source.file_name))
    keys = document.keys() if isinstance(document, dict) else ()
    if "run_rows" in keys:
        raise UsageError(
            f"{source.file_name} is a results file already. Join it to another with cat."
        )
    for key, found in _BY_JSON_KEY.items():
        if key in keys:
            return found
    wanted = ", ".join(f"`{key}` ({each.name})" for key, each in _BY_JSON_KEY.items())
    raise UsageError(f"{place}: not JSON that import reads: it has none of {wanted}")
