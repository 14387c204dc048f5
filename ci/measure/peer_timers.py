"""Times the eleven workloads with another tool, for timers.py. Takes PEER and OUTPUT.json."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton.testing
from torch.utils.benchmark import Timer

from ci.measure.timer_suite import workloads
from orchestrator.authoring.definition import REGISTRY
from orchestrator.protocol.cases import Setup
from orchestrator.worker import devices
from orchestrator.worker.loading import params
from orchestrator.worker.loading.body import Body
from orchestrator.worker.runtime import Runtime

Calls = dict[str, Callable[[], Any]]


def warm_calls() -> Calls:
    devices.select("cuda")
    runtime = Runtime(Setup("", "", "cuda", "", 1, 0, ""))
    calls = {}
    for name, definition in vars(workloads)[REGISTRY].items():
        for point in params.points(definition, {}, "cuda"):
            body = Body(definition, params.values(definition, point), runtime).run()
            label = "/".join([name, *(f"{axis}={text}" for axis, text in point.texts.items())])
            calls[label] = body.implementations[None].call
            calls[label]()
    torch.cuda.synchronize()
    return calls


def do_bench(calls: Calls) -> list[float]:
    return [triton.testing.do_bench(call, return_mode="median") / 1e3 for call in calls.values()]


def do_bench_proton(calls: Calls) -> list[float]:
    """It adds up a call's kernels, and leaves out copies and the gaps between kernels."""
    timer = triton.testing.do_bench_proton
    return [timer(call, return_mode="median") / 1e3 for call in calls.values()]


def why_no_proton(call: Callable[[], Any]) -> str | None:
    if not hasattr(triton.testing, "do_bench_proton"):
        return f"Triton {triton.__version__} does not have it"
    try:
        triton.testing.do_bench_proton(call, warmup=1, rep=1)
    except (ImportError, RuntimeError) as error:  # a build without Proton, or no CUPTI for it
        return f"{type(error).__name__}: {error}"
    return None


def torch_timer(calls: Calls) -> list[float]:
    timers = (Timer("call()", globals={"call": call}) for call in calls.values())
    return [timer.blocked_autorange().median for timer in timers]


def nvbench(calls: Calls) -> list[float]:
    """Its cold mode, which gives a mean. Its 15 s limit a workload is cut to 2 s."""
    from cuda import bench

    def measure(state: Any) -> None:
        name = state.get_string("workload")
        stream = torch.cuda.ExternalStream(state.get_stream().addressof())
        with torch.cuda.stream(stream):
            calls[name]()  # cuBLAS makes a workspace for each stream
            torch.cuda.synchronize()
            state.exec(lambda _launch: calls[name](), batched=False, sync="item" in name)

    bench.register(measure).add_string_axis("workload", list(calls)).set_timeout(2)
    with tempfile.NamedTemporaryFile() as report:
        bench.run_all_benchmarks(["nvbench", "--quiet", "--json", report.name])
        states = json.loads(Path(report.name).read_text())["benchmarks"][0]["states"]
    return [
        float(summary["data"][0]["value"])
        for state in states
        for summary in state["summaries"]
        if summary["tag"] == "nv/cold/time/gpu/mean"
    ]


PEERS = {
    "do_bench": do_bench,
    "do_bench_proton": do_bench_proton,
    "Timer": torch_timer,
    "NVBench": nvbench,
}


def main() -> None:
    peer, output = sys.argv[1:]
    calls = warm_calls()
    triton.testing.do_bench(calls["spin/us=2"], warmup=1, rep=1)  # loads its own kernels
    if peer == "do_bench_proton" and (why := why_no_proton(calls["spin/us=2"])):
        Path(output).write_text(json.dumps({"skipped": why}))
        return
    start = time.monotonic()
    readings = dict(zip(calls, PEERS[peer](calls), strict=True))
    Path(output).write_text(json.dumps({"readings": readings, "took": time.monotonic() - start}))


if __name__ == "__main__":
    main()
