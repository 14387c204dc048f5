"""Counts how often a planted +3%, a stall and identical code are flagged, beside a neighbour.

    python -m ci.measure.ab_beside_neighbour [--trials 20] [--peers PYTHON] [--tool NAME]...

PYTHON has pyperf and pytest-benchmark. Each tool runs with its default sampling, and is asked to
flag what is over 1% slower. Exits 1 if `ab` misses a target.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ci.measure.shared import commands, planting
from ci.measure.shared.neighbour import bursty_neighbour

LEAST_CAUGHT, MOST_FALSE, MOST_SECONDS = 18 / 20, 1 / 20, 20
PLANTED_STEPS = round(1.03 * planting.USUAL_STEPS)

_PEER_FILES = {
    "test_mix.py": "import library\n\n\ndef test_mix(benchmark):\n    benchmark(library.mix)\n",
    "time_mix.py": "import library, pyperf\n\npyperf.Runner().bench_func('mix', library.mix)\n",
}


class CaseRun(NamedTuple):
    flagged: bool
    ratio: float


def with_ab(folder: Path, steps: int, _python: str) -> CaseRun:
    _write_library(folder, steps)
    (row,) = commands.answer(folder, "ab", "HEAD").document["rows"]
    return CaseRun(row["verdict"] == "regressed", row["ratio"])


def with_pyperf(folder: Path, steps: int, python: str) -> CaseRun:
    means = []
    for name, count in (("base.json", planting.USUAL_STEPS), ("new.json", steps)):
        _write_library(folder, count)
        (folder / name).unlink(missing_ok=True)
        _run(folder, python, "time_mix.py", "--quiet", "--output", name)
        runs = json.loads((folder / name).read_text())["benchmarks"][0]["runs"]
        means.append(statistics.fmean(value for run in runs for value in run.get("values", ())))
    said = _run(folder, python, "-m", "pyperf", "compare_to", "--min-speed=1", "base.json", name)
    return CaseRun("slower" in said, means[1] / means[0])


def with_pytest_benchmark(folder: Path, steps: int, python: str) -> CaseRun:
    """The rule is that of --benchmark-compare-fail=median:1%."""
    medians = []
    for count in (planting.USUAL_STEPS, steps):
        _write_library(folder, count)
        _run(folder, python, "-m", "pytest", "test_mix.py", "--benchmark-json=timed.json")
        timed = json.loads((folder / "timed.json").read_text())
        medians.append(timed["benchmarks"][0]["stats"]["median"])
    return CaseRun(medians[1] > 1.01 * medians[0], medians[1] / medians[0])


TOOLS = {"ab": with_ab, "pyperf": with_pyperf, "pytest-benchmark": with_pytest_benchmark}


def _write_library(folder: Path, steps: int) -> None:
    (folder / "library.py").write_text(planting.library(steps))


def _run(folder: Path, python: str, *arguments: str) -> str:
    command = [python, "-B", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.STDOUT)


def score(tool: str, folder: Path, count: int, python: str) -> bool:
    """Prints the tool's line, and says whether it meets the targets."""
    planted: list[CaseRun] = []
    identical: list[CaseRun] = []
    seconds = []
    for _ in range(count):
        for trials, steps in ((planted, PLANTED_STEPS), (identical, planting.USUAL_STEPS)):
            start = time.monotonic()
            trials.append(TOOLS[tool](folder, steps, python))
            seconds.append(time.monotonic() - start)
    caught, false = (sum(each.flagged for each in trials) for trials in (planted, identical))
    print(
        f"{tool}: +3% flagged in {caught} of {count}, read as {_span(planted)}; "
        f"identical flagged in {false} of {count}, read as {_span(identical)}; "
        f"a trial takes {statistics.median(seconds):.1f} s, at most {max(seconds):.1f}",
        flush=True,
    )
    is_accurate = caught >= LEAST_CAUGHT * count and false <= MOST_FALSE * count
    return is_accurate and max(seconds) <= MOST_SECONDS


def score_stalls(folder: Path, count: int) -> bool:
    """Only the mean may find it: the threshold is above what the stall's bookkeeping costs."""
    (folder / "library.py").write_text(planting.stalling_library(every=50))
    answers = (commands.answer(folder, "ab", "HEAD", "--threshold=2%") for _ in range(count))
    rows = [answer.document["rows"][0] for answer in answers]
    trials = [CaseRun("mean cost of a call rose" in row["reason"], row["ratio"]) for row in rows]
    caught = sum(each.flagged for each in trials)
    print(f"ab: one stall in 50 calls flagged in {caught} of {count}, read as {_span(trials)}")
    return caught >= LEAST_CAUGHT * count


def _span(trials: list[CaseRun]) -> str:
    changes = [trial.ratio - 1 for trial in trials]
    return f"{min(changes):+.1%} to {max(changes):+.1%}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--tool", action="append", choices=TOOLS)
    arguments = parser.parse_args()
    tools = arguments.tool or (TOOLS if arguments.peers else ["ab"])
    with tempfile.TemporaryDirectory() as name, bursty_neighbour():
        folder, python = Path(name), arguments.peers or sys.executable
        planting.plain_project(folder)
        planting.commit(folder, _PEER_FILES)
        met = {tool: score(tool, folder, arguments.trials, python) for tool in tools}
        if "ab" in met:
            met["ab"] &= score_stalls(folder, arguments.trials)
    return int(not met.get("ab", True))


if __name__ == "__main__":
    sys.exit(main())
