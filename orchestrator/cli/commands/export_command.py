"""Writes stored results in another tool's format."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from orchestrator import store
from orchestrator.errors import OK, UsageError
from orchestrator.formats import csv_export, github_export, junit_export, modular_export
from orchestrator.formats.files import write_text
from orchestrator.protocol.row import Row


def _every_run(path: Path) -> Iterator[Row]:
    run = None
    for run in store.read_runs(path, lazy_samples=True):
        yield from run
    if run is None:
        raise UsageError(f"{path} holds no whole run")


# What each takes from the file, and how it writes that. Only the plain CSV can tell runs apart.
_FORMATS = {
    "csv": (_every_run, csv_export.render),
    "modular": (store.latest_run, modular_export.render),
    "github": (store.latest_run, github_export.render),
    "junit": (store.latest_run, junit_export.render),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="RESULTS.jsonl")
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        default="csv",
        help="csv (the default) holds every run, and the others the latest",
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="replace this file instead of printing"
    )


def execute(arguments: argparse.Namespace) -> int:
    read, render = _FORMATS[arguments.format]
    if arguments.output and store.holds_results(arguments.output):
        raise UsageError(f"will not replace {arguments.output}: it is a results file")
    write_text(arguments.output, render(read(arguments.results)))
    return OK
