"""Has `ab` find +3% of launch overhead and +2% of device time, and nothing in unchanged launches.

    python -m ci.measure.ab_on_gpu [--device cpu] [--seconds 240]

With `--device cpu` it is a rehearsal: launches are only compiled, and the spin is skipped.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from ci.measure.shared import commands, planting

_UNBUDGETED_SECONDS = 18  # the first imports, and the pass that is under way when the budget ends

# A fixed delay would be another share of a launch on every host, and one more launch would be
# caught by the count of kernels. So the new side spends 3% of its own launches' time over again.
_LIBRARY = """\
from time import perf_counter

import triton
import triton.language as tl


@triton.jit
def fill_kernel(out, value):
    tl.store(out, value)


@triton.jit(do_not_specialize=["nanoseconds"])
def spin_kernel(out, nanoseconds):
    start = tl.extra.cuda.globaltimer()
    tl.store(out, 7)
    now = start
    while now - start < nanoseconds:
        now = tl.extra.cuda.globaltimer()


def fill(out):
    start = perf_counter()
    for _ in range(8):
        fill_kernel[(1,)](out, 7)
    until = start + (perf_counter() - start) * {launch_factor}
    while perf_counter() < until:
        pass
    return out


def spin(out):
    spin_kernel[(1,)](out, {nanoseconds}, num_warps=1)
    return out
"""

_BENCHMARKS = """\
import torch

import library
from orchestrator import benchmark


def declare(b, function):
    out = b.output(torch.empty(1, dtype=torch.int32, device=b.device))
    b.timed(allocations=0)(lambda: function(out))
    b.reference(lambda: torch.full_like(out, 7))


@benchmark(measure="launch")
def launch_overhead(b):
    declare(b, library.fill)


@benchmark(needs="gpu")
def device_time(b):
    declare(b, library.spin)
"""


def plant(folder: Path) -> None:
    library = _LIBRARY.format(launch_factor=1.0, nanoseconds=100_000)
    planting.commit(folder, {"library.py": library, "benchgroups/planted.py": _BENCHMARKS})
    planting.commit(
        folder, {"library.py": _LIBRARY.format(launch_factor=1.03, nanoseconds=102_000)}
    )


def copy_launch_benchmarks(folder: Path) -> None:
    """Without the group's other files, whose imports would only cost time."""
    group = folder / "benchgroups" / "latency"
    group.mkdir(parents=True)
    shipped = commands.ROOT / "benchgroups" / "latency"
    for file in (shipped / "launching.py", *shipped.glob("_*.py")):
        shutil.copy(file, group)
    planting.commit(folder, {})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=240, help="for the whole script, roughly")
    arguments = parser.parse_args()

    missed, end = False, time.monotonic() + arguments.seconds
    for prepare, base, share, expected in (
        (plant, "HEAD~1", 0.5, "regressed"),
        (copy_launch_benchmarks, "HEAD", 1.0, "unchanged"),
    ):
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder))
            budget = max(share * (end - time.monotonic()) - _UNBUDGETED_SECONDS, 1)
            flags = ["--device", arguments.device, "--budget", f"{budget:.1f}"]
            document, seconds = commands.answer(Path(folder), "ab", base, "HEAD", *flags)
        rows = document["rows"]
        right = sum(row["verdict"] == expected for row in rows)
        print(*map(commands.describe, rows), sep="\n")
        print(f"{right} of {len(rows)} {expected}, in {seconds:.0f} s\n", flush=True)
        missed |= not rows or right < len(rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
