"""Judges tests, a training step and published scripts on a GPU, against what each should give.

    python -m ci.measure.programs CLONES [--only NAME...] [--rounds N] [--cores-each N] [--logs DIR]

CLONES holds clones of Liger-Kernel, flashinfer, sglang, ao and kornia. Their scripts need
transformers, pytest-benchmark, tabulate and apache-tvm-ffi, and none of their compiled extensions.
The jobs run at once and share the GPU. Exits 1 on any miss.
"""

import argparse
import fnmatch
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ci.measure.programs import liger_tests, scripts, training_step
from ci.measure.programs.jobs import Job
from ci.measure.shared import in_parallel

Work = Callable[[Job], float]

MOST_COST = 1.5  # of a comparison of tests, over running them on both sides


def all_work(clones: Path, rounds: int) -> dict[str, Work]:
    """By name, with the longest first."""
    work: dict[str, Work] = {}
    for change in liger_tests.CHANGES:
        work[f"tests-{change.commit}"] = partial(liger_tests.compare, change, clones)
        work[f"tests-{change.commit}-alone"] = partial(liger_tests.run_alone, change, clones)
    work["step-1"] = training_step.compare_same_and_slower
    for name, subject in scripts.SUBJECTS.items():
        work[f"script-{name}"] = partial(scripts.run, subject, clones)
    work["script-four-forms"] = scripts.run_four_forms
    return work | {f"step-{n + 1}": training_step.compare_same for n in range(1, rounds)}


def do(logs: Path | None, named: tuple[str, Work]) -> tuple[float, int]:
    """Returns the job's seconds and its misses."""
    with tempfile.TemporaryDirectory() as folder:
        job = Job(named[0], Path(folder), logs)
        return named[1](job), job.misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--only", nargs="+", default=["*"], help="such as 'tests-*' or 'step-1'")
    parser.add_argument("--rounds", type=int, default=10, help="of the same code's step")
    parser.add_argument("--cores-each", type=int, default=2)
    parser.add_argument("--logs", type=Path, help="a folder for the commands' output")
    given = parser.parse_args()
    if given.logs:
        given.logs.mkdir(parents=True, exist_ok=True)
    work = all_work(given.clones.resolve(), given.rounds)
    work = {n: w for n, w in work.items() if any(fnmatch.fnmatch(n, each) for each in given.only)}
    results = in_parallel.results(partial(do, given.logs), work.items(), given.cores_each)
    seconds: dict[str, float] = {}
    misses = 0
    for name, (seconds[name], missed) in zip(work, results, strict=True):
        misses += missed
        if name.endswith("-alone") and (compared := seconds.get(name.removesuffix("-alone"))):
            cost = compared / seconds[name]
            misses += cost > MOST_COST
            word = "MISS" if cost > MOST_COST else "ok  "
            print(f"{word} {name}: the comparison costs {cost:.2f} times that", flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
