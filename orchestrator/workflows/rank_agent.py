"""What the orchestrator does on every rank but 0 under a launcher: it runs workers for rank 0."""

import threading
from multiprocessing.connection import Connection

from orchestrator.errors import OK, Error
from orchestrator.process import signals
from orchestrator.process.distributed import launcher, remote_worker
from orchestrator.process.distributed.launcher import Meeting, Placement
from orchestrator.report.progress import Progress
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.lab import Lab, open_lab
from orchestrator.runner.trial import Side
from orchestrator.runner.workers.factory import WorkerKey


def follow(placement: Placement, conditions: Conditions, side: Side) -> int:
    """The verdict is rank 0's to give. A failing exit here would have the launcher kill it."""
    meeting = launcher.meeting(placement)
    with (
        remote_worker.dial(meeting) as control,  # closes last, to tell rank 0 that all is tidy
        open_lab(conditions, Progress(), placement=placement) as lab,
    ):
        remote_worker.send(control, (placement.rank, placement.local_rank, lab.gpu is not None))
        farewell = _obey(control, meeting, lab, side)
        if farewell is None:
            raise Error(f"rank {placement.rank}: rank 0's orchestrator has gone")
        lab.keeps_diagnostics = farewell
    return OK


def _obey(control: Connection, meeting: Meeting, lab: Lab, side: Side) -> bool | None:
    """Starts a worker for each order. Returns rank 0's last word: whether to keep the logs."""
    relays: dict[threading.Thread, Connection] = {}
    known_caches: set[str] = set()
    try:
        while isinstance(order := remote_worker.receive(control), tuple):
            lane, caches, caches_in_use, on_gpu, rank, lab.workers.hash_seed = order
            for name in known_caches - caches_in_use:
                lab.workers.discard_caches(name)
            known_caches = caches_in_use
            gpus = lab.ranks.gpus(1) if on_gpu else []
            folder = lab.workers.caches(caches)
            worker = lab.workers.start_member(WorkerKey(side, *lane), folder, gpus, rank)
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
