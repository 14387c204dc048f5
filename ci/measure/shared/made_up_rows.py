"""Rows and histories of any size, for timing the commands that read results."""

import random
from itertools import cycle, islice
from pathlib import Path

import orjson

from orchestrator.analysis.stats.summary import summarise
from orchestrator.protocol.row import FORMAT, Row
from orchestrator.store import read_runs

PROCESSES, SAMPLES = 3, 30
PHASES = {"interpreter": 0.02, "import": 0.6, "import.torch": 0.5, "setup": 0.08, "first_call": 0.3}


def made_up_row(number: int, sample_count: int) -> Row:
    """Every fourth one is a cold start, with phases."""
    measure = "steady" if number % 4 else "cold_start"
    samples = [[random.gauss(1, 0.01) for _ in range(sample_count)] for _ in range(PROCESSES)]
    return Row(
        format=FORMAT,
        run="",
        run_rows=0,
        shard=None,
        commit=None,
        dirty=False,
        started="2026-01-01T00:00:00Z",
        id=f"operators/add_norm/rows={number}/dtype=float16/{measure}",
        group="operators",
        benchmark="add_norm",
        params={"rows": number, "dtype": "float16"},
        measure=measure,
        baseline=None,
        timer="wall",
        checked="reference",
        seconds=1.0,
        stats=summarise([sample for process in samples for sample in process]),
        samples=samples,
        phases=PHASES if measure == "cold_start" else {},
        throughput={"bytes": 1e9},
        counts={"allocations": 0, "kernels": 1, "compilations": 0, "python_calls": 77},
        environment={
            "host": "runner",
            "os": "Linux",
            "cpu": "Made-up CPU",
            "cores": 8,
            "device": "cpu",
            "threads": 1,
            "versions": {"python": "3.11.9", "torch": "2.13.0", "triton": "3.7.1"},
        },
    )


def made_up_gpu_row(number: int) -> Row:
    """About 3.2 kB, as the shipped suite's rows are on average."""
    row = made_up_row(number, SAMPLES)
    row["samples"] = [[round(each * 1e-4, 9) for each in process] for process in row["samples"]]
    row["counts"] |= {"registers": 26, "spill_bytes": 0, "shared_bytes": 0, "allocated_bytes": 0}
    row["environment"] |= {
        "device": "cuda",
        "gpu": "Made-up GPU",
        "gpu_memory": 150_000_000_000,
        "driver": "580.178.04",
        "target": "sm_90",
        "ranks": 1,
        "cache": "cold",
        "versions": {f"package_{each}": "2.11.0" for each in range(8 + number % 8)},
        "precision": {f"cuda.matmul.reduced_precision_{each}": "True" for each in range(7)},
        "clocks": {"max_sm_mhz": 1980, "memory_mhz": 3201, "sm_mhz": 1980 - 15 * (number % 5)},
        "throttled": [],
        "other_gpu_processes": 0,
    }
    row["source"] = {"suite": None, "file": "operators/norms.py", "line": 22, "digest": "0" * 16}
    row["kernel_names"] = ["void at::native::vectorized_elementwise_kernel<4, float>" * 2] * 2
    row["work"], row["wall_seconds"], row["host_bound"] = {"bytes": 1e9}, 1.0, False
    row["seed"], row["subject"] = 0, "Fuse the residual into the norm"
    return row


def stored_rows(results: Path, count: int) -> list[Row]:
    """The file's rows, over again if they are too few, each with an id of its own."""
    stored = (row for run in read_runs(results) for row in run)
    rows = [row.copy() for row in islice(cycle(stored), count)]
    for number, row in enumerate(rows):
        row["id"], row["shard"] = f"{number}-{row['id']}", None
    return rows


def append_runs(path: Path, rows: list[Row], numbers: range) -> None:
    with path.open("ab") as file:
        for number in numbers:
            for row in rows:
                noise = random.gauss(1, 0.01)
                reading = row | {
                    "run": f"run-{number}",
                    "run_rows": len(rows),
                    "commit": f"{number:040x}",
                    "seconds": row["seconds"] * noise,
                    "phases": {name: seconds * noise for name, seconds in row["phases"].items()},
                }
                file.write(orjson.dumps(reading, option=orjson.OPT_APPEND_NEWLINE))
