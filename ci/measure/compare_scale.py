"""Times compare against histories of 100,000 rows and of ten times that.

    python -m ci.measure.compare_scale [RESULTS.jsonl] [--rows-per-run N] [--only-small]

Every run repeats the rows of RESULTS.jsonl, or else made-up rows shaped like those of a GPU run.
The larger history takes over 3 GB in the temporary folder. Exits 1 if a target is missed.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from ci.measure.shared.commands import cost_of
from ci.measure.shared.made_up_rows import append_runs, made_up_gpu_row, stored_rows

ROWS, MOST_SECONDS, MOST_MB = 100_000, 3.0, 300.0
MOST_GROWTH = 11.0  # at ten times the rows: linear, with a tenth for the clock's own noise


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
