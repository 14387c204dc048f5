"""Adds another format's runs to a results file, leaving out those that it already has."""

import argparse
import sys
from pathlib import Path

from orchestrator import store
from orchestrator.errors import OK, UsageError
from orchestrator.formats.csv_import import parse_csv
from orchestrator.formats.files import read_text
from orchestrator.formats.github_history import is_history, parse_history
from orchestrator.protocol.row import Row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="FILE",
        help="github-action-benchmark's data.js, or a CSV that export wrote",
    )
    parser.add_argument(
        "--output", type=Path, required=True, metavar="RESULTS.jsonl", help="the file to append to"
    )


def execute(arguments: argparse.Namespace) -> int:
    source, output = arguments.source, arguments.output
    store.ensure_writable(output)
    if source.suffix == ".jsonl":
        raise UsageError(f"{source} is a results file already. Join it to another with cat.")
    text = read_text(source)
    runs = (parse_history if is_history(text) else parse_csv)(text, str(source))
    if not runs:
        raise UsageError(f"{source} holds no times to import")

    # Only the first row of each stored run is kept, since a history can be large.
    history = store.read_runs(output, lazy_samples=True) if output.is_file() else ()
    stored = [run[0] for run in history]
    known = set(map(_key, stored))
    new = {_key(run[0]): run for run in runs if _key(run[0]) not in known}
    rows = [row for run in new.values() for row in run]
    store.append(output, rows)

    summary = f"added {len(new)} run(s) with {len(rows)} row(s) to {output}"
    repeats = len(runs) - len(new)
    print(summary + (f"; it had {repeats} already" if repeats else ""), file=sys.stderr)
    if rows and stored and rows[0]["started"] < stored[-1]["started"]:
        store.warn(
            f"{output} now has older runs after newer ones, and a history is read in file order. "
            "To keep it in order, import into a new file and add the newer runs to that with cat."
        )
    return OK


def _key(row: Row) -> tuple[str, str | None]:
    return row["run"], row["shard"]
