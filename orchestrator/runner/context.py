"""Opens and closes what a run holds while it measures: its GPU, its folders and its workers."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import Error, UsageError
from orchestrator.hardware import gpu
from orchestrator.process import environment, scratch, signals
from orchestrator.process.distributed.launcher import Placement
from orchestrator.process.distributed.ranks import Ranks
from orchestrator.runner.clock import Clock
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.diagnostics import Diagnostics
from orchestrator.runner.events import Listener, Message
from orchestrator.runner.workers import ncu
from orchestrator.runner.workers.factory import WorkerFactory
from orchestrator.runner.workers.pool import WorkerPool
from orchestrator.runner.workers.resources import Resources


class RunContext(NamedTuple):
    """All that a run holds, for the constructors of its long-lived parts.

    A plain function takes only what it needs.
    """

    conditions: Conditions
    resources: Resources
    factory: WorkerFactory
    pool: WorkerPool
    diagnostics: Diagnostics
    scratch: Path
    emit: Listener
    started: float  # by time.time(), to be compared with the times of files
    clock: Clock = time

    def say(self, text: str) -> None:
        self.emit(Message(text))


@contextlib.contextmanager
def open_run(
    conditions: Conditions,
    emit: Listener,
    runs_code: bool = True,
    placement: Placement | None = None,
    repeat_flags: Sequence[str] = (),
    reserves_gpu: bool = True,
    ab_flags: Sequence[str] = (),
) -> Iterator[RunContext]:
    """Yields the context of a run, and at its end stops the workers and removes the scratch.

    `placement` is where a launcher such as torchrun has put this process. `repeat_flags` go into
    the command that is printed for repeating a failure, and `ab_flags` too if that is an `ab`.
    """

    def say(text: str) -> None:
        emit(Message(text))

    card = gpu.choose(conditions.device, say, placement.local_rank if placement else 0, runs_code)
    for name in environment.dropped_variables():
        say(f"warning: ignoring {name}={os.environ[name]}, which changes what is measured")
    if conditions.cache:
        try:
            conditions.cache.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make {conditions.cache}: {error.strerror}") from None
    stack, diagnostics = contextlib.ExitStack(), None
    try:
        is_follower = placement and placement.rank  # rank 0 tells it when to reserve its card
        if card and runs_code and reserves_gpu and not is_follower:
            stack.enter_context(card.reserved(say))
        with signals.postponed():
            folder = stack.enter_context(scratch.scratch_folder())
            logs = stack.enter_context(scratch.diagnostics_folder(conditions.diagnostics))
            diagnostics = stack.enter_context(
                contextlib.closing(Diagnostics(logs, folder, emit, repeat_flags, ab_flags))
            )
        ranks = Ranks(card, conditions.device, placement, stack, say)
        resources = Resources(ranks)
        stack.callback(lambda: ranks.dismiss_followers(diagnostics.is_kept))
        factory = WorkerFactory(conditions, resources, folder, logs)
        if ncu.asked_for():
            stack.callback(ncu.tell_outcome, logs, say)
        stack.callback(factory.stop_all)
        pool = WorkerPool(factory, conditions.timeout)
        yield RunContext(
            conditions, resources, factory, pool, diagnostics, folder, emit, time.time()
        )
    except BaseException as error:
        if diagnostics:
            diagnostics.keep_unpublished_samples()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "Free some space, or set TMPDIR to a folder on another disk."
            place = error.filename or "a file"
            raise Error(f"cannot write {place}: {error.strerror}. {advice}") from None
        raise
    finally:
        with signals.postponed():
            stack.close()
