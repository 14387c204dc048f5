"""A worker that another rank's orchestrator runs for rank 0's, and the connection between them.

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
from orchestrator.process.worker import SingleWorker, WorkerFailed, records_from
from orchestrator.protocol.requests import Request

_SECONDS_TO_MEET = 300  # a launcher may start its processes minutes apart
_SECONDS_TO_PROVE_MEMBERSHIP = 5  # so that a stranger's connection cannot hold up the job
_SECONDS_OF_GRACE = 20  # the far end enforces the timeout, and this is for when it has gone quiet


def named(ranks: list[int]) -> str:
    """Names these ranks in a message, as in "ranks 1, 2"."""
    noun = "ranks" if len(ranks) > 1 else "rank"
    return f"{noun} {', '.join(map(str, ranks))}"


def send(connection: Connection, message: Any) -> None:
    with contextlib.suppress(OSError):  # receiving will say so
        connection.send_bytes(pickle.dumps(message))


def receive(connection: Connection) -> Any:
    """Returns the next message, or None once the other end has gone."""
    try:
        return records_from(connection.recv_bytes())
    except (EOFError, OSError):
        return None


def disconnect(connection: Connection, last_message: Any) -> None:
    """Sends a last message, and closes once the far end has cleaned up and closed first."""
    send(connection, last_message)
    while connection.poll(_SECONDS_OF_GRACE) and receive(connection):
        pass
    connection.close()


def stop_listening(connection: Connection) -> None:
    """Wakes a thread that is reading the connection, as closing it would not."""
    with contextlib.suppress(OSError), _socket_of(connection) as view:
        view.shutdown(socket.SHUT_RD)


def connect(meeting: Meeting) -> Connection:
    """Connects to rank 0, and waits for it if it is not listening yet."""
    deadline = time.monotonic() + _SECONDS_TO_MEET
    while True:
        try:
            return _without_delay(Client((meeting.address, meeting.port), authkey=meeting.key))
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
        """Returns the next connection from one of the `awaited` ranks.

        `watched` are connections to other ranks, on which nothing comes unless they close.
        """
        deadline = time.monotonic() + _SECONDS_TO_MEET
        while (seconds := deadline - time.monotonic()) > 0:
            ready = wait([self._listener, *watched.values()], seconds)
            if gone := [rank for rank, connection in watched.items() if connection in ready]:
                raise Error(f"rank {gone[0]}: its orchestrator has gone")
            if ready and (connection := self._answer()):
                return connection
        raise Error(f"{named(awaited)} did not call within {_SECONDS_TO_MEET} s")

    def _answer(self) -> Connection | None:
        """Accepts a connection, and returns it if the caller proves to be of this job."""
        connection = Connection(self._listener.accept()[0].detach())
        try:
            _limit_reads(connection, _SECONDS_TO_PROVE_MEMBERSHIP)
            deliver_challenge(connection, self._key)
            answer_challenge(connection, self._key)
        except (AuthenticationError, AssertionError, EOFError, OSError):  # not of this job
            connection.close()
            return None
        _limit_reads(connection, 0)
        return _without_delay(connection)

    def close(self) -> None:
        self._listener.close()


class RemoteWorker(SingleWorker):
    def __init__(self, connection: Connection) -> None:
        self._line = connection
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
        raise WorkerFailed(cause, traceback, Path(log), timed_out, was_waiting=was_waiting)

    def stop(self) -> None:
        if self.is_alive:
            self.is_alive = False
            disconnect(self._line, None)


def relay(connection: Connection, worker: SingleWorker) -> None:
    """Passes rank 0's requests to a local worker, as the far end of a `RemoteWorker`."""
    try:
        while message := receive(connection):
            allowance, time_left, request = message
            worker.allow(allowance)
            worker.limit_to(time_left)
            worker.tell(request)
            while not (
                ready := select.select([worker.fileno(), connection.fileno()], [], [], 0.1)[0]
            ):
                worker.enforce_limits()
            if connection.fileno() in ready:  # rank 0 has given up on the request
                break
            send(connection, (True, worker.reply()))
    except WorkerFailed as failure:
        account = (str(failure), failure.traceback, str(failure.log))
        send(connection, (False, (*account, failure.timed_out, failure.was_waiting)))
        worker.stop()
        receive(connection)  # to close with rank 0's last message unread could discard this one
    except UsageError as error:  # rank 0's worker did not meet it, so this machine is at fault
        send(connection, (False, (str(error), "", str(worker.launch.log), False, False)))
        receive(connection)
    finally:
        worker.stop()
        connection.close()


def _socket_of(connection: Connection) -> socket.socket:
    return socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM)


def _without_delay(connection: Connection) -> Connection:
    with _socket_of(connection) as view:
        view.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _limit_reads(connection: Connection, seconds: int) -> None:
    """Makes a read fail after this many seconds. 0 lifts the limit."""
    with _socket_of(connection) as view:
        view.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", seconds, 0))
