"""The eleven workloads that timers are compared on: the calibration group, and three real ops."""

import torch

from benchgroups import calibration
from orchestrator import Context, benchmark

benchmark(params={"us": [2, 5, 20, 200]})(calibration.spin)
benchmark(params={"us": [5]})(calibration.spin_behind_python)
benchmark(params={"us": [5]})(calibration.two_spins_around_python)
benchmark(params={"us": [20]})(calibration.spin_then_item)


@benchmark(params={"us": [200]})
def spin_on_second_stream(b: Context, us: int) -> None:
    """Unlike the calibration group's, it is never joined, so an event timer cannot see it."""
    launch, stream = calibration.spinner(b, us), torch.cuda.Stream()

    @b.timed(allocations=0)
    def launch_elsewhere() -> object:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            return launch()


@benchmark(params={"size": [2**20, 2**26]})
def add(b: Context, size: int) -> None:
    x, y = b.randn(size), b.randn(size)
    out = b.output(torch.empty_like(x))
    b.timed(allocations=0)(lambda: torch.add(x, y, out=out))
    b.reference(lambda: x + y)


@benchmark(params={"size": [4096]})
def matmul(b: Context, size: int) -> None:
    x, y = (b.randn(size, size, dtype=torch.bfloat16) for _ in range(2))
    out = b.output(torch.empty_like(x))
    b.timed(lambda: torch.matmul(x, y, out=out))
    b.reference(lambda: (x.float() @ y.float()).bfloat16())
