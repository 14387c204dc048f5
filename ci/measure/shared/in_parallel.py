"""Runs jobs at once, each on cores of its own. They share a GPU, which adds noise to any timing."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def results(
    work: Callable[[Job], Result], jobs: Iterable[Job], cores_each: int = 1
) -> Iterator[Result]:
    cpus, shares = sorted(os.sched_getaffinity(0)), multiprocessing.Queue()  # type: ignore[var-annotated]
    count = max(len(cpus) // cores_each, 1)
    for number in range(count):
        shares.put(cpus[number::count])
    with (
        tempfile.TemporaryDirectory() as locks,
        ProcessPoolExecutor(count, initializer=_settle, initargs=(shares, locks)) as pool,
    ):
        yield from pool.map(work, jobs)


def _settle(shares: Any, locks: str) -> None:
    os.sched_setaffinity(0, shares.get())
    os.environ["ORCHESTRATOR_LOCK_DIR"] = tempfile.mkdtemp(dir=locks)
