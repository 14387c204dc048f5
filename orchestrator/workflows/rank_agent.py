"""What the orchestrator does on every rank but 0 under a launcher: it runs workers for rank 0."""

import contextlib
import functools
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from orchestrator.errors import OK, Error
from orchestrator.process import scratch, signals
from orchestrator.process.distributed import launcher, layout, remote_worker
from orchestrator.process.distributed.launcher import Meeting, Placement
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.context import RunContext, open_run
from orchestrator.runner.events import Event, Listener, Message
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import WorkerKey


def follow(placement: Placement, conditions: Conditions, side: Side, emit: Listener) -> int:
    """Runs workers for rank 0 until it has finished.

    It returns 0 whatever the verdict, since a failing exit would have the launcher kill rank 0.
    """

    def emit_named(event: Event) -> None:
        if isinstance(event, Message):
            event = event._replace(text=f"rank {placement.rank}: {event.text}")
        emit(event)

    try:
        meeting = launcher.meeting(placement)
        with remote_worker.connect(meeting) as control:  # its closing tells rank 0 that all is tidy
            remote_worker.send(control, placement.rank)
            try:
                with open_run(conditions, emit_named, placement=placement) as context:
                    _serve(control, meeting, context, side)
            except Error as error:
                remote_worker.send(control, (error.exit_code, str(error)))
                raise
    except Error as error:
        error.args = (f"rank {placement.rank}: {error}",)
        raise
    return OK


def _serve(control: Connection, meeting: Meeting, context: RunContext, side: Side) -> None:
    card = context.resources.gpu
    remote_worker.send(control, tuple(layout.here(card, context.scratch)))
    # Only rank 0 knows whether the card is another rank's, for which this one would wait for ever.
    owns_card = remote_worker.receive(control)
    with card.reserved(context.say) if card and owns_card else contextlib.nullcontext():
        remote_worker.send(control, True)
        keeps_logs = _start_ordered_workers(control, meeting, context, side)
    if keeps_logs is None:
        raise Error("rank 0's orchestrator has gone")
    if keeps_logs:
        context.diagnostics.keep()


def _start_ordered_workers(
    control: Connection, meeting: Meeting, context: RunContext, side: Side
) -> bool | None:
    """Starts a worker for each order. Returns rank 0's last word: whether to keep the logs."""
    relays: dict[threading.Thread, Connection] = {}
    known_caches: set[str] = set()
    say_once = functools.cache(context.say)
    try:
        while isinstance(order := remote_worker.receive(control), tuple):
            key, caches, caches_in_use, rank, pass_number = order
            context.factory.begin_pass(pass_number)
            for name in known_caches - caches_in_use:
                scratch.remove(context.scratch / name)
            known_caches = caches_in_use
            folder = context.scratch / caches / str(rank.number)
            if not Path(rank.temporary).parents[1].exists():  # as in a container of its own
                say_once("warning: it cannot share a TMPDIR with the other ranks on its machine")
                rank = rank._replace(temporary=str(folder / "tmp"))
            worker = context.factory.start_member(
                WorkerKey(side, *key), folder, list(rank.cards), rank
            )
            line = remote_worker.connect(meeting)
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
