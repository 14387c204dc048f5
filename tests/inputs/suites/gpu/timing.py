"""Work of a known length on the GPU, arranged in every way that could mislead a timer."""

import itertools
import threading

import torch
from calibration import slow_python, spin_kernel, spinner

from orchestrator import benchmark


def with_timer(timer, cache):
    def spin(b):
        b.timed(spinner(b, 100))

    spin.__name__ = f"{timer}_{cache}"
    benchmark(timer=timer, cache=cache)(spin)


for timer in ("cupti", "events", "graph", "wall"):
    for cache in ("cold", "warm"):
        with_timer(timer, cache)


@benchmark
def overlapping_streams(b):
    launch, streams = spinner(b, 1000), [torch.cuda.Stream() for _ in range(2)]

    @b.timed
    def both():
        for stream in streams:
            stream.wait_stream(torch.cuda.default_stream())
            with torch.cuda.stream(stream):
                out = launch()
        return out


@benchmark
def on_another_thread(b):
    launch = spinner(b, 100)
    out = launch()

    @b.timed
    def delegate():
        thread = threading.Thread(target=launch)
        thread.start()
        thread.join()
        return out


@benchmark
def behind_python(b):
    launch = spinner(b, 100)
    b.timed(lambda: (slow_python(1000), launch())[1])


@benchmark
def heavy_prelude(b):
    launch, restored = spinner(b, 100), b.randn(2**26)
    b.before_each(lambda: torch.cuda._sleep(10**6))
    b.timed(mutates=[restored])(launch)


@benchmark
def copy_only(b):
    x = b.randn(2**20)
    out = b.output(torch.empty_like(x))
    b.timed(lambda: out.copy_(x))
    b.reference(lambda: x.clone())


@benchmark
def in_cold_l2(b):
    x = b.randn(2**21)
    b.timed(lambda: x.sum())


@benchmark(cache="warm")
def in_warm_l2(b):
    x = b.randn(2**21)
    b.timed(lambda: x.sum())


@benchmark
def host_only(b):
    x = torch.ones(64)
    b.timed(allocations=1)(lambda: x + x)


@benchmark(timer="cupti")
def host_only_under_cupti(b):
    b.timed(lambda: 1)


@benchmark
def wrong_kernel_name(b):
    b.timed(kernels="cudnn")(spinner(b, 2))


@benchmark(timer="graph")
def stale_replay(b):
    x = b.randn(256)
    out = b.output(torch.empty_like(x))

    @b.timed
    def skips_work_in_capture():
        return out.zero_() if torch.cuda.is_current_stream_capturing() else out.copy_(x)

    b.reference(lambda: x.clone())


@benchmark(timer="graph")
def cannot_be_captured(b):
    x = b.randn(256)
    b.timed(lambda: x.sum().item())


@benchmark(timer="graph")
def given_to_a_graph(b):
    x = b.randn(256)
    b.timed(given=lambda: x + 1)(torch.sin)


@benchmark
def behind_given(b):
    launch = spinner(b, 100)
    b.timed(given=lambda: torch.cuda._sleep(10**6))(lambda _: launch())


@benchmark(params={"python_us": [500, 2000]})
def clocked_singly(b, python_us):
    launch = spinner(b, 1000)
    b.before_each(lambda: None)
    b.timed(lambda: (slow_python(python_us), launch())[1])


def beside_the_current_stream(b, is_joined):
    launch, side = spinner(b, 100), torch.cuda.Stream()

    @b.timed
    def both():
        launch()
        if is_joined:
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            out = launch()
        if is_joined:
            torch.cuda.current_stream().wait_stream(side)
        return out


@benchmark(timer="graph", params={"is_joined": [False, True]})
def graph_with_a_side_stream(b, is_joined):
    beside_the_current_stream(b, is_joined)


@benchmark(timer="events", params={"is_joined": [False, True]})
def events_with_a_side_stream(b, is_joined):
    beside_the_current_stream(b, is_joined)


@benchmark
def launched_late(b):
    launch = spinner(b, 100)
    b.timed(lambda: (launch(), threading.Timer(0.002, launch).start())[0])


@benchmark
def stalls_on_the_device(b):
    launch, calls = spinner(b, 20), itertools.count()
    elsewhere = torch.empty(1, dtype=torch.int32, device=b.device)

    @b.timed
    def usually_short():
        if not next(calls) % 50:
            spin_kernel[(1,)](elsewhere, 1_000_000, num_warps=1)
        return launch()
