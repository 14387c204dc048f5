"""Kernels that last a known time, to check a machine's timers against.

One warp spins on the GPU's own clock. A reading should exceed the spin by less than a microsecond
a kernel, which is the kernel's entry and exit.
"""

import time

import torch
import triton
import triton.language as tl

from orchestrator import Context, benchmark


@triton.jit(do_not_specialize=["nanoseconds"])
def spin_kernel(out, nanoseconds):
    start = tl.extra.cuda.globaltimer()
    tl.store(out, nanoseconds)  # first, so that the spin hides its latency
    now = start
    while now - start < nanoseconds:
        now = tl.extra.cuda.globaltimer()


def spinner(b: Context, microseconds: int):
    """Declares the reference, and returns a function that launches the spin."""
    out = b.output(torch.empty(1, dtype=torch.int32, device=b.device))
    b.reference(lambda: torch.full_like(out, 1000 * microseconds))

    def launch():
        spin_kernel[(1,)](out, 1000 * microseconds, num_warps=1)
        return out

    return launch


def slow_python(microseconds: int = 300) -> None:
    until = time.perf_counter() + microseconds / 1e6
    while time.perf_counter() < until:
        pass


@benchmark(params={"us": [2, 5, 20, 200]}, needs="gpu")
def spin(b: Context, us: int) -> None:
    """The timer's own overhead, which matters most on the shortest kernel."""
    b.timed(allocations=0)(spinner(b, us))


@benchmark(params={"us": [5]}, needs="gpu")
def spin_behind_python(b: Context, us: int) -> None:
    """The host's 300 us before the launch are not the kernel's."""
    launch = spinner(b, us)

    @b.timed(allocations=0)
    def late_launch():
        slow_python()
        return launch()


@benchmark(params={"us": [5]}, needs="gpu")
def two_spins_around_python(b: Context, us: int) -> None:
    """The idle gap between two kernels does not count as their time."""
    launch = spinner(b, us)

    @b.timed(allocations=0)
    def two_launches():
        launch()
        slow_python()
        return launch()


@benchmark(params={"us": [200]}, needs="gpu")
def spin_on_second_stream(b: Context, us: int) -> None:
    """Work counts on whichever stream it runs."""
    launch, stream = spinner(b, us), torch.cuda.Stream()

    @b.timed(allocations=0)
    def launch_elsewhere():
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            out = launch()
        torch.cuda.current_stream().wait_stream(stream)
        return out


@benchmark(params={"us": [20]}, needs="gpu")
def spin_then_item(b: Context, us: int) -> None:
    """The copy to the host counts, and the wait for it does not."""
    launch = spinner(b, us)

    @b.timed
    def launch_and_read():
        out = launch()
        out.item()
        return out
