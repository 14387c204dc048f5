"""Asks the real timers in many ways, and writes down the form and the unit of each answer.

It is run once alone and once with the stand-ins. Its arguments are a device and a file to write.
"""

import json
import math
import sys
import time
from functools import partial
from pathlib import Path

import numpy
import torch
import triton.testing
from torch._inductor import utils
from torch._inductor.runtime import benchmarking
from torch.utils.benchmark import Measurement, Timer

DEVICE, OUTPUT = sys.argv[1:]
x = torch.ones(1, device=DEVICE)


def work(tensor=x):
    """Takes 2 to 4 ms."""
    if DEVICE == "cpu":
        time.sleep(0.002)
    else:
        torch.cuda._sleep(4_000_000)
    return tensor + 1


def form(answer):
    if isinstance(answer, Measurement):
        whole = answer.raw_times[0] / answer.number_per_run
        return ["Measurement", answer.title, form(answer.median), form(whole)]
    if isinstance(answer, list | tuple):
        return [type(answer).__name__, *map(form, answer[:3])]
    # Units are a thousand apart, so a busy machine does not turn one into another.
    return [type(answer).__name__, math.floor(math.log(float(answer), 1000))]


def timer(statement="work()", **options):
    return Timer(statement, globals={"work": work, "x": x}, **options)


def with_callback():
    heard = []
    answer = timer().blocked_autorange(lambda *each: heard.append(each), min_run_time=0.01)
    assert heard == [(answer.number_per_run, each) for each in answer.raw_times]
    return answer


def in_one_block():
    answer = timer().timeit(10)
    assert (answer.number_per_run, len(answer.raw_times)) == (10, 1)
    return answer.raw_times[0] / 10


class HostAsDriver:
    """Lets Triton's real `do_bench` run with no GPU."""

    class Event:
        def __init__(self, **_):
            self.at = None

        def record(self):
            self.at = time.perf_counter()

        def elapsed_time(self, end):
            return 1e3 * (end.at - self.at)

    def get_device_interface(self):
        return self

    def synchronize(self, *_):
        """There is nothing to wait for."""

    get_empty_cache_for_benchmark = clear_cache = synchronize


if DEVICE == "cpu" and "orchestrator.worker" not in sys.modules:
    triton.runtime.driver.set_active(HostAsDriver())

do_bench = partial(triton.testing.do_bench, work, warmup=1, rep=40)
over_triton = partial(benchmarking.TritonBenchmarker().benchmark_gpu, work, warmup=1, rep=40)
usual = benchmarking.benchmarker
QUESTIONS = {
    "do_bench": do_bench,
    "do_bench, all": partial(do_bench, return_mode="all"),
    "do_bench, quantiles": partial(do_bench, quantiles=(0.5, 0.2), return_mode="max"),
    "do_bench, one quantile": partial(do_bench, quantiles=[0.5]),
    "do_bench, numpy quantiles": partial(do_bench, quantiles=numpy.array([0.5, 0.2])),
    "do_bench, no such mode": partial(do_bench, return_mode="best"),
    "do_bench, percentages": partial(do_bench, quantiles=[50]),
    "do_bench, no such option": partial(do_bench, percentiles=[0.5]),
    "TritonBenchmarker, quantiles": partial(over_triton, quantiles=[0.5, 0.2, 0.8]),
    "TritonBenchmarker, all": partial(over_triton, return_mode="all"),
    "benchmark": partial(usual.benchmark, work, (x,), {}, warmup=1, rep=10),
    "benchmark, no device": partial(usual.benchmark, work, (), {}),
    "benchmark_cpu": partial(usual.benchmark_cpu, partial(time.sleep, 0.002), 1, 10),
    "timeit": in_one_block,
    "timeit, statements": partial(timer("y = work(y)\ny += 1", setup="y = x").timeit, 3),
    "timeit, another clock": partial(timer("work().item()", timer=time.time_ns).timeit, 3),
    "blocked_autorange": with_callback,
    "adaptive_autorange": partial(timer(label="a", sub_label="b").adaptive_autorange, 0.9),
}
if DEVICE == "cuda":
    QUESTIONS |= {
        "do_bench_cudagraph": partial(triton.testing.do_bench_cudagraph, work, quantiles=[0, 1]),
        "benchmark_gpu": partial(usual.benchmark_gpu, work),
        "benchmark_gpu, quantiles": partial(usual.benchmark_gpu, work, quantiles=[0.5, 0.2]),
        "benchmark_gpu, all": partial(usual.benchmark_gpu, work, return_mode="all"),
        "do_bench_using_profiling": partial(utils.do_bench_using_profiling, work, 3, 10),
    }

forms = {}
for question, ask in QUESTIONS.items():
    try:
        forms[question] = form(ask())
    except (AssertionError, TypeError, ValueError) as error:
        forms[question] = type(error).__name__
Path(OUTPUT).write_text(json.dumps(forms))
