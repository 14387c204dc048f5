"""Adds another format's runs to a results file, leaving out those that it already has."""

import argparse
import sys
from pathlib import Path

from orchestrator import store
from orchestrator.errors import OK, UsageError
from orchestrator.formats.detection import runs_in
from orchestrator.formats.importers.source import Options
from orchestrator.protocol.row import Row
from orchestrator.store.appending import append_runs
from orchestrator.store.reading import first_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="FILE",
        help="a CSV of perf_report, Liger-Kernel or export; the JSON of NVBench, Google Benchmark "
        "or pytest-benchmark; or github-action-benchmark's data.js",
    )
    parser.add_argument(
        "--output", type=Path, required=True, metavar="RESULTS.jsonl", help="the file to append to"
    )
    parser.add_argument("--commit", help="the commit that was measured, where the file omits it")
    parser.add_argument("--unit", help="of the values, where the file omits it: ms, us, GB/s, ...")
    add = parser.add_argument_group("for perf_report's CSV").add_argument
    add("--work", metavar="FORMULA", help="for a rate, one call's bytes or flops, such as 2*M*N*K")
    add("--params", metavar="M,N", help="the columns that are parameters, if it cannot tell")
    add(
        "--baseline",
        action="append",
        default=[],
        metavar="NAME",
        help="a line that is not the code under test; may be repeated",
    )
    add("--name", help="of the benchmark (default: the file's name)")


def execute(arguments: argparse.Namespace) -> int:
    source, output = arguments.source, arguments.output
    store.ensure_writable(output)
    if source.suffix == ".jsonl":
        raise UsageError(f"{source} is a results file already. Join it to another with cat.")
    if not (runs := runs_in(source, _options(arguments))):
        raise UsageError(f"{source} holds no times to import")

    known, latest_stored = set(), ""
    if output.is_file():
        for first in first_rows(output):
            known.add(_key(first))
            latest_stored = first["started"]
    by_key = {_key(next(iter(run))): run for run in runs}
    new = [run for key, run in by_key.items() if key not in known]
    append_runs(output, new)

    summary = f"added {len(new)} run(s) with {sum(map(len, new))} row(s) to {output}"
    repeats = len(runs) - len(new)
    print(summary + (f"; it had {repeats} already" if repeats else ""), file=sys.stderr)
    if new and next(iter(new[0]))["started"] < latest_stored:
        store.warn(
            f"{output} now has older runs after newer ones, and a history is read in file order. "
            "To keep it in order, import into a new file and add the newer runs to that with cat."
        )
    return OK


def _options(arguments: argparse.Namespace) -> Options:
    return Options(
        unit=arguments.unit,
        work=arguments.work,
        params=arguments.params,
        baseline=tuple(arguments.baseline),
        name=arguments.name,
        commit=arguments.commit,
    )


def _key(row: Row) -> tuple[str, str | None]:
    return row["run"], row["shard"]
