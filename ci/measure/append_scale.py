"""Times the append of one run to histories of up to a million rows.

    python -m ci.measure.append_scale

The histories take about 2 GB in the temporary folder. Exits 1 if appending slows as they grow.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from ci.measure.shared.made_up_rows import append_runs, made_up_row
from orchestrator import store

ROWS_PER_RUN = 100
HISTORY_ROWS = (100, 10_000, 100_000, 1_000_000)
ROUNDS = 31
MOST_GROWTH = 1.5  # room for the disk's own noise; reading the history would be over 100


def main() -> int:
    rows = [made_up_row(number, sample_count=10) for number in range(ROWS_PER_RUN)]
    for row in rows:
        row["run_rows"] = ROWS_PER_RUN
    times: dict[int, list[float]] = {size: [] for size in HISTORY_ROWS}
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: Path(folder, f"{size}.jsonl") for size in HISTORY_ROWS}
        for size, path in paths.items():
            append_runs(path, rows, range(size // ROWS_PER_RUN))
            with path.open("rb") as file:
                os.fsync(file.fileno())  # or the first append would pay for it
        # It searches the end of the file for conflict markers, once, before a run's work.
        started = time.perf_counter()
        store.ensure_writable(paths[HISTORY_ROWS[-1]])
        print(f"checking the longest beforehand: {(time.perf_counter() - started) * 1e3:.0f} ms")
        for _ in range(ROUNDS):  # in turns, so that a slow moment falls on every size alike
            for size, path in paths.items():
                length = path.stat().st_size
                started = time.perf_counter()
                store.append(path, rows)
                times[size].append(time.perf_counter() - started)
                os.truncate(path, length)

    medians = [median(times[size]) for size in HISTORY_ROWS]
    for size, seconds in zip(HISTORY_ROWS, medians, strict=True):
        print(f"{ROWS_PER_RUN} rows onto {size:>9,}: {seconds * 1e3:.1f} ms")
    return int(max(medians) > MOST_GROWTH * medians[0])


if __name__ == "__main__":
    sys.exit(main())
