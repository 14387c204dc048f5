"""Where the ranks of a benchmark run: all here, or one with each of a launcher's processes."""

import contextlib
import functools
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from orchestrator.errors import Error
from orchestrator.hardware import gpu
from orchestrator.process.distributed import launcher, remote_worker
from orchestrator.process.distributed.launcher import Placement
from orchestrator.process.distributed.remote_worker import Listener, RemoteWorker
from orchestrator.protocol.cases import Rank


class Follower(NamedTuple):
    """Another rank's orchestrator, which starts workers when rank 0's tells it to."""

    line: Connection
    listener: Listener
    rank: int
    local_rank: int
    has_gpu: bool

    def start(self, order: Any) -> RemoteWorker:
        remote_worker.send(self.line, order)
        return RemoteWorker(self.listener.accept({self.rank: self.line}))


def choose_card(
    device: str, placement: Placement | None, say: Callable[[str], None]
) -> gpu.Gpu | None:
    """Under a launcher each process takes the GPU of its local rank, if there is one for each."""
    if placement and placement.local_rank and device != "cpu":
        first = int(device.partition(":")[2] or 0)
        has_enough = len(gpu.visible()[0]) >= first + placement.local_size
        device = f"cuda:{first + placement.local_rank}" if has_enough else "cpu"
    return gpu.choose(device, say)


class Ranks:
    def __init__(
        self, card: gpu.Gpu | None, placement: Placement | None, stack: contextlib.ExitStack
    ) -> None:
        self.card, self.placement = card, placement
        self._stack = stack
        self._gpus = [card.uuid] if card else []
        self._followers: dict[int, Follower] = {}
        self._address = "127.0.0.1"
        if placement and not placement.rank:
            self._gather_followers(placement)

    def shortage(self, count: int) -> str | None:
        if self.placement and count > self.placement.world_size:
            return f"needs {count} ranks, and the launcher started {self.placement.world_size}"
        return None

    def gpus(self, count: int) -> list[str]:
        """The GPUs that this process gives to `count` ranks: none, unless each can have one."""
        if self.placement:
            others = [each for rank, each in self._followers.items() if rank < count]
            return self._gpus if all(each.has_gpu for each in others) else []
        while self._gpus and len(self._gpus) < count and self._spare_cards:
            card = self._spare_cards.pop(0)
            with contextlib.suppress(BlockingIOError):  # to queue while holding one could deadlock
                self._stack.enter_context(card.reserved(None))
                self._gpus.append(card.uuid)
        return self._gpus[:count] if len(self._gpus) >= count else []

    def places(self, count: int) -> list[Rank]:
        port = launcher.free_port(self._address)
        local = {rank: follower.local_rank for rank, follower in self._followers.items()}
        return [Rank(n, local.get(n, n), count, self._address, port) for n in range(count)]

    def follower(self, rank: Rank) -> Follower | None:
        return self._followers.get(rank.number)

    def dismiss_followers(self, keep_diagnostics: bool) -> None:
        """Waits for them, as a launcher kills those that are left when rank 0 exits with 3."""
        for follower in self._followers.values():
            remote_worker.hang_up(follower.line, keep_diagnostics)

    @functools.cached_property
    def _spare_cards(self) -> list[gpu.Gpu]:
        return [gpu.Gpu(*uuids) for uuids in gpu.visible()[0] if uuids[0] not in self._gpus]

    def _gather_followers(self, placement: Placement) -> None:
        meeting = launcher.meeting(placement)
        self._address = meeting.address
        listener = self._stack.enter_context(contextlib.closing(Listener(meeting)))
        while len(self._followers) < placement.world_size - 1:
            lines = {rank: follower.line for rank, follower in self._followers.items()}
            line = self._stack.enter_context(listener.accept(lines))
            if not (greeting := remote_worker.receive(line)):
                raise Error("another rank's orchestrator stopped before it was ready")
            follower = Follower(line, listener, *greeting)
            if self._followers.setdefault(follower.rank, follower) is not follower:
                raise Error(f"two processes were started as rank {follower.rank}")
