"""Made-up histories for the report's tests."""

import random

from helpers.sample_rows import make_run

PROFILE = """
format: 1
hardware: {device: cpu, name: Test CPU, cores: 2}
run: r
started: "2026-01-01T00:00:00Z"
ceilings:
- {name: dram_copy, unit: GB/s, measured: 10, row: a}
- {name: working_set, kib: 32, unit: GB/s, measured: 100, row: c}
- {name: working_set, kib: 1024, unit: GB/s, measured: 10, row: d}
- {name: fp32, unit: GFLOP/s, measured: 100, row: b}
"""
GPU = {"device": "cuda", "gpu": "Test GPU", "cpu": "Host CPU"}
LONG_NAME = "fused_linear_cross_entropy_with_label_smoothing_and_a_soft_cap"
KERNELS = [
    {
        "name": "void at::native::vectorized_elementwise_kernel<4, FillFunctor<float>>(int)",
        "calls": 2,
        "seconds": 4.5e-6,
        "grid": [128, 1, 1],
        "block": [256, 1, 1],
        "registers": 32,
        "shared_bytes": 0,
        "occupancy": 0.5,
        "digest": None,
    },
    {"name": "<img src=x>", "calls": 1, "shared_bytes": 49152, "digest": "0123456789abcdef"},
    {"name": "unrun"} | dict.fromkeys(["seconds", "grid", "block", "occupancy", "digest"]),
]


def commit(number):
    return f"{number:02}" * 20


def _run(number, rows, subject="Commit", hour=0, **shared):
    started = f"2026-01-{number + 1:02}T{hour:02}:00:00Z"
    return make_run(
        *rows, commit=commit(number), started=started, subject=f"{subject} {number}", **shared
    )


def history(name="add", axis="rows", rival="torch", phase="import", subject="Commit"):
    """Twenty runs. One row steps up at the eleventh, and another doubles in the last."""
    noise = random.Random(0)
    runs = []
    for number in range(20):
        start = 2.0 if number == 19 else 1.0
        rows = [
            {
                "benchmark": name,
                "measure": "cold_start",
                "seconds": start,
                "phases": {phase: start - 0.1, f"{phase}.{name}": 0.5, "setup": 0.1},
            }
        ]
        for size, own in ((10, 1e-3 if number < 10 else 1.5e-3), (100, 1e-2)):
            for tag, seconds in ((None, own), (rival, 3e-3), ("slow", 5e-2)):
                rows.append(
                    {
                        "benchmark": name,
                        "params": {axis: size, "kind": name},
                        "baseline": tag,
                        "seconds": seconds * noise.uniform(0.998, 1.002),
                        "throughput": {"bytes": 5e9, "flops": 1e7 * size},
                    }
                )
        runs.append(_run(number, rows, subject))
    return runs


def two_machines():
    """Twenty runs on each. The CPU's last, which is the newest, leaves out the group `latency`."""
    runs = []
    for number in range(20):
        runs.append(_run(number, _gpu_rows(number), environment=GPU))
        runs.append(_run(number, _cpu_rows(number), hour=1))
    return runs


def _cpu_rows(number):
    is_last = number == 19
    rows = [
        {"benchmark": "softmax", "seconds": 4e-5 if is_last else 2e-5},
        {"benchmark": "softmax", "baseline": "torch", "seconds": 3e-5},
        {"benchmark": "scan", "seconds": 1e-3 if number < 10 else 1.5e-3},
        {"benchmark": "sort", "seconds": 1e-3 if is_last else 2e-3},
        {"benchmark": "sort", "baseline": "torch", "seconds": 3e-3},
        {"benchmark": "tied", "seconds": 5e-6, "notes": ["a stall of 12.0 us"]},
        {"benchmark": "tied", "baseline": "torch", "seconds": 5.01e-6},
        # Many passes over an array that fits in a cache, at eight times the rate of DRAM.
        {"benchmark": "cached", "throughput": {"bytes": 8e10, "flops": 1e10}},
        {
            "benchmark": "built",
            "measure": "compile",
            "seconds": 0.5,
            "phases": {"lower": 0.2, "assemble": 0.3},
            "throughput": {"bytes": 1e9, "flops": 1e9},
        },
        *({"benchmark": LONG_NAME, "params": {"size": 2**power}} for power in range(30)),
    ]
    if is_last:
        return [*rows, {"benchmark": "new"}]
    return [*rows, {"benchmark": "dropped"}, {"group": "latency", "benchmark": "start"}]


