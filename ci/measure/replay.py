"""Replays merged pull requests of kernel libraries through `ab`, and scores its exit codes.

    python -m ci.measure.replay FOLDER [NAME...] [--cores N] [--times N] [--keep FOLDER]

FOLDER holds clones named `Liger-Kernel`, `flash-linear-attention` and `ao`. Liger must be installed
too, since its scripts ask for its version. A NAME is a commit, a commit followed by `-reverted`, or
a clone. The right exit codes are model-labelled, from each change's description and its measured
times. Exits 1 on any miss.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ci.measure.shared import commands, in_parallel


class Replay(NamedTuple):
    clone: str
    commit: str
    script: str
    exit_code: int
    filters: tuple[str, ...] = ()  # where the whole script would take many minutes
    is_reverted: bool = False
    fills_the_card: bool = False  # so nothing may run beside it

    @property
    def name(self) -> str:
        return f"{self.commit}-reverted" if self.is_reverted else self.commit


def _liger(commit: str, kernel: str, exit_code: int, *filters: str) -> Replay:
    script = f"benchmark/scripts/benchmark_{kernel}.py"
    return Replay("Liger-Kernel", commit, script, exit_code, filters)


def _fla(commit: str, module: str, exit_code: int, *filters: str) -> Replay:
    script = f"benchmarks/modules/benchmark_{module}.py"
    return Replay("flash-linear-attention", commit, script, exit_code, filters)


def _torchao(commit: str, exit_code: int) -> Replay:
    folder = "benchmarks/prototype/moe_training/fp8_rowwise"
    script = f"{folder}/bench_triton_fp8_per_group_colwise_scales.py"
    return Replay("ao", commit, script, exit_code, ("*/triton_fp8*",))


def _with_revert(replay: Replay, *filters: str) -> list[Replay]:
    return [replay, replay._replace(exit_code=1, is_reverted=True, filters=filters)]


_TVD = _liger("5c9cecc8", "tvd", 0)._replace(fills_the_card=True)
_L2NORM_LENGTHS = ("*/T=256/H=16/*provider=fused*", "*/T=512/H=16/*provider=fused*")
_L2NORM_WIDE = ("*/T=2048/H=1/*provider=fused*", "*/T=8192/H=1/*provider=fused*")
_ACTIVATIONS = ("*/T=512/D=1024/*provider=s[iw]*", "*/T=8192/D=4096/*provider=s[iw]*")

REPLAYS = [
    *_with_revert(_liger("540575bc", "layer_norm", 0)),  # a faster backward, with more scratch
    *_with_revert(_TVD, "*=liger/x=4096/*", "*=liger/x=32768/*"),  # faster, in half the memory
    _liger("91ae44ae", "rms_norm", 1),  # a device guard adds host time
    _liger("65de9582", "dyt", 1, "*provider=liger*"),  # autotuning on the least size costs 3%
    _liger("8832b2e7", "cross_entropy", 3),  # does not compile on Triton 3.6
    _liger("b7025a70", "fused_add_rms_norm", 1),  # faster on large shapes, slower on small ones
    _liger("11702da9", "rms_norm", 0),  # no effect on time
    *_with_revert(_liger("dea3a772", "group_norm", 0)),  # a faster forward
    _fla("3c73803d", "l2norm", 0, *_L2NORM_WIDE),  # a speed-up, by saving rstd
    _fla("f10e9b18", "l2norm", 0, *_L2NORM_LENGTHS),  # mends a compilation for each length
    _fla("469c8068", "tokenshift", 1, "*provider=fused*"),  # a cache costs 13% of host time
    _fla("f24317a6", "activations", 1, *_ACTIVATIONS),  # strides for inputs cost 3 to 22%
    _fla("bce39a4e", "activations", 0, *_ACTIVATIONS),  # a small check for torch.compile
    _torchao("4ae435e42", 0),  # more autotune configs for AMD, which upstream later reverted
    _torchao("7bb7f061a", 0),  # a speed-up for AMD
    _torchao("5045d76db", 1),  # 64-bit indices, which cost 29 to 35% with many groups
]


def replay(clones: Path, keep: Path | None, job: tuple[int, Replay]) -> tuple[bool, str]:
    number, change = job
    revisions = [f"{change.commit}~1", change.commit][:: -1 if change.is_reverted else 1]
    with tempfile.TemporaryDirectory() as scratch:
        project, git = Path(scratch, "project"), ["git", "-c", "advice.detachedHead=false"]
        ask = [*git, "-C", str(clones / change.clone), "rev-parse", *revisions]
        base, new = subprocess.check_output(ask, text=True).split()
        subprocess.run([*git, "clone", "-qns", clones / change.clone, project], check=True)
        subprocess.run([*git, "-C", str(project), "checkout", "-q", new], check=True)
        flags = [f"--script={change.script}", *(f"--filter={each}" for each in change.filters)]
        done, seconds = commands.timed(project, "ab", base, new, *flags, "--format=json")
    if keep:
        (keep / f"{change.name}-{number}.json").write_text(done.stdout)
        (keep / f"{change.name}-{number}.log").write_text(done.stderr)
    codes = Counter(row["code"] for row in json.loads(done.stdout or '{"rows": []}')["rows"])
    found = f"exit {done.returncode}, where {change.exit_code} is right, in {seconds:.0f} s"
    return done.returncode == change.exit_code, f"{change.name}: {found}: {dict(codes)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--cores", type=int, help="for each, if several are to share the card")
    parser.add_argument("--times", type=int, default=1, help="to replay each")
    parser.add_argument("--keep", type=Path, help="a folder for each one's JSON and log")
    arguments, missed = parser.parse_intermixed_args(), False
    names = set(arguments.names) or {each.clone for each in REPLAYS}
    if unknown := names - {name for each in REPLAYS for name in (each.name, each.clone)}:
        parser.error(f"there is no replay {min(unknown)}")
    chosen = [each for each in REPLAYS if names & {each.name, each.clone}]
    work = functools.partial(replay, arguments.folder.resolve(), arguments.keep)
    all_cores = len(os.sched_getaffinity(0))
    for is_alone in (False, True):
        batch = [each for each in chosen if each.fills_the_card == is_alone]
        jobs = [(number, each) for each in batch for number in range(arguments.times)]
        cores = all_cores if is_alone else arguments.cores or all_cores
        for is_right, found in in_parallel.results(work, jobs, cores):
            print(f"{'met   ' if is_right else 'MISSED'} {found}", flush=True)
            missed |= not is_right
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
