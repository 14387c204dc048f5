"""What the orchestrator does on every rank but 0 under a launcher: it runs workers for rank 0."""

import threading
from multiprocessing.connection import Connection

from orchestrator.errors import OK, Error
from orchestrator.process import signals
from orchestrator.process.distributed import launcher, remote_worker
from orchestrator.process.distributed.launcher import Meeting, Placement
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.context import open_run
from orchestrator.runner.events import Listener
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import WorkerFactory, WorkerKey


def follow(placement: Placement, conditions: Conditions, side: Side, emit: Listener) -> int:
    """The verdict is rank 0's to give. A failing exit here would have the launcher kill it."""
    meeting = launcher.meeting(placement)
    with (
        remote_worker.dial(meeting) as control,  # closes last, to tell rank 0 that all is tidy
        open_run(conditions, emit, placement=placement) as context,
    ):
        cards = context.resources.ranks.gpus(1)
        remote_worker.send(control, (placement.rank, placement.local_rank, bool(cards)))
        farewell = _obey(control, meeting, context.factory, cards, side)
        if farewell is None:
            raise Error(f"rank {placement.rank}: rank 0's orchestrator has gone")
        if farewell:
            context.diagnostics.keep()
    return OK


def _obey(
    control: Connection, meeting: Meeting, factory: WorkerFactory, cards: list[str], side: Side
) -> bool | None:
    """Starts a worker for each order. Returns rank 0's last word: whether to keep the logs."""
    relays: dict[threading.Thread, Connection] = {}
    known_caches: set[str] = set()
    try:
        while isinstance(order := remote_worker.receive(control), tuple):
            key, caches, caches_in_use, on_gpu, rank, pass_number = order
            factory.begin_pass(pass_number)
            for name in known_caches - caches_in_use:
                factory.caches.discard(name)
            known_caches = caches_in_use
            gpus = cards if on_gpu else []
            folder = factory.caches[caches]
            worker = factory.start_member(WorkerKey(side, *key), folder, gpus, rank)
            line = remote_worker.dial(meeting)
            relays = {thread: each for thread, each in relays.items() if thread.is_alive()}
            with signals.postponed():
                thread = threading.Thread(target=remote_worker.relay, args=(line, worker))
                relays[thread] = line
                thread.start()
    finally:
        with signals.postponed():  # each thread stops its own worker
            for thread, line in relays.items():
                remote_worker.stop_listening(line)
                thread.join()
    return None if order is None else bool(order)
