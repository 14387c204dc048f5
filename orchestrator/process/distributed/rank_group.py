"""The workers of a benchmark with several ranks, asked as one."""

import select
import time
from typing import Any

import psutil

from orchestrator.process.distributed import merging, remote_worker
from orchestrator.process.worker import SingleWorker, Worker, WorkerFailed
from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.requests import CloseCase, ListSoftware, Request

_POLL_SECONDS = 0.1  # how often the limits of the ranks that are still busy are checked
_SECONDS_FOR_THE_OTHERS = 3.0  # once one rank has skipped, or failed in a way that may be an effect
# What a rank says when it is another that has gone.
_SIGNS_OF_A_LOST_PEER = ("gloo/transport", "DistNetworkError", "ncclRemoteError")
_NEEDLESS_AFTER_A_SKIP = (CloseCase, ListSoftware)


class RankGroup(Worker):
    def __init__(self, members: list[SingleWorker]) -> None:
        self._members = members
        self.launch = members[0].launch
        self._request: Request[Any] | None = None
        self._lone_skip: Skipped | None = None

    def allow(self, seconds: float) -> None:
        for member in self._members:
            member.allow(seconds)

    def tell(self, request: Request[Any]) -> None:
        self._request = request
        if self._lone_skip:
            return
        # With one deadline, a timeout finds the rank that hangs as well as those that wait for it.
        time_left = min(member.time_left for member in self._members)
        for member in self._members:
            member.limit_to(time_left)
            member.tell(request)

    def reply(self) -> Any:
        if self._lone_skip:
            if isinstance(self._request, _NEEDLESS_AFTER_A_SKIP):
                return None
            cause = f"{self._lone_skip.reason}. Only some ranks skipped, and after the set-up. "
            raise WorkerFailed(f"{cause}Call b.skip in the body, or on every rank.", "", None)
        try:
            replies = self._replies()
        except BaseException:
            self.stop()
            raise
        skips = [rank for rank in sorted(replies) if isinstance(replies[rank], Skipped)]
        if 0 < len(skips) < len(self._members):  # the others may wait for it for ever
            self.stop()
            self._lone_skip = Skipped(f"rank {skips[0]}: {replies[skips[0]].reason}")
            self.skews = ()
            return self._lone_skip
        reply, self.skews = merging.merge([replies[rank] for rank in sorted(replies)])
        return reply

    def processes(self) -> list[psutil.Process]:
        return [process for member in self._members for process in member.processes()]

    def stop(self) -> None:
        self.is_alive = False
        for member in self._members:
            member.stop()

    def _replies(self) -> dict[int, Any]:
        """Waits for every rank's reply, or raises the failure that is likeliest to be the cause.

        One rank's failure soon fails the others, so the first to be seen may be an effect.
        """
        replies: dict[int, Any] = {}
        failures: dict[int, WorkerFailed] = {}
        pending, give_up = dict(enumerate(self._members)), float("inf")
        while pending and time.monotonic() < give_up:
            ready = select.select(list(pending.values()), [], [], _POLL_SECONDS)[0]
            for rank, member in list(pending.items()):
                try:
                    if member not in ready:
                        member.enforce_limits()
                        continue
                    replies[rank] = member.reply()
                except WorkerFailed as failure:
                    if not (failure.timed_out or _lost_a_peer(failure)):
                        raise _blame({rank: failure}) from None
                    failures[rank] = failure
                del pending[rank]
                if rank in failures or isinstance(replies[rank], Skipped):
                    give_up = min(give_up, time.monotonic() + _SECONDS_FOR_THE_OTHERS)
        if failures:
            stuck = {n: f for n, f in failures.items() if f.timed_out and not f.was_waiting}
            raise _blame(stuck or failures)
        return replies


def _lost_a_peer(failure: WorkerFailed) -> bool:
    return any(sign in str(failure) for sign in _SIGNS_OF_A_LOST_PEER)


def _blame(suspects: dict[int, WorkerFailed]) -> WorkerFailed:
    """Returns one failure that names the suspect ranks.

    There are several if each hangs, or each waits for another.
    """
    first = max(suspects.values(), key=lambda failure: failure.timed_out)
    ranks = sorted(suspects)
    who, places = remote_worker.named(ranks), first.traceback
    if len(ranks) > 1:
        places = "\n".join(f"rank {n} was at:\n{suspects[n].traceback.rstrip()}" for n in ranks)
    return WorkerFailed(f"{who}: {first}", places, first.log, first.timed_out)
