"""Calls each timer as a script would, and checks the shape of what it gets back."""

import sys
import time
from pathlib import Path

import torch
import triton
from torch.utils.benchmark import Compare, Timer
from triton.testing import do_bench as renamed

assert __name__ == "__main__" and sys.argv[1:] == ["--label", "two words"]


def nap():
    time.sleep(0.001)


median, low, high = renamed(nap, quantiles=[0.5, 0.2, 0.8])
assert 1 <= low <= median <= high < 100, "milliseconds"
assert len(triton.testing.do_bench(nap, return_mode="all")) >= 5

for width in (8, 16):
    x = torch.randn(width, requires_grad=True)
    y = (x * 2).sum()

    def backward(x=x, y=y):
        assert x.grad is None
        y.backward(retain_graph=True)

    triton.testing.do_bench_cudagraph(backward, grad_to_none=[x])

measured = Timer("nap()", globals={"nap": nap}, label="timer", description="naps").timeit(10)
assert 0.001 <= measured.median < 0.1, "seconds"
Compare([measured]).print()

Path("written").mkdir()
Path("written/table.csv").write_text("kept from the tree")
assert Path("written/table.csv").read_text() == "kept from the tree"
