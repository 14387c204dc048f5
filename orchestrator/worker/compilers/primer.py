"""Loads a compiler by giving it something trivial, so that `compile` times only its own kernel."""

import torch
import triton
import triton.language as tl


@triton.jit
def _primer_kernel(out, first, second, third, SIZE: tl.constexpr):
    # Triton 3.6 builds a launcher for each signature, and no real kernel should share this one.
    tl.store(out + tl.arange(0, SIZE), (first + second + third).to(tl.int16))


def prime_triton(device: torch.device) -> None:
    _primer_kernel[(1,)](torch.empty(2, dtype=torch.int16, device=device), 2**40, 0.5, 2**41, 2)


def prime_inductor(device: torch.device) -> None:
    def primer_graph(x):
        return x.erfinv() + 41

    torch.compile(primer_graph, fullgraph=True)(torch.zeros(37, device=device))
