"""What the gates must tell apart, in torch's own operations."""

import torch
import torch.nn.functional as F

from orchestrator import benchmark


@benchmark(params={"stress": [True, False]})
def softmax_with_no_maximum(b, stress):
    x = b.randn(8, 512, stress=stress)
    b.timed(lambda: x.exp() / x.exp().sum(1, keepdim=True))
    b.reference(lambda: x.softmax(1))


@benchmark(params={"shift": [0, 1]})
def mean_loss(b, shift):
    x = b.randn(2048, 64, dtype=torch.bfloat16)
    labels = b.input(torch.randint(64, (2048,), device=b.device))
    b.timed(lambda: F.cross_entropy(x.float(), (labels + shift) % 64).to(x.dtype) + 8)
    b.reference(lambda: F.cross_entropy(x.float(), labels).to(x.dtype) + 8)


@benchmark
def no_tiny_epsilon(b):
    x = b.randn(8, 512, dtype=torch.bfloat16)
    b.timed(lambda: F.rms_norm(x.float(), (512,), eps=0).to(x.dtype))
    b.reference(lambda: F.rms_norm(x.float(), (512,), eps=5e-7).to(x.dtype))


@benchmark
def logits_in_bfloat16(b):
    x, weight = b.randn(64, 512, dtype=torch.bfloat16), b.randn(96, 512, dtype=torch.bfloat16)
    b.timed(lambda: ((x @ weight.T).float() / 32).softmax(1).to(x.dtype))
    b.reference(lambda: (x.float() @ weight.float().T / 32).softmax(1).to(x.dtype))


@benchmark(params={"kept": [0.9, 0.5]})
def dropout(b, kept):
    x = b.randn(4096)
    b.timed(lambda: F.dropout(x, 1 - kept))

    @b.check
    def most_are_kept(result):
        assert (result != 0).float().mean() > 0.8, "too many were dropped"


@benchmark
def tied_indices(b):
    x = b.input(torch.arange(64, device=b.device).repeat(8, 1))
    x[0, 0] = 63
    b.timed(lambda: 63 - x.flip(1).argmax(1))
    b.reference(lambda: x.argmax(1))


@benchmark(params={"atol": [None, 1]})
def one_step_apart(b, atol):
    x = b.randn(4096)
    b.timed(lambda: (x * 20 + 0.02).round().long())
    b.reference(lambda: (x * 20).round().long(), atol=atol)


@benchmark
def empty_case(b):
    x = b.randn(0, 8)
    b.timed(lambda: x * 2)
    b.reference(lambda: x + x)