def _gpu_rows(number):
    """The errors are recorded from the sixth run on, and rise in the last five."""
    error = {"error": 1e-4 if number < 15 else 2.5e-3} if number >= 5 else {}
    counts = {"peak_bytes": 3 * 2**20, "syncs": 0, "graph_breaks": 2}
    return [
        {"benchmark": "gather", "seconds": 2e-3 if number == 19 else 1e-3},
        {"benchmark": "scan", "seconds": 1e-5, "counts": counts, "kernel_details": KERNELS} | error,
        {
            "benchmark": "scan",
            "baseline": "torch",
            "seconds": 2e-5,
            "error": 0.0,
            "counts": {"peak_bytes": 0},
        },
        {"benchmark": "scan", "baseline": "plain", "seconds": 3e-5, "error": None},
    ]


def many_bars():
    """47 cases, which take two charts in every list. Six of them count flops as well as bytes."""
    rows = []
    for number in range(47):
        name = f"{LONG_NAME}_{number}" if number < 3 else f"op{number}"
        rates = {"bytes": 1e9 * (99 - number)} | (
            {"flops": 1e9 * (1 + number)} if number < 6 else {}
        )
        seconds = 1e-6 * (1 + number / 50)
        samples = [[seconds * (1 + step * (50 - number) / 1000) for step in (-1, 0, 1)]]
        start = 5 - number / 10
        rows += [
            {"benchmark": name, "seconds": seconds, "throughput": rates, "samples": samples},
            {"benchmark": name, "seconds": 1.5e-6, "baseline": "torch"},
            {
                "benchmark": name,
                "measure": "cold_start",
                "seconds": start,
                "samples": [[start]],
                "phases": {"import": start},
            },
        ]
    return [_run(0, rows)]


def many_steps():
    """Fourteen rows, each of which doubles at a commit of its own."""
    return [
        _run(
            number,
            [{"benchmark": f"b{row}", "seconds": 1 + (number > 6 + row)} for row in range(14)],
        )
        for number in range(28)
    ]


def training_step():
    """Eight runs of a step that was timed in place. The last six record its host time."""
    kernels = [
        {
            "name": f"layer{number}_gemm",
            "calls": 4,
            "seconds": 1e-6 * number,
            "place": f"model.py:{number}",
            "phase": "forward" if number <= 100 else "backward",
        }
        for number in range(1, 201)
    ]
    step = {"benchmark": "step", "timer": "in-place", "seconds": 0.0201, "kernel_details": kernels}
    host = {"host_seconds": 0.03, "process_host_seconds": [0.029, 0.03, 0.032]}
    rival = {
        "benchmark": "step",
        "timer": "in-place",
        "baseline": "torch",
        "seconds": 0.025,
        "host_seconds": 0.002,
    }
    named = {"benchmark": "named", "kernel_names": ["at::native::reduce_kernel"]}
    start = {
        "benchmark": "start",
        "measure": "cold_start",
        "seconds": 4.0,
        "phases": {
            "import": 1.0,
            "import.torch": 0.9,
            "first_call": 3.0,
            "first_call.aot_autograd": 2.5,
            "first_call.import.torch": 1.5,
        },
    }
    return [
        _run(number, [step | host if number >= 2 else step, rival, named, start], environment=GPU)
        for number in range(8)
    ]


def bare():
    """One run that records as little as a row may."""
    rows = [{"seconds": 0.0}, {"seconds": 0.0, "baseline": "x"}, {"benchmark": "b", "samples": []}]
    return [make_run(*rows, commit=None, environment={})]
