"""Runs published benchmark scripts unedited, with a slowdown and a wrong result planted in a copy.

    python -m ci.measure.real_scripts FOLDER [NAME...] [--part PART...] [--device cpu]

FOLDER holds `tutorials` (Triton's python/tutorials), `flash-linear-attention` and `Liger-Kernel`.
The parts `run` and `whole` take every row, and `same`, `slow` and `wrong` take one. With --device
cpu the parts are `same` and `slow`, judged by machine code. Exits 1 on any miss.
"""

import argparse
import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from ci.measure.shared import commands, planting

SLOWDOWN = 0.05
_CLEAR_LEAD_SECONDS = 60  # after which the script alone is stopped
# In the programs that end last, so that little of the delay hides behind the others. They are few
# enough to run at once, so that it is paid only once.
_DELAY = """
    if {programs}:
        began = tl.extra.cuda.globaltimer()
        now = began
        while now - began < {nanoseconds}:
            now = tl.extra.cuda.globaltimer()
"""


class Subject(NamedTuple):
    folder: str
    script: str
    points: int  # the calls of a timer that its own lists of sizes and lines make
    row: str  # the one in which faults are planted
    file: str
    kernel: str
    wrong: tuple[str, str]  # only at a size that the script's own assertions do not try
    part: tuple[str, str] | None = None  # a filter, and a statement that does as much without us
    is_persistent: bool = False  # all programs start at once, and the last has the least to do


SUBJECTS = {
    "01": Subject(
        *("tutorials", "01-vector-add.py", 32, "*size=16777216/provider=triton/*"),
        *("01-vector-add.py", "add_kernel", ("output = x + y", "output = x + y * 1.01")),
    ),
    "02": Subject(
        *("tutorials", "02-fused-softmax.py", 294, "*N=8192/provider=triton/*"),
        *("02-fused-softmax.py", "softmax_kernel"),
        ("/ denominator\n", "/ (denominator * (1 + 0.1 * (n_cols > 1000)))\n"),
        is_persistent=True,
    ),
    "05": Subject(
        *("tutorials", "05-layer-norm.py", 60, "*N=4096/provider=triton/*"),
        *("05-layer-norm.py", "_layer_norm_bwd_dwdb"),
        ("sum_db = tl.sum(db, axis=0)", "sum_db = tl.sum(db, axis=0) * (1 + 0.1 * (N < 8192))"),
    ),
    "l2norm": Subject(
        *("flash-linear-attention", "benchmarks/modules/benchmark_l2norm.py", 105),
        *("*T=2048/H=1/*provider=fused/*", "fla/modules/l2norm.py", "l2norm_fwd_kernel1"),
        ("tl.store(y + cols, b_y,", "tl.store(y + cols, b_y * 1.05,"),
        (
            "*provider=fused*",
            "sweep = benchmark.benchmarks\n"
            "sweep.line_vals = sweep.line_names = ['fused', 'fused_bwd']",
        ),
    ),
    "softmax": Subject(
        *("Liger-Kernel", "benchmark/scripts/benchmark_softmax.py", 24),
        *("*mode=forward/kernel_provider=liger/x=8192/*", "src/liger_kernel/ops/softmax.py"),
        *("_softmax_single_block_forward_kernel", ("+ offs, y, mask", "+ offs, y * 1.05, mask")),
    ),
}


