"""Two cores, shared with a neighbour that takes each for half of the time, in random bursts."""

import contextlib
import multiprocessing
import os
import random
import time
from collections.abc import Iterator

_BURST_SECONDS = (0.02, 1.0)


@contextlib.contextmanager
def bursty_neighbour() -> Iterator[None]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)
    forking = multiprocessing.get_context("fork")
    neighbours = [forking.Process(target=_burst, args=(core, os.getpid())) for core in cores]
    try:
        for neighbour in neighbours:
            neighbour.start()
        yield
    finally:
        for neighbour in filter(lambda each: each.is_alive(), neighbours):
            neighbour.kill()
            neighbour.join()


def _burst(core: int, parent: int) -> None:
    os.sched_setaffinity(0, [core])
    chance, ballast = random.Random(core), bytearray(2**24)
    while os.getppid() == parent:
        until = time.monotonic() + chance.uniform(*_BURST_SECONDS)
        while time.monotonic() < until:
            sum(bytes(ballast)[::1024])  # empties the caches too
        time.sleep(chance.uniform(*_BURST_SECONDS))
