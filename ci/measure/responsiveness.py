"""Times `--help`, and a run of 20 trivial plain-Python benchmarks at default settings.

    python -m ci.measure.responsiveness

Exits 1 if the median of either is over its target.
"""

import sys
from pathlib import Path
from statistics import median

from ci.measure.shared import commands, planting

BENCHMARKS = 20
TRIVIAL = """
@benchmark
def sum_{number}(b):
    b.timed(lambda: sum(range({number})))
    b.reference(lambda: {number} * ({number} - 1) // 2)
"""


def seconds_for(folder: Path, argument: str) -> float:
    done, seconds = commands.timed(folder, argument)
    done.check_returncode()
    return seconds


def meets(name: str, folder: Path, argument: str, rounds: int, target: float) -> bool:
    times = [seconds_for(folder, argument) for _ in range(rounds)]
    print(
        f"{name}: {median(times):.3f} s, from {min(times):.3f} to {max(times):.3f} "
        f"over {rounds} runs (target: under {target:g} s)"
    )
    return median(times) < target


def main() -> int:
    definitions = "".join(TRIVIAL.format(number=number) for number in range(BENCHMARKS))
    files = {"benchgroups/trivial.py": f"from orchestrator import benchmark\n{definitions}"}
    with planting.temporary_project(files) as folder:
        verdicts = [
            meets("--help", folder, "--help", rounds=15, target=0.2),
            meets(f"{BENCHMARKS} trivial benchmarks", folder, "run", rounds=5, target=5),
        ]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
