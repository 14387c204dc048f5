"""Judges a transformers model's training step against itself, and with one kernel made slower."""

from ci.measure.programs.jobs import Job
from ci.measure.shared import commands, planting

PLANTED_SHARE = 0.02  # of the step
_FLAGS = ("ab", "HEAD", "--script", "train.py")

_TRAIN = """\
import torch
from transformers import LlamaConfig, LlamaForCausalLM

import kernels

config = LlamaConfig(
    num_hidden_layers=4, hidden_size=1024, intermediate_size=2816, num_attention_heads=8,
    vocab_size=8000,
)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).bfloat16()
model.model.norm.register_forward_hook(lambda module, given, made: kernels.Scale.apply(made))
optimizer = torch.optim.AdamW(model.parameters())
for step in range(10):
    tokens = torch.randint(config.vocab_size, (4, 1024)).cuda()
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""
# The last program waits, so the kernel takes about that much longer.
_KERNELS = """\
import torch
import triton
import triton.language as tl


@triton.jit
def scale_kernel(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) * 1.0)
    if tl.program_id(0) == tl.num_programs(0) - 1:
        began = tl.extra.cuda.globaltimer()
        now = began
        while now - began < {nanoseconds}:
            now = tl.extra.cuda.globaltimer()


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.empty_like(x)
        scale_kernel[(x.numel() // 1024,)](x, y, BLOCK=1024)
        return y

    @staticmethod
    def backward(ctx, gradient):
        return gradient
"""


def compare_same(job: Job) -> float:
    """Returns the step's seconds, or 0 if it has none."""
    files = {"train.py": _TRAIN, "kernels.py": _KERNELS.format(nanoseconds=0)}
    planting.commit(job.folder, files)
    exit_code, rows, seconds = job.orchestrator(*_FLAGS)
    step_seconds = sum(row["base_seconds"] or 0.0 for row in rows)
    found = "; ".join(map(commands.describe, rows))
    job.report(exit_code == 0 and step_seconds > 0, f"the same code, in {seconds:.1f} s: {found}")
    return step_seconds


def compare_same_and_slower(job: Job) -> float:
    step_seconds = compare_same(job)
    delay = round(PLANTED_SHARE * step_seconds * 1e9)
    (job.folder / "kernels.py").write_text(_KERNELS.format(nanoseconds=delay))
    exit_code, rows, seconds = job.orchestrator(*_FLAGS)
    causes = [text for row in rows if row["code"] == "slower" for text in row["explanations"][:1]]
    found = "; ".join(map(commands.describe, rows))
    is_named = any("scale_kernel" in each for each in causes)
    job.report(
        exit_code == 1 and is_named, f"{delay} ns more, in {seconds:.1f} s: {found} {causes}"
    )
    return step_seconds
