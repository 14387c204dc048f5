"""Answers the parent's requests, one at a time, on a private pair of pipes."""

import _pickle as pickle  # pickle itself imports re, which takes 4 ms
import faulthandler
import os
from _signal import SIGRTMAX  # type: ignore[import-not-found]  # signal takes a millisecond

from orchestrator.authoring.context import Skip
from orchestrator.light_typing import Any
from orchestrator.protocol.cases import Setup, Skipped
from orchestrator.protocol.requests import Fork, LeaveFork, Request
from orchestrator.worker import no_gpu
from orchestrator.worker.session import Session


def serve(request_pipe: int, reply_pipe: int, spawned: float, booted: float) -> None:
    """Answers requests until the parent closes the pipe.

    `spawned` and `booted` are the monotonic times at which the parent started this process and its
    first line ran.
    """
    channel = _Channel(request_pipe, reply_pipe)
    setup: Setup = channel.receive()
    stack_file = os.open(setup.stack_file, os.O_WRONLY | os.O_CREAT, 0o666)
    faulthandler.enable(stack_file)
    faulthandler.register(SIGRTMAX, stack_file)  # LLVM takes SIGUSR1 and 2 once Triton compiles

    def answer_until(reply: Any, awaited: type) -> Any:
        """Sends `reply`, and answers further requests until one of the type `awaited` comes.

        It lets a script stay paused in a call of its timer while the parent measures that case.
        """
        channel.send(reply)
        while not isinstance(request := channel.receive(), awaited):
            channel.send(_answer(session, request))
        return request

    session = Session(setup, spawned, booted, answer_until)
    while True:
        request, answer = channel.receive(), None
        if isinstance(request, Fork):
            from orchestrator.worker.measures import forking

            forking.lend_pipes_to_child(stack_file)
            channel.take_over()
        elif isinstance(request, LeaveFork):
            forking.leave()
        else:
            answer = _answer(session, request)
        channel.send(answer)


class _Channel:
    def __init__(self, request_pipe: int, reply_pipe: int) -> None:
        self._owner = os.getpid()
        self._pipes = {pipe: _identity(pipe) for pipe in (request_pipe, reply_pipe)}
        for pipe in self._pipes:
            os.set_inheritable(pipe, False)
        self._requests, self._replies = os.fdopen(request_pipe, "rb"), os.fdopen(reply_pipe, "wb")

    def take_over(self) -> None:
        """Makes this process, which may be a forked child, the one that may reply."""
        self._owner = os.getpid()

    def receive(self) -> Any:
        if not self._requests.peek(1):  # the parent is done with this worker
            os._exit(0)
        return pickle.load(self._requests)

    def send(self, answer: Any) -> None:
        reply = pickle.dumps(answer)
        if os.getpid() != self._owner:  # the benchmark forked, and its child returned
            os._exit(0)
        if any(_identity(pipe) != identity for pipe, identity in self._pipes.items()):
            _give_up_on_closed_pipes()
        self._replies.write(len(reply).to_bytes(8, "big") + reply)
        self._replies.flush()


def _answer(session: Session, request: Request[Any]) -> Any:
    """Returns the session's reply, or the reply that reports its skip or exception."""
    launches = no_gpu.launches
    try:
        return session.answer(request)
    except Skip as skip:
        return Skipped(str(skip))
    except BaseException as error:
        from orchestrator.worker.error_reports import describe

        broken = describe(error, session.setup, only_compiled=no_gpu.launches > launches)
        is_ordinary = isinstance(error, Exception) and not broken.is_device_fault
        return broken._replace(worker_goes_on=is_ordinary and session.goes_on_after(request))


def _identity(descriptor: int) -> int | None:
    """Returns the inode behind a file descriptor, or None if it is closed.

    A number that was closed may since have been given to one of the benchmark's files.
    """
    try:
        return os.fstat(descriptor).st_ino
    except OSError:
        return None


def _give_up_on_closed_pipes() -> None:
    try:
        os.write(2, b"\nThe benchmark closed file descriptors that belong to the harness.\n")
    finally:
        os._exit(1)
