"""What the harness adds to a cold start and to a call: python -m ci.measure.harness_cost

Each start is paired with the same work in a bare script. Exits 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from ci.measure.shared import commands, planting
from orchestrator import store
from orchestrator.analysis.stats.summary import median_interval
from orchestrator.hardware import machine
from orchestrator.process import environment
from orchestrator.protocol.row import Row

MOST_START_SECONDS, MOST_CALL_SECONDS = 0.02, 50e-9
PAIRS = 120
# What each imports, and what it computes.
STARTS = {
    "plain Python": ("", "sum(range(10))"),
    "torch": ("import torch", "torch.ones(4096) + 1"),
}
# Many calls with no loop around them show what a call costs by itself.
UNROLLED = 200
CALLS = f"""\
from orchestrator import benchmark

def empty():
    pass

@benchmark
def calls(b):
    b.timed(empty)

    @b.baseline("unrolled")
    def unrolled(call=empty):
        {"call(); " * UNROLLED}
"""


def suite(imports: str, expression: str) -> str:
    return f"""\
{imports}
from orchestrator import benchmark

@benchmark(measure="cold_start")
def work(b):
    b.timed(lambda: {expression})
"""


def rows_of(source: str, *arguments: str) -> list[Row]:
    with planting.temporary_project({"benchgroups/only.py": source}) as folder:
        done, _ = commands.timed(folder, *arguments)
        if done.returncode:
            sys.exit(done.stderr)
        return store.latest_run(folder / "results.jsonl")


def bare_seconds(source: str) -> float:
    """From spawn to the script's last line, with a worker's core, threads and empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(f"{source}\nimport time\nprint(time.monotonic())")
        variables = environment.for_worker(1, Path(folder, "caches"), [], False)
        usual = os.sched_getaffinity(0)
        os.sched_setaffinity(0, machine.cpus_by_preference()[:1])
        start = time.monotonic()
        printed = subprocess.check_output([sys.executable, script], env=variables)
        os.sched_setaffinity(0, usual)
    return float(printed.split()[-1]) - start


def start_meets_target(name: str, imports: str, expression: str) -> bool:
    ours, bare = [], []
    for _ in range(PAIRS):
        (row,) = rows_of(suite(imports, expression), "--quick")
        ours.append(row["seconds"])
        bare.append(bare_seconds(f"{imports}\n{expression}"))
    added = [with_harness - without for with_harness, without in zip(ours, bare, strict=True)]
    low, high = median_interval(added)
    print(
        f"cold start, {name}: {median(bare) * 1e3:.1f} ms bare, and {median(added) * 1e3:+.1f} ms "
        f"in the harness (95% interval {low * 1e3:+.1f} to {high * 1e3:+.1f}, {PAIRS} pairs)"
    )
    return bool(median(added) <= MOST_START_SECONDS)


def call_meets_target() -> bool:
    one, many = (row["seconds"] for row in rows_of(CALLS))
    added = one - many / UNROLLED
    print(
        f"an empty function reads {one * 1e9:.0f} ns, of which {added * 1e9:.0f} are the harness's"
    )
    return bool(added <= MOST_CALL_SECONDS)


def main() -> int:
    verdicts = [call_meets_target()]
    verdicts += [start_meets_target(name, *work) for name, work in STARTS.items()]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
