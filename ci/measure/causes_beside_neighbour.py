"""Counts how often a slowed backward in a small transformer is named, beside a busy neighbour.

    python -m ci.measure.causes_beside_neighbour [--trials 10] [--plant NAME]... [--busy]

One plant runs another op, which is an exact difference. The other runs the same ops on the same
tensors, so only its time shows. Exits 1 if either is named first in under 9 of 10 runs, or if any
line blames another part of the model. With --busy no neighbour is started, for a machine that
has its own.
"""

import argparse
import contextlib
import re
import sys
from pathlib import Path

from ci.measure.shared import commands, planting
from ci.measure.shared.neighbour import bursty_neighbour

LEAST_SHARE = 9 / 10

# A pattern for each plant's true cause, and for all that its edit touches.
PLANTS = {
    "other_op": (r"^new op aten::mm at model.py:19", r"model.py:(19|20)\b"),
    "same_ops": (r"^(op aten::|Tensor.)topk.* at model.py:32", r"model.py:32\b"),
}

_MODEL = """\
import torch
import torch.nn.functional as F
from torch import nn

PLANT = {plant!r}


class Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, ids):
        ctx.save_for_backward(ids)
        ctx.rows = len(table)
        return table.index_select(0, ids)

    @staticmethod
    def backward(ctx, dy):
        (ids,) = ctx.saved_tensors
        if PLANT == "other_op":
            return torch.mm(F.one_hot(ids, ctx.rows).T.float(), dy), None
        return dy.new_zeros(ctx.rows, dy.shape[1]).index_add_(0, ids, dy), None


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        largest = dy.abs().flatten().topk(2000 if PLANT == "same_ops" else 1).values[0]
        return (3 * dy * x * x).clamp(-100 * largest, 100 * largest)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        q, k, v = self.qkv(self.norms[0](x)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(Cube.apply(self.up(self.norms[1](x))))


class Transformer(nn.Module):
    def __init__(self, words=3072, width=64):
        super().__init__()
        self.table = nn.Parameter(torch.randn(words, width))
        self.blocks = nn.Sequential(Block(width), Block(width))

    def forward(self, ids):
        x = Lookup.apply(self.table, ids.flatten()).unflatten(0, ids.shape)
        return self.blocks(x).square().mean()
"""
_BENCHMARK = """\
import torch
from model import Transformer

from orchestrator import benchmark


@benchmark
def training_step(b):
    model, ids = Transformer(), b.input(torch.randint(256, (2, 256)))
    b.timed(lambda: torch.autograd.grad(model(ids), list(model.parameters())))
"""


def trial(folder: Path, plant: str) -> tuple[bool, bool]:
    """Whether the true cause came first, and whether any line blames another part."""
    truth, touched = PLANTS[plant]
    (folder / "model.py").write_text(_MODEL.format(plant=plant))
    (row,) = commands.answer(folder, "ab", "HEAD", "--device=cpu").document["rows"]
    lines = row["explanations"]
    is_named = bool(lines and re.search(truth, lines[0]))
    blames = any(".py:" in each and not re.search(touched, each) for each in lines)
    heading = f"{'named' if is_named else 'MISSED'}{', BLAMES' if blames else ''}"
    print(f"{heading}: {commands.describe(row)}", *lines, sep="\n    ", flush=True)
    return is_named, blames


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--plant", action="append", choices=PLANTS)
    parser.add_argument("--busy", action="store_true")
    arguments = parser.parse_args()
    neighbour = contextlib.nullcontext() if arguments.busy else bursty_neighbour()
    has_missed = False
    files = {"model.py": _MODEL.format(plant=None), "benchgroups/g.py": _BENCHMARK}
    with planting.temporary_project(files) as folder, neighbour:
        for plant in arguments.plant or PLANTS:
            trials = [trial(folder, plant) for _ in range(arguments.trials)]
            named, blaming = map(sum, zip(*trials, strict=True))
            print(f"{plant}: {named} of {len(trials)} named; {blaming} blame another part")
            has_missed |= named < LEAST_SHARE * len(trials) or blaming > 0
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