class Trial:
    def __init__(self, subject: Subject, folder: Path, device: str, rounds: int) -> None:
        self._rounds = rounds
        self._subject, self._folder, self._has_gpu = subject, folder, device != "cpu"
        self._flags = ["--script", subject.script, "--device", device]
        self._filters = ["--filter", subject.part[0]] if subject.part else []
        self._source = (folder / subject.file).read_text()
        self._row_seconds = 1e-4

    def run(self) -> tuple[bool, str]:
        subject, output = self._subject, self._folder.parent / "rows.jsonl"
        # Or whichever ran first would read the libraries from a cold disk.
        first = Path(shutil.copytree(self._folder, self._folder.parent / "first"))
        commands.timed(first, "list", *self._flags, "--filter", subject.row)
        ours, alone = [], []
        for _ in range(self._rounds):
            done, seconds = commands.timed(
                self._folder, "run", *self._flags, *self._filters, "--output", str(output)
            )
            if done.returncode:
                return False, done.stderr[-2000:]
            ours.append(seconds)
            alone.append(self._seconds_alone(seconds + _CLEAR_LEAD_SECONDS))
        rows = len(output.read_text().splitlines()) / self._rounds
        found = f"{rows:g} rows for {subject.points} points in {_listed(ours)}"
        is_met = rows == subject.points and median(ours) <= median(alone)
        return is_met, f"{found}; alone {_listed(alone)}"

    def _seconds_alone(self, most: float) -> float:
        copy = Path(tempfile.mkdtemp(dir=self._folder.parent), "alone")
        shutil.copytree(self._folder, copy)
        if self._subject.part:
            script, start = copy / self._subject.script, "if __name__ =="
            edited = script.read_text().replace(start, f"{self._subject.part[1]}\n{start}")
            script.write_text(edited)
        variables = {"TRITON_CACHE_DIR": str(copy / "cache"), "MPLBACKEND": "Agg"}
        variables["PYTHONPATH"] = os.pathsep.join([str(copy), str(copy / "src"), *sys.path[1:]])
        began = time.monotonic()
        command = [sys.executable, self._subject.script]
        try:
            subprocess.run(
                command,
                cwd=copy,
                env=os.environ | variables,
                capture_output=True,
                check=True,
                timeout=most,
            )
        except subprocess.TimeoutExpired:
            kernels = len(list((copy / "cache").rglob("*.cubin")))
            print(f"the script alone was stopped after {most:.0f} s and {kernels} compiles")
        return time.monotonic() - began

    def whole(self) -> tuple[bool, str]:
        done, seconds, rows = self._compare(*self._filters)
        said = [f"{dict(Counter(row['verdict'] for row in rows))} in {seconds:.0f} s"]
        said += [commands.describe(row) for row in rows if row["verdict"] != "unchanged"]
        said += done.stderr.splitlines()[-20:] if done.returncode else []
        return done.returncode == 0 and len(rows) == self._subject.points, "\n    ".join(said)

    def same(self) -> tuple[bool, str]:
        code, rows, said = self._ab(self._source)
        self._row_seconds = (rows and rows[0]["base_seconds"]) or self._row_seconds
        return code == 0 and set(Counter(row["verdict"] for row in rows)) == {"unchanged"}, said

    def slow(self) -> tuple[bool, str]:
        nodes, lines = ast.parse(self._source).body, self._source.splitlines(keepends=True)
        (kernel,) = (each for each in nodes if getattr(each, "name", "") == self._subject.kernel)
        last = "tl.program_id(0) >= tl.num_programs(0) - 128"
        delay = _DELAY.format(
            programs="True" if self._subject.is_persistent else last,
            nanoseconds=round(SLOWDOWN * self._row_seconds * 1e9),
        )
        lines.insert(kernel.end_lineno or 0, delay)
        _, rows, said = self._ab("".join(lines))
        expected = "regressed" if self._has_gpu else "inconclusive"
        return bool(rows) and rows[0]["verdict"] == expected, said

    def wrong(self) -> tuple[bool, str]:
        assert self._source.count(self._subject.wrong[0]) == 1
        code, _, said = self._ab(self._source.replace(*self._subject.wrong))
        return code == 3 and "gate: " in said, said

    def _ab(self, source: str) -> tuple[int, list[dict[str, Any]], str]:
        (self._folder / self._subject.file).write_text(source)
        done, seconds, rows = self._compare("--filter", self._subject.row)
        (self._folder / self._subject.file).write_text(self._source)
        said = [f"{seconds:.0f} s", *map(commands.describe, rows)]
        said += [line for row in rows for line in row["explanations"][:1]]
        said += [line for line in done.stderr.splitlines() if not line.startswith("[")][:8]
        return done.returncode, rows, "\n    ".join(said)

    def _compare(
        self, *filters: str
    ) -> tuple[subprocess.CompletedProcess[str], float, list[dict[str, Any]]]:
        flags = [*self._flags, *filters, "--measure", "steady", "--format=json"]
        done, seconds = commands.timed(self._folder, "ab", "HEAD", *flags)
        return done, seconds, json.loads(done.stdout)["rows"] if done.stdout else []


def _listed(seconds: list[float]) -> str:
    return f"{median(seconds):.1f} s ({', '.join(f'{each:.1f}' for each in seconds)})"


PARTS: dict[str, Callable[[Trial], tuple[bool, str]]] = {
    each.__name__: each for each in (Trial.run, Trial.whole, Trial.same, Trial.slow, Trial.wrong)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SUBJECTS))
    parser.add_argument("--part", nargs="+", choices=PARTS)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rounds", type=int, default=3, help="of `run` and the script, in turn")
    arguments, missed = parser.parse_args(), False
    parts = arguments.part or (["same", "slow"] if arguments.device == "cpu" else PARTS)
    for name in arguments.names or SUBJECTS:
        with tempfile.TemporaryDirectory() as scratch:
            source, copy = arguments.folder / SUBJECTS[name].folder, Path(scratch, "project")
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns(".git"))
            planting.commit(copy, {})
            trial = Trial(SUBJECTS[name], copy, arguments.device, arguments.rounds)
            for part in parts:
                is_met, found = PARTS[part](trial)
                print(f"{'met   ' if is_met else 'MISSED'} {name} {part}: {found}", flush=True)
                missed |= not is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
