"""Runs one published script for each way of timing, and holds rows against printed times."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from ci.measure.programs.jobs import Job
from ci.measure.shared import planting

MOST_DISAGREEMENT = 0.05
# A script's own figure has the host's launches too, whose time differs this much between processes.
_HOST_SPREAD = 0.3


class Subject(NamedTuple):
    clone: str
    commit: str
    script: str
    rows: str = "*"
    printed: str = ""  # a regular expression that finds the microseconds of each row


SUBJECTS = {
    "do_bench": Subject(
        *("Liger-Kernel", "11702da9", "benchmark/scripts/benchmark_softmax.py"),
        "*mode=forward/kernel_provider=liger/*",
    ),
    "bench_gpu_time": Subject(
        *("flashinfer", "5acb57bd8", "benchmarks/bench_persistent_gemm.py"),
        "*M=4096*dtype=float16/num_sms=132/*",
    ),
    "events": Subject(
        *("sglang", "6ed5780c4f", "benchmark/kernels/deepseek/benchmark_q8kv8_kv_gather.py"),
        printed=r"(?m)^ *\d+ +\d+ +\w+ +([\d.]+) ",
    ),
    "clock": Subject("flashinfer", "5acb57bd8", "benchmarks/bench_logging_overhead.py"),
    "Timer": Subject(
        *("ao", "36027d82d"),
        "benchmarks/float8/bench_linear_float8.py --disable_compile --shape_gen_name pow2 -n 1",
    ),
    "profiler": Subject(
        "ao", "36027d82d", "-m benchmarks.prototype.nvfp4_training.bench_group_weight_amax"
    ),
    "pytest-benchmark": Subject(
        *("kornia", "9577aef5d"),
        "-m pytest benchmarks/color/gray_test.py -q --device cuda -k '512-512 and not compile'",
    ),
}

# The four forms that kernel libraries write by hand. Each prints its seconds a call.
_BY_HAND = """\
import time
import torch

x = torch.randn(2**26, device="cuda")
start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    x.exp()
x.sin(), x.cos(), x.tanh(), graph.replay()

torch.cuda.synchronize()
began = time.perf_counter()
for _ in range(100):
    x.sin()
torch.cuda.synchronize()
print("sin", (time.perf_counter() - began) / 100)

start.record()
for _ in range(100):
    x.cos()
end.record()
end.synchronize()
print("cos", start.elapsed_time(end) / 1e5)

events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(51)]
for number in range(51):
    events[number][0].record()
    x.tanh()
    events[number][1].record()
torch.cuda.synchronize()
print("tanh", sorted(a.elapsed_time(b) for a, b in events)[25] / 1e3)

start.record()
for _ in range(100):
    graph.replay()
end.record()
end.synchronize()
print("replay", start.elapsed_time(end) / 1e5)
"""


def run(subject: Subject, clones: Path, job: Job) -> float:
    """Returns the seconds that it took."""
    job.check_out(clones / subject.clone, subject.commit)
    flags = ("--script", subject.script, "--filter", subject.rows)
    exit_code, rows, seconds = job.orchestrator("run", *flags)
    found = f"{len(rows)} row(s) in {seconds:.1f} s, such as {[row['id'] for row in rows[:1]]}"
    job.report(exit_code == 0 and bool(rows), f"exit {exit_code}, {found}")
    if subject.printed:
        printed = re.findall(subject.printed, job.alone(subject.script)[0])
        if len(printed) != len(rows):
            job.report(False, f"it prints {len(printed)} times")
        for row, microseconds in zip(rows, printed, strict=False):
            _hold_against_printed(job, row, float(microseconds) / 1e6)
    return seconds


def _hold_against_printed(job: Job, row: dict[str, Any], printed: float) -> None:
    """That is at least the device's time, and at most the device's and the host's together."""
    device, host = row["seconds"], row.get("host_seconds", 0.0)
    least, most = (1 - MOST_DISAGREEMENT) * device, device + (1 + _HOST_SPREAD) * host
    times = f"device {device * 1e6:.1f} us, host {host * 1e6:.1f}, printed {printed * 1e6:.1f}"
    job.report(least <= printed <= most, f"{row['id']}: {times}")


def run_four_forms(job: Job) -> float:
    """The GPU is the limit in each, so the rows must agree with the printed times."""
    planting.commit(job.folder, {"bench.py": _BY_HAND})
    _, rows, seconds = job.orchestrator("run", "--script", "bench.py")
    by_name = {row["benchmark"]: row["seconds"] for row in rows}
    for name, printed in map(str.split, job.alone("bench.py")[0].splitlines()):
        ratio = by_name.get(name, 0.0) / float(printed)
        said = f"{name}: the row is {ratio:.3f} times the {float(printed) * 1e6:.1f} us printed"
        job.report(abs(ratio - 1) <= MOST_DISAGREEMENT, said)
    return seconds
