"""Whether the shortcuts that save time move a reading.

    python -m ci.measure.shortcuts [NAME...] [--pairs N]

One suite is measured as the two sides of a comparison, of which only one takes the shortcut. Exits
1 if an interval leaves out "no change".
"""

import argparse
import itertools
import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

from ci.measure.shared import in_process
from orchestrator.analysis.stats.noise import log_ratio
from orchestrator.analysis.stats.summary import median_interval
from orchestrator.planning.project import SHIPPED_SUITE
from orchestrator.planning.selection import Selection
from orchestrator.runner import loop
from orchestrator.runner.client import WorkerClient
from orchestrator.runner.measures.compile import Compile
from orchestrator.runner.sampling import effort
from orchestrator.runner.sources.groups.discovery import Discovery
from orchestrator.runner.sources.groups.source import by_group
from orchestrator.runner.workers.factory import WorkerFactory, WorkerKey
from orchestrator.runner.workers.pool import WorkerPool
from orchestrator.runner.workers.preload import Preloader

WITHOUT, WITH = (in_process.side(SHIPPED_SUITE, name) for name in ("without", "with"))


def never_fork() -> AbstractContextManager[Any]:
    usual = Compile._forking_key
    return mock.patch.object(
        Compile,
        "_forking_key",
        lambda measure, side, case: None if side == WITHOUT else usual(measure, side, case),
    )


def never_share() -> AbstractContextManager[Any]:
    usual, numbers = WorkerPool.caches, itertools.count()

    def caches(pool: WorkerPool, key: WorkerKey) -> Path:
        private = key._replace(group=str(next(numbers)))
        return usual(pool, private if key.side == WITHOUT else key)

    return mock.patch.object(WorkerPool, "caches", caches)


def never_import_ahead() -> AbstractContextManager[Any]:
    usual = Preloader.load

    def give(preloader: Preloader, files: Mapping[WorkerKey, str], later_passes: int = 0) -> None:
        # The first key stays on its own core, so the other is the one that is moved.
        usual(
            preloader,
            dict(sorted(files.items(), key=lambda item: item[0].side == WITH)),
            later_passes,
        )
        for key in [each for each in files if each.side == WITHOUT]:
            preloader._pool.retire(key)

    return mock.patch.object(Preloader, "load", give)


def always_check_in_full() -> AbstractContextManager[Any]:
    usual = WorkerClient.__init__

    def begin(client: WorkerClient, *arguments: Any, **named: Any) -> None:
        usual(client, *arguments, **named)
        client.is_first_process |= client.measurement.side == WITHOUT

    return mock.patch.object(WorkerClient, "__init__", begin)


def never_pause_collection() -> AbstractContextManager[Any]:
    return mock.patch.object(
        WorkerFactory, "_pauses_collection", lambda _, key, is_script: key.side == WITH
    )


@contextmanager
def keep_kernels_on_one_side() -> Iterator[None]:
    """Every process starts with an empty cache, which on one side --cache fills."""
    usual, caches, numbers = WorkerFactory._for_warm_compilers, WorkerPool.caches, itertools.count()

    def settings(factory: WorkerFactory, key: WorkerKey, folder: Path) -> dict[str, Any]:
        return usual(factory, key, folder) | {"kept_kernels": kept if key.side == WITH else ""}

    def empty(pool: WorkerPool, key: WorkerKey) -> Path:
        return caches(pool, key._replace(group=str(next(numbers))))

    with (
        tempfile.TemporaryDirectory() as kept,
        mock.patch.object(WorkerFactory, "_for_warm_compilers", settings),
        mock.patch.object(WorkerPool, "caches", empty),
    ):
        yield


class Shortcut(NamedTuple):
    benchmark: str
    switch_off: Callable[[], AbstractContextManager[Any]]
    cancels_out: bool = False  # no group's `run` takes it, and comparisons do on both sides


SHORTCUTS = {
    "fork": Shortcut("compile_elementwise", never_fork),
    "shared_cache": Shortcut("launch_full_blocks", never_share),
    "light_later_passes": Shortcut("launch_full_blocks", always_check_in_full),
    "kept_kernels": Shortcut("launch_full_blocks", keep_kernels_on_one_side),
    "paused_collection": Shortcut("launch_full_blocks", never_pause_collection, cancels_out=True),
    "import_ahead": Shortcut("launch_full_blocks", never_import_ahead),
    "import_ahead_of_fork": Shortcut("compile_elementwise", never_import_ahead, cancels_out=True),
}


def changes(shortcut: Shortcut, pairs: int) -> list[float]:
    """The logarithm of each pair's ratio, but for the first, which fills the shared cache."""
    with shortcut.switch_off(), in_process.opened() as context:
        selection = Selection(("latency",), (shortcut.benchmark,))
        (case_run,) = Discovery(context, selection).find([WITHOUT, WITH]).case_runs
        fixed = effort.PAIRED._replace(processes=pairs + 1, first_call_processes=pairs + 1)
        loop.measure(context, by_group(context, [case_run]), fixed)
    without, with_it = case_run.measurements()
    if not (without.is_live and with_it.is_live):
        sys.exit(f"{case_run.case.id} could not be measured")
    return [
        median(map(log_ratio, one.samples, other.samples))
        for one, other in zip(without.timings[1:], with_it.timings[1:], strict=True)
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
