"""Has `bisect` find a planted +5% among 32 commits, beside a bursty neighbour.

    python -m ci.measure.bisect_planted [--trials 5]

Each trial plants it at another commit, and breaks up to three that are not next to it.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from ci.measure.shared import commands, planting
from ci.measure.shared.neighbour import bursty_neighbour

COMMITS = 32
BROKEN = (8, 16, 24)  # where halving looks first


def trial(folder: Path, chance: random.Random) -> bool:
    culprit = chance.randint(1, COMMITS)
    broken = set(BROKEN) - {culprit - 1, culprit}
    hashes = [planting.plain_project(folder)]
    for number in range(1, COMMITS + 1):
        steps = round(planting.USUAL_STEPS * (1.05 if number >= culprit else 1))
        ending = "raise RuntimeError('broken')" if number in broken else f"RELEASE = {number}"
        hashes.append(planting.commit(folder, {"library.py": planting.library(steps) + ending}))

    found, seconds = commands.answer(folder, "bisect", hashes[0], "HEAD", "--filter", "mix")
    is_right = found.get("first_slow") == hashes[culprit] and found["confirmed"]
    results = [step["result"] for step in found.get("steps", ())]
    print(
        f"commit {culprit}: {'found' if is_right else 'MISSED'} in {seconds:.0f} s, "
        f"{len(results)} comparisons, {results.count('skipped')} of them broken",
        flush=True,
    )
    return bool(is_right)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5)
    outcomes = []
    with bursty_neighbour():
        for seed in range(parser.parse_args().trials):
            with tempfile.TemporaryDirectory() as folder:
                outcomes.append(trial(Path(folder), random.Random(seed)))
    print(f"{sum(outcomes)} of {len(outcomes)} found")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
