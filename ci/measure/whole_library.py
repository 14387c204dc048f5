"""How long a pull request of a whole library takes, with --affected and without.

    python -m ci.measure.whole_library LIGER [PART...] [--work FOLDER] [--scripts NAME...]

LIGER is a clone of Liger-Kernel at ead96b61, and Liger must be installed too, since its scripts ask
for its version. With --work, the parts can be run one command after another. Exits 1 on any miss.

    record      runs main's scripts, which leaves the record
    bare        runs each script by itself with an empty cache, as one of the two sides
    affected    judges three one-kernel pull requests with --affected
    whole       judges them without it, which should give the same exit codes
    unselected  sets `ab` on each of three scripts beside that script alone on both sides
    documents   judges a change of the README
    rows        500 rows beside 50, in CPU time; it needs neither a GPU nor Liger's scripts
    recording   what keeping a record adds to a run of 50 rows, and to their readings; likewise
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from ci.measure.shared import commands, planting

SCRIPTS = (
    *("softmax", "layer_norm", "relu_squared", "rms_norm", "fused_add_rms_norm", "group_norm"),
    *("poly_norm", "sparsemax", "attn_res", "cross_entropy"),
    *("megatron_rms_norm", "megatron_swiglu"),
)
PARTS = ("record", "bare", "affected", "whole", "unselected", "documents", "rows", "recording")
_MOST_SECONDS, _LEAST_GAIN, _MOST_SECONDS_FOR_DOCUMENTS = 90, 5, 5
_MOST_GROWTH = 12  # for ten times the rows
_MOST_SECONDS_TO_RECORD = 1  # against 12 s and more for a real script
_MOST_SHIFT = 0.02  # of the least of three runs; it takes a quiet machine


class PullRequest(NamedTuple):
    kernel: str  # the name of its file, and of its script
    old: str
    new: str
    exit_code: int


PULL_REQUESTS = (
    # Without the hint that its stride is aligned, its loads are no longer vectors.
    PullRequest(
        "softmax",
        "@triton.jit\ndef _softmax_single_block_forward_kernel",
        '@triton.jit(do_not_specialize=["X_row_stride", "n_cols"])\n'
        "def _softmax_single_block_forward_kernel",
        1,
    ),
    PullRequest("layer_norm", "var + eps.to(tl.float32)", "eps.to(tl.float32) + var", 0),
    PullRequest("relu_squared", "y_row, mask=mask", "y_row * 1.05, mask=mask", 3),
)
_MANY_ROWS = """\
from triton.testing import do_bench
import library

for size in range({}):
    do_bench(lambda: library.mix())
