"""Replays real histories through compare's rule, each run against the runs before it.

    python -m ci.measure.compare_replay DATA.js...

A flag is transient if the median of runs t+2..t+4 is at most 2% above that of t-3..t-1. Every row
with three runs before it and four after is judged twice: as it is, and made 10% slower.
Exits 1 if any one history misses a target.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from ci.measure.shared import commands
from orchestrator.analysis.history.judging import judge_rows
from orchestrator.analysis.history.runs import History
from orchestrator.analysis.verdicts.verdict import Policy
from orchestrator.protocol.row import Row
from orchestrator.store import read_runs

PLANTED = 1.1
# The least and the most that each may be, per 100 rows.
TARGETS = {
    "transient flags": (0, 1),
    "planted, flagged": (40, 100),
    "planted, flagged or suspect": (80, 100),
    "untouched, flagged or suspect": (0, 15),
}


def imported(data: Path) -> list[list[Row]]:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "history.jsonl")
        command = [*commands.COMMAND, "import", str(data)]
        subprocess.run([*command, "--output", str(results)], check=True)
        return list(read_runs(results))


def slowed(row: Row) -> Row:
    copy = row.copy()
    copy["seconds"] *= PLANTED
    copy["samples"] = [[sample * PLANTED for sample in process] for process in row["samples"]]
    return copy


def replay(runs: list[list[Row]]) -> Counter[str]:
    series = defaultdict(list)
    for run in runs:
        for row in run:
            series[row["id"]].append(row["seconds"])

    history = History()
    seen: Counter[str] = Counter()
    tally: Counter[str] = Counter()
    for run in runs:
        for row in run:
            times, t = series[row["id"]], seen[row["id"]]
            seen[row["id"]] += 1
            if not 3 <= t < len(times) - 4:
                continue
            real, planted = (
                judge_rows(history, [r], Policy(), Path())[0] for r in (row, slowed(row))
            )
            lasted = median(times[t + 2 : t + 5]) > 1.02 * median(times[t - 3 : t])
            tally["rows"] += 1
            tally["transient flags"] += real.fails and not lasted
            tally["planted, flagged"] += planted.fails
            tally["planted, flagged or suspect"] += planted.fails or planted.suspect
            tally["untouched, flagged or suspect"] += real.fails or real.suspect
        history.add(run)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("histories", nargs="+", type=Path, metavar="DATA.js")
    missed = False
    for data in parser.parse_args().histories:
        tally = replay(imported(data))
        if not tally["rows"]:
            parser.error(f"{data} has no series of eight runs")
        print(f"{data.name}: {tally['rows']} rows judged; per 100:")
        for name, (least, most) in TARGETS.items():
            rate = 100 * tally[name] / tally["rows"]
            met = least <= rate <= most
            missed |= not met
            print(f"  {name:<31}{rate:6.2f}  {'within' if met else 'OUTSIDE'} {least} to {most}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
