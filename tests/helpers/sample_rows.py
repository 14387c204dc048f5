"""Builds valid rows and runs for tests."""

import itertools
import json
from pathlib import Path

from orchestrator.analysis.paired.priors import Neighbours
from orchestrator.analysis.stats.summary import summarise

_run_numbers = itertools.count(1)


def make_row(**overrides):
    """A run of one row. The id, samples and stats follow the other fields unless given."""
    seconds = overrides.get("seconds", 1e-3)
    row = {
        "format": 1,
        "run": "run-0",
        "run_rows": 1,
        "shard": None,
        "commit": "c0ffee" + "0" * 34,
        "dirty": False,
        "started": "2026-01-01T00:00:00Z",
        "id": None,
        "group": "operators",
        "benchmark": "add",
        "params": {},
        "measure": "steady",
        "baseline": None,
        "timer": "wall",
        "checked": "reference",
        "seconds": seconds,
        "stats": None,
        "samples": [[seconds * 0.999, seconds, seconds * 1.001] for _ in range(3)],
        "phases": {},
        "throughput": {},
        "counts": {},
        "environment": {"cpu": "Test CPU", "cores": 2, "device": "cpu", "threads": 1},
    } | overrides
    if "id" not in overrides:
        params = [f"{name}={value}" for name, value in row["params"].items()]
        tag = f"@{row['baseline']}" if row["baseline"] else ""
        row["id"] = "/".join([row["group"], row["benchmark"], *params, row["measure"]]) + tag
    if "stats" not in overrides:
        row["stats"] = summarise([*itertools.chain(*row["samples"])] or [seconds])
    return row


def make_run(*rows, **shared):
    """A run with a new id: `make_run({"benchmark": "a"}, {"benchmark": "b"}, commit="abc")`."""
    rows = rows or ({},)
    run = {"run": f"run-{next(_run_numbers)}", "run_rows": len(rows)}
    return [make_row(**(row | run | shared)) for row in rows]


def as_lines(*runs):
    return "".join(json.dumps(row) + "\n" for run in runs for row in run).encode()


def write_runs(path, *runs):
    Path(path).write_bytes(as_lines(*runs))
    return path


def neighbours_with(log_ratios):
    """One row for each list, with its number as its id."""
    neighbours = Neighbours()
    for number, of_row in enumerate(log_ratios):
        neighbours.note(str(number), of_row)
    return neighbours
