"""Judges tests, a training step and hand-written loops on a GPU, against what each should give.

    python -m ci.measure.programs LIGER [--part PART...] [--rounds N]

LIGER is a clone of Liger-Kernel. The part `step` needs transformers. Exits 1 on any miss.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ci.measure import planting
from orchestrator import store

Result = tuple[bool, str]

MOST_COST = 1.5  # of a comparison of tests, over running them on both sides
PLANTED_SHARE, MOST_DISAGREEMENT = 0.02, 0.05
_PYTEST = ("-m", "pytest", "-o", "addopts=")  # Liger's own options ask for coverage


class Change(NamedTuple):
    commit: str
    tests: str
    slower_kernel: str | None = None  # if so, it is the revert that is judged


CHANGES = (
    Change("dea3a772", "test_group_norm.py", "_group_norm_forward_kernel"),
    Change("540575bc", "test_layer_norm.py"),
    Change("11702da9", "test_rms_norm.py -k 'test_correctness_functional'"),
)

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
# The four forms that kernel libraries write by hand. Each prints its seconds a call.
_BY_HAND = """\
import time
import torch

x = torch.randn(2**26, device="cuda")
start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    x.exp()
x.sin(), x.cos(), x.tanh(), graph.replay()

torch.cuda.synchronize()
began = time.perf_counter()
for _ in range(100):
    x.sin()
torch.cuda.synchronize()
print("sin", (time.perf_counter() - began) / 100)

start.record()
for _ in range(100):
    x.cos()
end.record()
end.synchronize()
print("cos", start.elapsed_time(end) / 1e5)

events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(51)]
for number in range(51):
    events[number][0].record()
    x.tanh()
    events[number][1].record()
torch.cuda.synchronize()
print("tanh", sorted(a.elapsed_time(b) for a, b in events)[25] / 1e3)

start.record()
for _ in range(100):
    graph.replay()
end.record()
end.synchronize()
print("replay", start.elapsed_time(end) / 1e5)
"""


def tests(folder: Path, arguments: argparse.Namespace) -> Iterator[Result]:
    subprocess.run(["git", "clone", "-q", arguments.liger, folder], check=True)
    for change in (each for each in CHANGES if each.commit in arguments.commits):
        revisions = [f"{change.commit}~1", change.commit]
        revisions = [
            _hash(folder, each) for each in revisions[:: -1 if change.slower_kernel else 1]
        ]
        words = f"{' '.join(_PYTEST)} test/transformers/{change.tests}"
        _check_out(folder, revisions[1])
        answer = planting.orchestrator(
            folder, "ab", *revisions, "--script", words, path=str(folder / "src")
        )
        rows, exit_code = answer.document["rows"], answer.document.get("exit_code")
        causes = [text for row in rows if row["fails"] for text in row["explanations"][:1]]
        is_right = bool(rows) and exit_code == (1 if change.slower_kernel else 0)
        is_right &= all(str(change.slower_kernel) in each for each in causes)
        codes = dict(Counter(row["code"] for row in rows))
        yield (
            is_right,
            f"{change.commit}: exit {exit_code} in {answer.seconds:.1f} s, {codes} {causes}",
        )
        if "cost" in arguments.part:
            alone = sum(_seconds_alone(folder, each, words) for each in revisions)
            cost = answer.seconds / alone
            yield cost <= MOST_COST, f"  {cost:.2f} times the {alone:.1f} s of both sides alone"


def step(folder: Path, arguments: argparse.Namespace) -> Iterator[Result]:
    planting.commit(folder, {"train.py": _TRAIN, "kernels.py": _KERNELS.format(nanoseconds=0)})
    flags, seconds = ("ab", "HEAD", "--script", "train.py"), 0.0
    for _ in range(arguments.rounds):
        answer = planting.orchestrator(folder, *flags)
        (row,) = answer.document["rows"]
        seconds = row["base_seconds"]
        yield (
            not row["fails"],
            f"the same code, in {answer.seconds:.1f} s: {planting.describe(row)}",
        )
    delay = round(PLANTED_SHARE * seconds * 1e9)
    (folder / "kernels.py").write_text(_KERNELS.format(nanoseconds=delay))
    answer = planting.orchestrator(folder, *flags)
    (row,) = answer.document["rows"]
    is_named = any("scale_kernel" in each for each in row["explanations"][:1])
    said = f"{planting.describe(row)} {row['explanations']}"
    yield row["code"] == "slower" and is_named, f"planted, in {answer.seconds:.1f} s: {said}"


def by_hand(folder: Path, _: argparse.Namespace) -> Iterator[Result]:
    planting.commit(folder, {"bench.py": _BY_HAND})
    lines = subprocess.check_output([sys.executable, "bench.py"], cwd=folder, text=True)
    done, _seconds = planting.timed_command(folder, "run", "--script", "bench.py")
    if done.returncode:
        sys.exit(done.stderr)
    rows = {row["benchmark"]: row["seconds"] for row in store.latest_run(folder / "results.jsonl")}
    for name, printed in map(str.split, lines.splitlines()):
        ratio = rows.get(name, 0.0) / float(printed)
        said = f"{name}: the row is {ratio:.3f} times the {float(printed) * 1e6:.1f} us printed"
        yield abs(ratio - 1) <= MOST_DISAGREEMENT, said


def _hash(folder: Path, revision: str) -> str:
    return subprocess.check_output(["git", "rev-parse", revision], cwd=folder, text=True).strip()


def _check_out(folder: Path, revision: str) -> None:
    subprocess.run(["git", "checkout", "-q", revision], cwd=folder, check=True)


def _seconds_alone(folder: Path, revision: str, words: str) -> float:
    """With an empty cache of kernels, as each side of a comparison has."""
    _check_out(folder, revision)
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"TRITON_CACHE_DIR": cache}
        start = time.monotonic()
        command = [sys.executable, *shlex.split(words)]
        subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)
        return time.monotonic() - start


PARTS: dict[str, Callable[[Path, argparse.Namespace], Iterator[Result]]] = {
    "tests": tests,
    "step": step,
    "by-hand": by_hand,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("liger", type=Path)
    parser.add_argument("--part", nargs="+", choices=[*PARTS, "cost"], default=[*PARTS, "cost"])
    parser.add_argument("--commits", nargs="+", default=[each.commit for each in CHANGES])
    parser.add_argument("--rounds", type=int, default=10, help="of the same code, for `step`")
    arguments, misses = parser.parse_args(), 0
    for name in (each for each in PARTS if each in arguments.part):
        with tempfile.TemporaryDirectory() as folder:
            for is_met, text in PARTS[name](Path(folder), arguments):
                misses += not is_met
                print(f"{'ok  ' if is_met else 'MISS'} {name}: {text}", flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
