"""How long a verdict takes, beside a bare script on both sides, all with empty caches.

    python -m ci.measure.verdict_speed [--device cpu] [all] [one] [watch]

On a GPU the edit takes a softmax's specialisation away, and the peer is do_bench. On the CPU it
adds an op to one of 12 torch rows, and the peer is torch's Timer at 0.25 s a row.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ci.measure.shared import commands, planting


class Project(NamedTuple):
    library: str
    edit: tuple[str, str]
    cases: str  # defines CASES: by name, a function from randn to a call and its reference
    timer: str
    targets: dict[str, float]


ON_GPU = Project(
    """\
import torch, triton, triton.language as tl

@triton.jit
def kernel(x, out, n, W: tl.constexpr):
    column = tl.arange(0, W)
    at = tl.program_id(0) * n + column
    scores = tl.load(x + at, column < n, other=-float("inf")).to(tl.float32)
    weights = tl.exp(scores - tl.max(scores))
    tl.store(out + at, weights / tl.sum(weights), column < n)

def softmax(x):
    out = torch.empty_like(x)
    kernel[(len(x),)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out
""",
    ("@triton.jit", '@triton.jit(do_not_specialize=["n"])'),
    """\
import torch, library

def edited(randn):
    x = randn(8192, 4096, dtype=torch.bfloat16)
    return lambda: library.softmax(x), lambda: x.float().softmax(-1).bfloat16()

def block(randn):
    x, w = randn(8192, 256, dtype=torch.bfloat16), randn(256, 4096, dtype=torch.bfloat16)
    return lambda: torch.nn.functional.gelu(library.softmax(x @ w)), None

def untouched(size):
    return lambda randn: (lambda x: (lambda: x * 2, lambda: x + x))(randn(size))

CASES = {"edited": edited, "block": block} | {str(2**n): untouched(2**n) for n in range(10, 26)}
""",
    "import triton.testing\ndevice, measure = 'cuda', triton.testing.do_bench",
    {"all": 1.5, "one": 1.0, "watch": 2.0},
)
ON_CPU = Project(
    "def activation(x):\n    return x.relu()\n",
    ("x.relu()", "x.relu().clamp(min=0)"),
    """\
import torch, library

def edited(randn):
    x = randn(2**18)
    return lambda: library.activation(x), lambda: x.clamp(min=0)

def untouched(size):
    return lambda randn: (lambda x: (lambda: x * 2, lambda: x + x))(randn(size))

CASES = {"edited": edited} | {str(2**n): untouched(2**n) for n in range(10, 21)}
""",
    "from torch.utils.benchmark import Timer\ndevice = 'cpu'\n"
    "measure = lambda f: Timer('f()', globals={'f': f}).blocked_autorange(min_run_time=0.25)",
    {"all": 4.0, "watch": 3.0},
)
_GROUP = """\
from cases import CASES
from orchestrator import benchmark

@benchmark(params={"name": list(CASES)})
def case(b, name):
    call, reference = CASES[name](b.randn)
    b.timed(call)
    if reference:
        b.reference(reference)
"""
_BARE = """\
import functools, sys, torch
from cases import CASES
{timer}
for name in sys.argv[1:] or CASES:
    measure(CASES[name](functools.partial(torch.randn, device=device))[0])
"""
_EDITED = "--filter=*name=edited"


def bare_seconds(folder: Path, *names: str) -> float:
    start = time.monotonic()
    for _side in range(2):
        with tempfile.TemporaryDirectory() as cache:
            variables = os.environ | {"TRITON_CACHE_DIR": cache}
            subprocess.run(
                [sys.executable, "bare.py", *names], cwd=folder, env=variables, check=True
            )
    return time.monotonic() - start


def with_ab(folder: Path, device: str, is_whole: bool) -> float:
    bare = bare_seconds(folder, *([] if is_whole else ["edited"]))
    found, seconds = commands.answer(
        folder, "ab", "HEAD", "--device", device, *([] if is_whole else [_EDITED])
    )
    for row in found["rows"]:
        print(commands.describe(row), *row["explanations"][:1], sep="\n    ")
    tally = dict(Counter(row["verdict"] for row in found["rows"]))
    print(f"ab {seconds:.1f} s, bare {bare:.1f} s: {seconds / bare:.2f}x; {tally}", flush=True)
    is_flagged = any(
        "edited" in row["id"] and row["verdict"] == "regressed" for row in found["rows"]
    )
    return seconds / bare if is_flagged and "inconclusive" not in tally else float("inf")


def with_watch(folder: Path, device: str, project: Project) -> float:
    command = [*commands.COMMAND, "watch", "--format=json", "--device", device, _EDITED]
    variables = commands.variables()
    waits = []
    with subprocess.Popen(
        command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as watcher:
        assert watcher.stdout
        watcher.stdout.readline()
        for number in range(1, 4):
            time.sleep(7)  # as a person takes to make the next edit
            start = time.monotonic()
            # Each is new to the compiler too.
            edited = project.library.replace(*project.edit)
            (folder / "library.py").write_text("\n" * number + edited)
            (row,) = json.loads(watcher.stdout.readline())["rows"]
            waits.append(time.monotonic() - start)
            print(f"{waits[-1]:.2f} s", commands.describe(row))
        watcher.terminate()
    return median(waits)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="all, one or watch (default: each)")
    parser.add_argument("--device", default="cuda")
    arguments, missed = parser.parse_args(), False
    project = ON_CPU if arguments.device == "cpu" else ON_GPU
    files = {
        "library.py": project.library,
        "cases.py": project.cases,
        "benchgroups/loop.py": _GROUP,
        "bare.py": _BARE.format(timer=project.timer),
        ".gitignore": "__pycache__",
    }
    with planting.temporary_project(files) as folder:
        (folder / "library.py").write_text(project.library.replace(*project.edit))
        subprocess.run(
            [sys.executable, "-c", f"import cases\n{project.timer}"], cwd=folder, check=True
        )  # bytecode
        for part in arguments.parts or project.targets:
            is_watch = part == "watch"
            figure = (
                with_watch(folder, arguments.device, project)
                if is_watch
                else with_ab(folder, arguments.device, part == "all")
            )
            print(
                f"{part}: {figure:.2f}, against a target of {project.targets.get(part)}\n",
                flush=True,
            )
            missed |= figure > project.targets.get(part, figure)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
