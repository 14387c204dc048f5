"""Looks for false refusals: checks real kernels, forward and backward, on several seeds.

    TRITON_TUTORIALS=FOLDER python -m ci.measure.right_kernels [GROUP...] [--seeds 5] [--usual]

The groups are in real_kernels/, and need their libraries installed. `shipped:GROUP` is one of the
shipped suite's. Exits 1 if anything is refused.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from ci.measure.shared import commands, in_parallel

SUITE = Path(__file__).with_name("real_kernels")
CORES_EACH = 2  # a job holds up to 8 GB of the GPU, so sixteen at once run an H100 out of memory


def check(flags: list[str]) -> int:
    done, seconds = commands.timed(commands.ROOT, "check", *flags)
    said = [line for line in done.stderr.splitlines() if not line.startswith("[")]
    notes = [line for line in done.stdout.splitlines() if not line.startswith("passed")]
    heading = f"{' '.join(flags[:6])}: {done.stdout.count('passed: ')} passed in {seconds:.0f} s"
    print("\n".join([heading, *said, *notes]), flush=True)
    return done.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["liger", "linear_attention", "tutorials"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--shards", type=int, default=1, help="of each group, to use more cores")
    parser.add_argument("--usual", action="store_true", help="without --thorough")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        jobs = [
            [
                *("--group", group.removeprefix("shipped:"), "--seed", str(seed)),
                *("--shard", f"{shard + 1}/{arguments.shards}", "--cache", cache),
                *([] if group.startswith("shipped:") else ["--suite", str(SUITE)]),
                *([] if arguments.usual else ["--thorough"]),
            ]
            for seed in range(arguments.seeds)
            for group in arguments.groups
            for shard in range(arguments.shards)
        ]
        return int(any(list(in_parallel.results(check, jobs, CORES_EACH))))


if __name__ == "__main__":
    sys.exit(main())
