"""Answers the parent's requests, one at a time, on a private pair of pipes."""

import _pickle as pickle  # pickle itself imports re, which takes 4 ms
import faulthandler
import os
from _signal import SIGUSR1  # type: ignore[import-not-found]  # signal takes a millisecond

from orchestrator.authoring.context import Skip
from orchestrator.light_typing import Any
from orchestrator.protocol.cases import Setup, Skipped
from orchestrator.protocol.requests import Fork, LeaveFork, Request
from orchestrator.worker.compat import no_gpu
from orchestrator.worker.session import Session


def serve(request_pipe: int, reply_pipe: int, spawned: float, booted: float) -> None:
    os.set_inheritable(request_pipe, False)
    os.set_inheritable(reply_pipe, False)
    worker_id = os.getpid()
    pipes = {pipe: _identity(pipe) for pipe in (request_pipe, reply_pipe)}
    with open(request_pipe, "rb") as requests, open(reply_pipe, "wb") as replies:
        setup: Setup = pickle.load(requests)
        stack_file = os.open(setup.stack_file, os.O_WRONLY | os.O_CREAT, 0o666)
        faulthandler.enable(stack_file)
        faulthandler.register(SIGUSR1, stack_file)
        session = Session(setup, spawned, booted)
        while requests.peek(1):
            request = pickle.load(requests)
            answer = None
            if isinstance(request, Fork):
                from orchestrator.worker.measures import forking

                forking.lend_pipes_to_child(stack_file)
                worker_id = os.getpid()
            elif isinstance(request, LeaveFork):
                forking.leave()
            else:
                answer = _answer(session, request)
            reply = pickle.dumps(answer)
            if os.getpid() != worker_id:  # the benchmark forked, and its child returned
                os._exit(0)
            if any(_identity(pipe) != identity for pipe, identity in pipes.items()):
                _give_up_on_closed_pipes()
            replies.write(len(reply).to_bytes(8, "big") + reply)
            replies.flush()


def _answer(session: Session, request: Request[Any]) -> Any:
    launches = no_gpu.launches
    try:
        return session.answer(request)
    except Skip as skip:
        return Skipped(str(skip))
    except BaseException as error:
        from orchestrator.worker.error_reports import describe

        return describe(error, session.setup, only_compiled=no_gpu.launches > launches)


def _identity(descriptor: int) -> int | None:
    """A number that was closed may since have been given to one of the benchmark's files."""
    try:
        return os.fstat(descriptor).st_ino
    except OSError:
        return None


def _give_up_on_closed_pipes() -> None:
    try:
        os.write(2, b"\nThe benchmark closed file descriptors that belong to the harness.\n")
    finally:
        os._exit(1)