"""

Result = tuple[bool, str]


class Trial:
    def __init__(
        self, liger: Path, work: Path, scripts: list[str], edited: list[str], device: str
    ) -> None:
        self._work, self._project, self._scripts = work, work / "project", scripts
        self._flags = [f"--device={device}", f"--cache={work / 'cache'}"]
        self._found_file = work / "found.json"
        known = self._found_file.exists()
        self._found: dict[str, Any] = json.loads(self._found_file.read_text()) if known else {}
        self._requests = [each for each in PULL_REQUESTS if each.kernel in edited]
        if not self._project.exists():
            for folder in ("src", "benchmark/scripts", "test"):  # two scripts import from tests
                shutil.copytree(liger / folder, self._project / folder)
            settings = f"[tool.orchestrator]\nscripts = {[*map(_script, scripts)]}\n"
            files = {"pyproject.toml": settings, "README.md": "", "benchmark/data/.keep": ""}
            planting.commit(self._project, files)

    def record(self) -> Iterator[Result]:
        output = f"--output={self._work / 'main.jsonl'}"
        done, seconds = self._command("run", *self._flags, "--keep-passing", output)
        (self._work / "record.log").write_text(done.stderr)
        kept = len([*self._work.glob("cache/reach/*")])
        yield (
            kept >= len(self._scripts),
            f"{kept} records in {seconds:.0f} s, exit {done.returncode}",
        )

    def bare(self) -> Iterator[Result]:
        for name in self._scripts:
            yield True, f"{name} alone: {self._seconds_alone(name):.1f} s"

    def affected(self) -> Iterator[Result]:
        bare = [self._found.get(f"bare {name}") for name in self._scripts]
        both_sides = 2 * sum(filter(None, bare)) if all(bare) else None
        for request in self._requests:
            found, seconds = self._judge(request, "--affected", *self._flags)
            self._keep(f"exit {request.kernel}", found["exit_code"])
            is_right = found["exit_code"] == request.exit_code and seconds <= _MOST_SECONDS
            text = (
                f"{request.kernel}: exit {found['exit_code']} in {seconds:.1f} s; "
                f"{len(found['rows'])} rows measured and {len(found['unaffected'])} skipped"
            )
            if both_sides:
                is_right &= both_sides / seconds >= _LEAST_GAIN
                text += f"; {both_sides / seconds:.1f} times as fast as all scripts on both sides"
            yield is_right, text

    def whole(self) -> Iterator[Result]:
        for request in self._requests:
            found, seconds = self._judge(request, self._flags[0])
            expected = self._found.get(f"exit {request.kernel}", request.exit_code)
            text = f"{request.kernel}: exit {found['exit_code']} in {seconds:.0f} s"
            yield found["exit_code"] == expected, f"{text}, and {expected} with --affected"

    def unselected(self) -> Iterator[Result]:
        for request in self._requests:
            alone = 2 * self._seconds_alone(request.kernel)
            flags = f"--script={_script(request.kernel)}", self._flags[0]
            _, seconds = self._judge(request, *flags)
            yield seconds <= alone, f"{request.kernel}: {seconds:.1f} s, and {alone:.1f} s alone"

    def documents(self) -> Iterator[Result]:
        (readme := self._project / "README.md").write_text("Kernels.\n")
        done, seconds = self._command("ab", "HEAD", "--affected", "--device=cuda")
        readme.write_text("")
        is_right = not done.returncode and seconds < _MOST_SECONDS_FOR_DOCUMENTS
        yield is_right, f"exit {done.returncode} in {seconds:.1f} s"

    def rows(self) -> Iterator[Result]:
        spent = {}
        for count in (1, 50, 500):
            project = Path(tempfile.mkdtemp(dir=self._work))
            files = {"library.py": planting.library(1000), "bench.py": _MANY_ROWS.format(count)}
            planting.commit(project, files)
            before = _cpu_seconds()
            flags = ("--script=bench.py", "--device=cpu", "--threshold=10", "--affected")
            (project / "library.py").write_text(planting.library(1001))
            found, seconds = commands.answer(project, "ab", "HEAD", *flags)
            spent[count] = _cpu_seconds() - before
            text = f"{len(found['rows'])} rows: {spent[count]:.1f} s of CPU, {seconds:.1f} s in all"
            yield len(found["rows"]) == count, text
        growth = (spent[500] - spent[1]) / (spent[50] - spent[1])
        text = f"{spent[500] / spent[50]:.1f} times as long, and {growth:.1f} without the start"
        yield spent[500] / spent[50] <= _MOST_GROWTH, text

    def recording(self) -> Iterator[Result]:
        project = Path(tempfile.mkdtemp(dir=self._work))
        files = {"library.py": planting.library(100), "bench.py": _MANY_ROWS.format(50)}
        planting.commit(project, files)
        spent: dict[bool, list[float]] = {False: [], True: []}
        read: dict[bool, list[float]] = {False: [], True: []}
        for records in (False, True, True, False, False, True):
            flags = [f"--cache={self._work / 'of-rows'}"] if records else []
            before = _cpu_seconds()
            found, _ = commands.answer(project, "run", "--script=bench.py", "--device=cpu", *flags)
            spent[records].append(_cpu_seconds() - before)
            read[records].append(median(row["seconds"] for row in found["rows"]))
        without, recorded = (min(each) for each in spent.values())
        text = f"{recorded:.2f} s of CPU with a record, and {without:.2f} s without"
        yield recorded - without <= _MOST_SECONDS_TO_RECORD, text
        without, recorded = (1e6 * min(each) for each in read.values())
        text = f"rows read {recorded:.3f} us with a record, and {without:.3f} us without"
        yield abs(recorded / without - 1) <= _MOST_SHIFT, text

    def _judge(self, request: PullRequest, *flags: str) -> commands.Answer:
        file = self._project / f"src/liger_kernel/ops/{request.kernel}.py"
        source = file.read_text()
        if request.old not in source:
            sys.exit(f"{file} lacks {request.old!r}; is the clone at the right commit?")
        file.write_text(source.replace(request.old, request.new, 1))
        try:
            done, seconds = self._command("ab", "HEAD", *flags, "--format=json")
        finally:
            file.write_text(source)
        (self._work / f"{request.kernel}.log").write_text(done.stderr + done.stdout)
        if not done.stdout:
            sys.exit(done.stderr[-4000:])
        return commands.Answer(json.loads(done.stdout), seconds)

    def _seconds_alone(self, name: str) -> float:
        """In a copy, since a script writes its results into the project."""
        if (key := f"bare {name}") not in self._found:
            with tempfile.TemporaryDirectory() as folder:
                copy = Path(shutil.copytree(self._project, Path(folder, "project")))
                search_path = filter(None, [str(copy / "src"), os.environ.get("PYTHONPATH")])
                variables = {
                    "PYTHONPATH": os.pathsep.join(search_path),
                    "TRITON_CACHE_DIR": f"{folder}/triton",
                    "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor",
                }
                start, command = time.monotonic(), [sys.executable, _script(name)]
                subprocess.run(
                    command,
                    cwd=copy,
                    env=os.environ | variables,
                    stdout=subprocess.DEVNULL,
                    check=True,
                )
                self._keep(key, time.monotonic() - start)
        return float(self._found[key])

    def _command(self, *words: str) -> tuple[subprocess.CompletedProcess[str], float]:
        return commands.timed(self._project, *words)

    def _keep(self, key: str, value: float) -> None:
        self._found[key] = value
        self._found_file.write_text(json.dumps(self._found))


def _script(name: str) -> str:
    return f"benchmark/scripts/benchmark_{name}.py"


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("liger", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--work", type=Path, help="keeps the project, the record and the times")
    parser.add_argument("--scripts", nargs="+", default=[*SCRIPTS], metavar="NAME")
    parser.add_argument("--edited", nargs="+", metavar="NAME", help="only these pull requests")
    parser.add_argument("--device", default="cuda")
    arguments, missed = parser.parse_intermixed_args(), False
    if unknown := set(arguments.parts) - {*PARTS}:
        parser.error(f"there is no part {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        work = (arguments.work or Path(scratch)).resolve()
        edited = arguments.edited or arguments.scripts
        trial = Trial(arguments.liger, work, arguments.scripts, edited, arguments.device)
        for part in arguments.parts or PARTS:
            for is_met, text in getattr(trial, part)():
                print(f"{'met   ' if is_met else 'MISSED'} {part}: {text}", flush=True)
                missed |= not is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
