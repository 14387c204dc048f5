"""Times compare against histories of 100,000 rows and of ten times that.

    python -m ci.measure.compare_scale [RESULTS.jsonl] [--rows-per-run N] [--only-small]

Every run repeats the rows of RESULTS.jsonl, or else made-up rows shaped like those of a GPU run.
The larger history takes over 3 GB in the temporary folder. Exits 1 if a target is missed.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import orjson

from orchestrator.analysis.stats.summary import summarise
from orchestrator.protocol.row import FORMAT, Row
from orchestrator.store import read_runs

ROWS, MOST_SECONDS, MOST_MB = 100_000, 3.0, 300.0
MOST_GROWTH = 11.0  # at ten times the rows: linear, with a tenth for the clock's own noise
PROCESSES, SAMPLES = 3, 30
PHASES = {"interpreter": 0.02, "import": 0.6, "import.torch": 0.5, "setup": 0.08, "first_call": 0.3}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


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


def cost_of(*arguments: str | Path) -> Cost:
    command = [sys.executable, "-m", "orchestrator", *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = time.perf_counter() - started
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, metavar="RESULTS.jsonl")
    parser.add_argument("--rows-per-run", type=int, default=500)
    parser.add_argument("--only-small", action="store_true", help="leave out the larger history")
    arguments = parser.parse_args()
    random.seed(0)
    if arguments.results:
        rows = stored_rows(arguments.results, arguments.rows_per_run)
    else:
        rows = [made_up_gpu_row(number) for number in range(arguments.rows_per_run)]
    if not rows:
        parser.error("there are no rows to repeat")
    runs = ROWS // len(rows)

    costs = []
    with tempfile.TemporaryDirectory() as folder:
        history, new = Path(folder, "history.jsonl"), Path(folder, "new.jsonl")
        append_runs(new, rows, range(10 * runs, 10 * runs + 1))
        for numbers in [range(runs), range(runs, 10 * runs)][: 1 if arguments.only_small else 2]:
            append_runs(history, rows, numbers)
            cost = sorted(cost_of("compare", history, new) for _ in range(3))[1]
            costs.append(cost)
            print(
                f"{numbers.stop * len(rows):,} rows, {history.stat().st_size / 1e6:.0f} MB on disk:"
                f" {cost.seconds:.2f} s ({cost.cpu_seconds:.2f} s of CPU), {cost.megabytes:.0f} MB"
            )
    small = costs[0]
    growth = costs[-1].cpu_seconds / small.cpu_seconds
    if not arguments.only_small:
        print(f"ten times the rows took {growth:.1f} times the CPU time")
    return int(small.seconds > MOST_SECONDS or small.megabytes > MOST_MB or growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
