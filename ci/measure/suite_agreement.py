"""Holds the shipped suite's results on a GPU against its targets.

    python -m ci.measure.suite_agreement RESULTS.jsonl [--runs N]

The file needs N runs (3 by default) of `performance` and `applications`, and one of `operators`.
A row agrees if the slowest of its last N readings is at most 2% above the fastest. The other
targets use each row's last reading. Exits 1 if a target is missed or has no rows to judge it by.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
from orchestrator.store import read_runs

DEVICE_TIMERS = {"cupti", "events", "graph"}
AGREEMENT = 0.02
AGREEING_SHARE = 0.95
SHARE_OF_COPY = 0.90
BEHIND_STRONGEST = 0.10


def device_readings(path: Path) -> dict[str, list[Row]]:
    readings = defaultdict(list)
    for run in read_runs(path):
        for row in run:
            if row["timer"] in DEVICE_TIMERS:
                readings[row["id"]].append(row)
    return readings


def judged(met: bool, finding: str) -> bool:
    print(f"{'met ' if met else 'MISS'} {finding}")
    return met


def runs_agree(readings: dict[str, list[Row]], runs: int) -> bool:
    gaps = {}
    for name, rows in readings.items():
        if rows[0]["group"] in {"performance", "applications"}:
            if len(rows) < runs:
                return judged(False, f"agreement: {name} is in {len(rows)} of {runs} runs")
            seconds = [row["seconds"] for row in rows[-runs:]]
            gaps[name] = max(seconds) / min(seconds) - 1
    if not gaps:
        return judged(False, "agreement: no device-timed row of performance or applications")
    apart = {name: gap for name, gap in gaps.items() if gap > AGREEMENT}
    agreeing = len(gaps) - len(apart)
    share = agreeing / len(gaps)
    met = judged(
        share >= AGREEING_SHARE,
        f"agreement: {agreeing} of {len(gaps)} rows ({share:.1%}) within {AGREEMENT:.0%}"
        f" over {runs} runs, target {AGREEING_SHARE:.0%}",
    )
    for name, gap in apart.items():
        print(f"       {gap:.1%} apart: {name}")
    return met


def largest(rows: list[Row], group: str, benchmark: str, baseline: str | None = None) -> Row | None:
    """The benchmark's case that moves the most bytes."""
    wanted = (group, benchmark, baseline)
    cases = [row for row in rows if (row["group"], row["benchmark"], row["baseline"]) == wanted]
    return max(cases, key=lambda row: row["throughput"]["bytes"] * row["seconds"], default=None)


def streams_like_a_copy(rows: list[Row]) -> bool:
    stream = largest(rows, "performance", "stream_dram")
    copy = largest(rows, "performance", "copy", "torch-native")
    if not (stream and copy):
        return judged(False, "streaming: needs stream_dram and the torch-native baseline of copy")
    ours, theirs = stream["throughput"]["bytes"], copy["throughput"]["bytes"]
    return judged(
        ours / theirs >= SHARE_OF_COPY,
        f"streaming: {ours / 1e9:,.0f} GB/s is {ours / theirs:.1%} of torch's copy"
        f" ({theirs / 1e9:,.0f} GB/s), target {SHARE_OF_COPY:.0%}",
    )


def keeps_up(ours: Row, rows: list[Row]) -> bool:
    """Smaller cases are shown too, but only a benchmark's largest is held to the target."""
    rivals = [row for row in rows if row["id"].startswith(f"{ours['id']}@")]
    if not rivals:
        return judged(False, f"{ours['id']}: no baseline")
    strongest = min(rivals, key=lambda row: row["seconds"])
    behind = ours["seconds"] / strongest["seconds"] - 1
    finding = (
        f"{ours['id']}: {ours['seconds'] * 1e6:.1f} us, {behind:+.1%} against"
        f" {strongest['baseline']}, the strongest of {len(rivals)}"
    )
    if ours is not largest(rows, ours["group"], ours["benchmark"]):
        print(f"     {finding}")
        return True
    if not any(row["baseline"] == "flashinfer" for row in rivals):
        return judged(False, f"{finding}, but flashinfer did not run")
    return judged(behind <= BEHIND_STRONGEST, f"{finding}, target {BEHIND_STRONGEST:+.0%}")


def operators_keep_up(rows: list[Row]) -> bool:
    verdicts = []
    for family in ("rms_norm", "rope"):
        ours = [
            row
            for row in rows
            if row["group"] == "operators" and family in row["benchmark"] and not row["baseline"]
        ]
        verdicts += [keeps_up(row, rows) for row in ours] or [judged(False, f"{family}: no rows")]
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.runs < 2:
        parser.error("--runs must be at least 2")
    try:
        readings = device_readings(arguments.results)
    except UsageError as error:
        parser.error(str(error))
    latest = [rows[-1] for rows in readings.values()]
    verdicts = [
        runs_agree(readings, arguments.runs),
        streams_like_a_copy(latest),
        operators_keep_up(latest),
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
