"""Remembers the trials of a call whose answers take new processes.

A *trial* tampers with a call to learn how it uses a tensor. A worker may not survive one. And where
the sides do not fit in memory together, BASE is gone by the time that NEW's outputs show which
trials are needed. In both cases the visit is made again, with what has been learnt.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

from orchestrator.protocol.requests import Request
from orchestrator.runner import memory_estimate
from orchestrator.runner.client import Failed, WorkerClient
from orchestrator.runner.side import Side

Reply = TypeVar("Reply")


class VisitAgain(Exception):
    """Ends a case's first visit, which both sides are to make again from its start."""


class TrialAnswers:
    """What one implementation's trials have shown or have yet to, kept from visit to visit."""

    def __init__(self) -> None:
        self.for_base: list[Request[Any]] = []  # which it is to answer before it leaves
        self.possible_buffers: tuple[str, ...] = ()  # which both sides are to try clearing
        self._answers: dict[tuple[Side, str], Any] = {}

    def is_answered(self, side: Side, request: Request[Any]) -> bool:
        return _key(side, request) in self._answers

    def put_off(self, request: Request[Any]) -> None:
        """Keeps a request for BASE's next process."""
        self.for_base.append(request)

    def try_as_buffers(self, names: Iterable[str]) -> None:
        """Raises `VisitAgain` if any of these tensors has yet to be cleared before a call."""
        if untried := sorted({*names} - {*self.possible_buffers}):
            self.possible_buffers += tuple(untried)
            raise VisitAgain

    def ask(self, client: WorkerClient, request: Request[Reply], if_fatal: Reply) -> Reply:
        """Returns a worker's answer, which is asked for only once.

        A call that dies of a trial has read what was tampered with. `if_fatal` says what that
        means, and is the answer in the next visit.
        """
        key = _key(client.measurement.side, request)
        if key not in self._answers:
            try:
                self._answers[key] = client.ask(request)
            except Failed as failed:
                ran_out = failed.broke_a_limit or memory_estimate.ran_out_on_gpu(failed.failure)
                if client.worker.is_alive or ran_out:  # neither says that the call reads it
                    raise
                self._answers[key] = if_fatal
                raise VisitAgain from None
        answer: Reply = self._answers[key]
        return answer


def _key(side: Side, request: Request[Any]) -> tuple[Side, str]:
    return side, f"{type(request).__name__} {vars(request)}"
