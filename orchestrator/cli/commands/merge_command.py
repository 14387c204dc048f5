"""Joins the shards of a run and appends them to a results file as one run."""

import argparse
import sys
from pathlib import Path

from orchestrator import store
from orchestrator.errors import OK, UsageError
from orchestrator.store.appending import append_lines
from orchestrator.store.folders import results_files
from orchestrator.store.shards import merged_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parts",
        nargs="+",
        type=Path,
        metavar="PART.jsonl",
        help="what each --shard run wrote, or a folder of such files",
    )
    parser.add_argument(
        "--output", type=Path, required=True, metavar="RESULTS.jsonl", help="the file to append to"
    )


def execute(arguments: argparse.Namespace) -> int:
    output = arguments.output
    store.ensure_writable(output)
    parts = [file for path in arguments.parts for file in results_files(path)]
    if output.resolve() in {part.resolve() for part in parts}:
        raise UsageError(f"{output} is one of the parts. Give --output another file.")
    merged = merged_run(parts)
    append_lines(output, merged.lines)
    print(f"added run {merged.run} with {merged.row_count} row(s) to {output}", file=sys.stderr)
    return OK
