"""Whether the shortcuts that save time move a reading.

    python -m ci.measure.shortcuts [NAME...] [--pairs N]

One suite is measured as the two sides of a comparison, of which only one takes the shortcut. Exits
1 if an interval leaves out "no change".
"""

import argparse
import itertools
import math
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

from ci.measure import in_process
from orchestrator.analysis.stats.noise import log_ratio
from orchestrator.analysis.stats.summary import median_interval
from orchestrator.planning.project import SHIPPED_SUITE
from orchestrator.planning.selection import Selection
from orchestrator.runner import discovery, loop
from orchestrator.runner.lab import Lab
from orchestrator.runner.measures import first_call
from orchestrator.runner.sampling import effort
from orchestrator.runner.workers import preload
from orchestrator.runner.workers.factory import WorkerKey
from orchestrator.runner.workers.pool import WorkerPool

WITHOUT, WITH = (in_process.side(SHIPPED_SUITE, name) for name in ("without", "with"))


def never_fork() -> AbstractContextManager[Any]:
    usual = first_call.forking_lane
    return mock.patch.object(
        first_calls,
        "forking_lane",
        lambda lab, side, case: None if side == WITHOUT else usual(lab, side, case),
    )


def never_share() -> AbstractContextManager[Any]:
    usual, numbers = WorkerPool.caches, itertools.count()

    def caches(residents: WorkerPool, lane: WorkerKey) -> Path:
        private = lane._replace(group=str(next(numbers)))
        return usual(residents, private if lane.side == WITHOUT else lane)

    return mock.patch.object(WorkerPool, "caches", caches)


def never_import_ahead() -> AbstractContextManager[Any]:
    usual = preload.give

    def give(lab: Lab, files: Mapping[WorkerKey, str]) -> None:
        # The first lane stays on its own core, so the other is the one that is moved.
        usual(lab, dict(sorted(files.items(), key=lambda item: item[0].side == WITH)))
        for lane in [each for each in files if each.side == WITHOUT]:
            lab.residents.retire(lane)

    return mock.patch.object(head_start, "give", give)


class Shortcut(NamedTuple):
    benchmark: str
    switch_off: Callable[[], AbstractContextManager[Any]]
    cancels_out: bool = False  # only comparisons take it, on both sides


SHORTCUTS = {
    "fork": Shortcut("compile_elementwise", never_fork),
    "shared_cache": Shortcut("launch_full_blocks", never_share),
    "import_ahead": Shortcut("launch_full_blocks", never_import_ahead),
    "import_ahead_of_fork": Shortcut("compile_elementwise", never_import_ahead, cancels_out=True),
}


def changes(shortcut: Shortcut, pairs: int) -> list[float]:
    """The logarithm of each pair's ratio, but for the first, which fills the shared cache."""
    with shortcut.switch_off(), in_process.opened() as lab:
        selection = Selection(("latency",), (shortcut.benchmark,))
        (trial,) = discovery.discover(lab, [WITHOUT, WITH], selection).trials
        loop.measure(lab, [trial], effort.PAIRED, lambda trial: trial.passes <= pairs)
    without, with_it = trial.readings()
    if not (without.is_live and with_it.is_live):
        sys.exit(f"{trial.case.id} could not be measured")
    return [
        median(map(log_ratio, *pair))
        for pair in zip(without.samples[1:], with_it.samples[1:], strict=True)
    ]


def moves_a_reading(name: str, pairs: int) -> bool:
    found = changes(SHORTCUTS[name], pairs)
    low, high = map(math.expm1, median_interval(found))
    print(
        f"{name}: {SHORTCUTS[name].benchmark} {math.expm1(median(found)):+.1%} "
        f"(95% interval {low:+.1%} to {high:+.1%}, {pairs} pairs)"
    )
    return not (low <= 0 <= high or SHORTCUTS[name].cancels_out)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SHORTCUTS))
    parser.add_argument("--pairs", type=int, default=60)
    arguments = parser.parse_args()
    moved = [moves_a_reading(name, arguments.pairs) for name in arguments.names or SHORTCUTS]
    return int(any(moved))


if __name__ == "__main__":
    sys.exit(main())
