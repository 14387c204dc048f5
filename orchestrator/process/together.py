"""Has several workers answer at the same time, each on a core of its own."""

import select
import time
from collections.abc import Sequence
from typing import Any

from orchestrator.process.worker import SingleWorker, Worker, WorkerFailed
from orchestrator.protocol.requests import Request

_POLL_SECONDS = 0.1  # how often the limits are checked, which reads several files of /proc


class OutOfMemoryTogether(Exception):
    """Says that the two sides do not fit in memory side by side, though each might alone."""

    def __init__(self, memory: str = "host") -> None:
        self.memory = memory  # or "GPU"


def ask_together(asked: Sequence[tuple[Worker, Request[Any]]], max_memory: int) -> None:
    """Puts each request to its worker, waits for all, and stores their answers.

    Each worker's next `ask`, which must be of the same request, then returns at once.
    """
    pending = [worker for worker, _ in asked if isinstance(worker, SingleWorker)]
    for worker, request in asked:
        if worker in pending:
            worker.tell(request)
    everyone, next_poll = list(pending), time.monotonic() + _POLL_SECONDS
    while pending:
        ready = select.select(pending, [], [], _POLL_SECONDS)[0]
        for member in list(pending):
            try:
                if member not in ready:
                    member.enforce_limits()
                    continue
                member.keep_answer(member.reply())
            except WorkerFailed as failure:
                member.keep_answer(failure)
            pending.remove(member)
        if time.monotonic() > next_poll:
            if sum(each.resident_bytes() for each in everyone) > max_memory:
                raise OutOfMemoryTogether
            next_poll = time.monotonic() + _POLL_SECONDS
