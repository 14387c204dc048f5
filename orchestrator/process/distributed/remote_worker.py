"""A worker that another rank's orchestrator runs for rank 0's, and both ends of the line between.

Only plain values and records cross, so neither end can be made to run code by a message.
"""

import contextlib
import pickle
import select
import socket
import struct
import time
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, answer_challenge, deliver_challenge, wait
from pathlib import Path
from typing import Any

from orchestrator.errors import Error, UsageError
from orchestrator.process.distributed.launcher import Meeting
from orchestrator.process.worker import Member, WorkerFailed, records_from
from orchestrator.protocol.requests import Request

_SECONDS_TO_MEET = 300
_SECONDS_TO_PROVE_MEMBERSHIP = 5
_SECONDS_OF_GRACE = 20  # the far end enforces the timeout, and this is for when it has gone quiet


def named(ranks: list[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"


def send(line: Connection, message: Any) -> None:
    with contextlib.suppress(OSError):  # receiving will say so
        line.send_bytes(pickle.dumps(message))


def receive(line: Connection) -> Any:
    """None once the other end has gone."""
    try:
        return records_from(line.recv_bytes())
    except (EOFError, OSError):
        return None


def hang_up(line: Connection, last_message: Any) -> None:
    """Waits for the far end to hang up first, which it does once it has cleaned up."""
    send(line, last_message)
    while line.poll(_SECONDS_OF_GRACE) and receive(line):
        pass
    line.close()


def stop_listening(line: Connection) -> None:
    """Wakes a thread that is reading the line, as closing it would not."""
    with contextlib.suppress(OSError), _socket_of(line) as view:
        view.shutdown(socket.SHUT_RD)


def dial(meeting: Meeting) -> Connection:
    deadline = time.monotonic() + _SECONDS_TO_MEET
    while True:
        try:
            return _prompt(Client((meeting.address, meeting.port), authkey=meeting.key))
        except (OSError, EOFError, AuthenticationError) as error:
            if time.monotonic() > deadline or not isinstance(error, ConnectionRefusedError):
                place = f"{meeting.address}:{meeting.port}"
                raise Error(f"cannot reach rank 0 at {place}: {error}") from None
            time.sleep(0.1)


class Listener:
    """Rank 0's listening socket."""

    def __init__(self, meeting: Meeting) -> None:
        self._key = meeting.key
        try:
            self._listener = socket.create_server((meeting.address, meeting.port))
        except OSError as error:
            place = f"{meeting.address}:{meeting.port}"
            raise Error(f"cannot listen at {place}: {error}. Set MASTER_PORT.") from None

    def accept(self, watched: dict[int, Connection], awaited: list[int]) -> Connection:
        """`watched` are lines to other ranks, on which nothing comes unless they close."""
        deadline = time.monotonic() + _SECONDS_TO_MEET
        while (seconds := deadline - time.monotonic()) > 0:
            ready = wait([self._listener, *watched.values()], seconds)
            if gone := [rank for rank, line in watched.items() if line in ready]:
                raise Error(f"rank {gone[0]}: its orchestrator has gone")
            if ready and (line := self._answer()):
                return line
        raise Error(f"{named(awaited)} did not call within {_SECONDS_TO_MEET} s")

    def _answer(self) -> Connection | None:
        line = Connection(self._listener.accept()[0].detach())
        try:
            _limit_reads(line, _SECONDS_TO_PROVE_MEMBERSHIP)
            deliver_challenge(line, self._key)
            answer_challenge(line, self._key)
        except (AuthenticationError, AssertionError, EOFError, OSError):  # not of this job
            line.close()
            return None
        _limit_reads(line, 0)
        return _prompt(line)

    def close(self) -> None:
        self._listener.close()


class RemoteWorker(Member):
    def __init__(self, line: Connection) -> None:
        self._line = line
        self._deadline = 0.0

    def tell(self, request: Request[Any]) -> None:
        self._deadline = time.monotonic() + self.time_left
        send(self._line, (self.allowance, self.time_left, request))

    def fileno(self) -> int:
        return self._line.fileno()

    def enforce_limits(self) -> None:
        if time.monotonic() > self._deadline + _SECONDS_OF_GRACE:
            raise WorkerFailed("its orchestrator does not answer", "", None)

    def reply(self) -> Any:
        if not (message := receive(self._line)):
            raise WorkerFailed("its orchestrator has gone", "", None)
        self.time_left = self._deadline - time.monotonic()
        succeeded, reply = message
        if succeeded:
            return reply
        cause, traceback, log, timed_out, was_waiting = reply
        failure = WorkerFailed(cause, traceback, Path(log), timed_out)
        failure.was_waiting = was_waiting
        raise failure

    def stop(self) -> None:
        if self.is_alive:
            self.is_alive = False
            hang_up(self._line, None)


def relay(line: Connection, worker: Member) -> None:
    """The far end of a RemoteWorker."""
    try:
        while message := receive(line):
            worker.allowance, worker.time_left, request = message
            worker.tell(request)
            while not (ready := select.select([worker.fileno(), line.fileno()], [], [], 0.1)[0]):
                worker.enforce_limits()
            if line.fileno() in ready:  # rank 0 has given up on the request
                break
            send(line, (True, worker.reply()))
    except WorkerFailed as failure:
        account = (str(failure), failure.traceback, str(failure.log))
        send(line, (False, (*account, failure.timed_out, failure.was_waiting)))
        worker.stop()
        receive(line)  # to close with rank 0's last message unread could discard this one
    except UsageError as error:  # rank 0's worker did not meet it, so this machine is at fault
        send(line, (False, (str(error), "", str(worker.launch.log), False, False)))
        receive(line)
    finally:
        worker.stop()
        line.close()


def _socket_of(line: Connection) -> socket.socket:
    return socket.fromfd(line.fileno(), socket.AF_INET, socket.SOCK_STREAM)


def _prompt(line: Connection) -> Connection:
    with _socket_of(line) as view:
        view.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return line


def _limit_reads(line: Connection, seconds: int) -> None:
    """0 lifts the limit."""
    with _socket_of(line) as view:
        view.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", seconds, 0))
