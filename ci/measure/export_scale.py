"""Times export, import and merge on 100,000 rows.

    python -m ci.measure.export_scale [RESULTS.jsonl] [--rows N] [--repeats N]

The rows are those of RESULTS.jsonl, or else made-up rows shaped like those of a GPU run. The files
take about 2 GB in the temporary folder. Exits 1 if a target is missed.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path
from typing import Any, cast

import orjson

from ci.measure.shared.commands import cost_of
from ci.measure.shared.made_up_rows import made_up_gpu_row, stored_rows
from orchestrator.analysis.stats.summary import summarise
from orchestrator.protocol.row import Row

MOST_SECONDS, MOST_MB = 10.0, 200.0
ROWS_PER_RUN, SHARDS = 500, 4
TIMES = {
    "seconds",
    "stats",
    "phases",
    "throughput",
    "wall_seconds",
    "mean_seconds",
    "process_means",
    "error",
    "output_errors",
    "kernel_details",
}
KERNEL = {
    "name": "add_norm_kernel",
    "calls": 1,
    "seconds": 1e-6,
    "grid": [4096, 1, 1],
    "block": [128, 1, 1],
    "registers": 26,
    "shared_bytes": 32,
    "occupancy": 0.75,
    "digest": "0123456789abcdef",
}


def measured_again(row: Row) -> dict[str, Any]:
    """With other times, or a cache of cells would make the export look faster than it is."""
    noise = random.gauss(1, 0.01)

    def shaken(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: shaken(item) for name, item in value.items()}
        if isinstance(value, list):
            return [shaken(item) for item in value]
        return value * noise if isinstance(value, float) else value

    return {name: shaken(value) if name in TIMES else value for name, value in row.items()}


def write_runs(path: Path, rows: list[Row], copies: range, **shared: object) -> None:
    """A run for each copy of the rows, or else one run of them all, with the `shared` fields."""
    with path.open("wb") as file:
        for copy in copies:
            for row in map(measured_again, rows):
                if shared:
                    row |= {**shared, "run_rows": len(rows) * len(copies)}
                    row["id"] = f"{copy}-{row['id']}"
                else:
                    row |= {"run": f"run-{copy}", "run_rows": len(rows), "commit": f"{copy:040x}"}
                file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, metavar="RESULTS.jsonl")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    random.seed(0)
    if arguments.results:
        rows = stored_rows(arguments.results, ROWS_PER_RUN)
    else:
        rows = [made_up_gpu_row(number) for number in range(ROWS_PER_RUN)]
        for row in rows:
            row["seconds"] = row["mean_seconds"] = row["wall_seconds"] = 2e-6
            row["stats"] = summarise([each / 50 for process in row["samples"] for each in process])
            row["process_means"] = [2e-6] * len(row["samples"])
            row["error"], row["output_errors"] = 3e-4, {"result": {"error": 3e-4, "floor": 1e-7}}
            row.update(cast(Any, {"kernel_details": [KERNEL, KERNEL]}))
    runs = arguments.rows // ROWS_PER_RUN
    if runs < SHARDS:
        parser.error(f"--rows must be at least {SHARDS * ROWS_PER_RUN}")

    missed = False
    with tempfile.TemporaryDirectory() as folder:
        history, one_run, output = (Path(folder, name) for name in ("history", "run", "output"))
        write_runs(history, rows, range(runs))
        write_runs(one_run, rows, range(runs), run="one")
        parts = [Path(folder, f"part-{index}") for index in range(SHARDS)]
        for index, part in enumerate(parts):
            label = f"{index + 1}/{SHARDS}"
            write_runs(part, rows, range(index, runs, SHARDS), run=part.name, shard=label)
        print(f"{runs * ROWS_PER_RUN:,} rows, {history.stat().st_size / 1e6:.0f} MB on disk")
        commands: dict[str, list[str | Path]] = {
            f"CSV of {runs} runs": ["export", history],
            "CSV of one run": ["export", one_run],
            f"JUnit of the last of {runs} runs": ["export", history, "--format", "junit"],
            "JUnit of one run": ["export", one_run, "--format", "junit"],
            f"merge of {SHARDS} shards": ["merge", *parts],
        }
        sheet = Path(folder, "sheet.csv")
        cost_of("export", history, "--output", sheet)
        commands[f"import of the CSV of {runs} runs"] = ["import", sheet]
        for name, command in commands.items():
            costs = []
            for _ in range(arguments.repeats):
                costs.append(cost_of(*command, "--output", output))
                output.unlink()
            cost = sorted(costs)[len(costs) // 2]
            print(
                f"{name}: {cost.seconds:.1f} s ({cost.cpu_seconds:.1f} s of CPU), "
                f"{cost.megabytes:.0f} MB",
                flush=True,
            )
            is_slow = cost.seconds > MOST_SECONDS and command[0] != "import"  # it is done once
            missed |= is_slow or cost.megabytes > MOST_MB
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
