"""Writes stored results in another tool's format."""

import argparse
import gc
from pathlib import Path

from orchestrator import store
from orchestrator.errors import OK, UsageError
from orchestrator.formats import csv_export, github_export, junit_export, kinds, modular_export
from orchestrator.formats.files import write_pieces
from orchestrator.report import sweeps
from orchestrator.store.reading import latest_without_samples, rows_without_samples

# What each takes from the file, how it writes that, and the kind of file that it may replace.
# Only the plain CSV can tell runs apart.
_FORMATS = {
    "csv": (rows_without_samples, csv_export.render, kinds.CSV),
    "modular": (latest_without_samples, modular_export.render, kinds.CSV),
    "github": (latest_without_samples, github_export.render, kinds.JSON),
    "junit": (latest_without_samples, junit_export.render, kinds.XML),
}
_SWEEPS = {
    "sweep": (sweeps.as_table, kinds.TABLE),
    "sweep-markdown": (sweeps.as_markdown, kinds.TABLE),
    "sweep-csv": (sweeps.as_csv, kinds.CSV),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", type=Path, metavar="RESULTS.jsonl", help="a file, or a folder of them"
    )
    parser.add_argument(
        "--format",
        choices=[*_FORMATS, *_SWEEPS],
        default="csv",
        help="csv (the default) holds every run, and the others the latest",
    )
    parser.add_argument(
        "--sweep",
        choices=sweeps.QUANTITIES,
        default="time",
        help="what a sweep's table holds (default: time)",
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="replace this file instead of printing"
    )


def execute(arguments: argparse.Namespace) -> int:
    if arguments.output and store.holds_results(arguments.output):
        raise UsageError(f"will not replace {arguments.output}: it is a results file")
    gc.disable()  # rows hold no cycles, and searching them for some slows the reading
    if arguments.format in _SWEEPS:
        tabulate, kind = _SWEEPS[arguments.format]
        kinds.refuse_to_replace_another(arguments.output, kind)
        rows = store.latest_run(arguments.results)
        write_pieces(arguments.output, [tabulate(rows, arguments.sweep)])
    else:
        read, render, kind = _FORMATS[arguments.format]
        kinds.refuse_to_replace_another(arguments.output, kind)
        write_pieces(arguments.output, render(read(arguments.results)))
    return OK
