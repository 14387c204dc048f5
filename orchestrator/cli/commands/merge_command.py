"""Joins the shards of a run and appends them to a results file as one run."""

import argparse
import sys
from pathlib import Path

from orchestrator import store
from orchestrator.errors import OK, UsageError
from orchestrator.store.shards import merge_shards


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parts", nargs="+", type=Path, metavar="PART.jsonl", help="what each --shard run wrote"
    )
    parser.add_argument(
        "--output", type=Path, required=True, metavar="RESULTS.jsonl", help="the file to append to"
    )


def execute(arguments: argparse.Namespace) -> int:
    output = arguments.output
    store.ensure_writable(output)
    if output.resolve() in {part.resolve() for part in arguments.parts}:
        raise UsageError(f"{output} is one of the parts. Give --output another file.")
    rows = merge_shards(arguments.parts)
    store.append(output, rows)
    print(f"added run {rows[0]['run']} with {len(rows)} row(s) to {output}", file=sys.stderr)
    return OK
