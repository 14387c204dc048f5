"""Where the ranks of a benchmark run: all here, or one with each of a launcher's processes."""

import contextlib
import functools
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.errors import Error, UsageError
from orchestrator.hardware import gpu
from orchestrator.process.distributed import launcher, layout, remote_worker
from orchestrator.process.distributed.launcher import Placement
from orchestrator.process.distributed.layout import Site
from orchestrator.process.distributed.remote_worker import Listener, RemoteWorker
from orchestrator.protocol.cases import Rank


class Follower(NamedTuple):
    """Another rank's orchestrator, which starts workers when rank 0's tells it to."""

    connection: Connection
    listener: Listener
    rank: int

    def start(self, order: Any) -> RemoteWorker:
        remote_worker.send(self.connection, order)
        return RemoteWorker(self.listener.accept({self.rank: self.connection}, [self.rank]))


class Ranks:
    """Knows which cards and followers a run has, and hands them out to a benchmark's ranks."""

    def __init__(
        self,
        card: gpu.Gpu | None,
        asked_device: str,
        placement: Placement | None,
        stack: contextlib.ExitStack,
        say: Callable[[str], None],
    ) -> None:
        self.card, self.placement = card, placement
        self.device = card.device if card else "cpu"
        self._insists_on_cards = bool(card) and asked_device != "auto"
        self._stack, self._say_once = stack, functools.cache(say)
        self._gpus = [card.uuid] if card else []
        self._followers: dict[int, Follower] = {}
        self._sites: list[Site] = []  # of a launcher's processes, by rank
        self._address = "127.0.0.1"
        if placement and not placement.rank:
            self._gather_followers(placement)

    def shortage(self, count: int, needs_gpu: bool) -> str | None:
        """Returns why a benchmark of `count` ranks cannot run here, or None if it can."""
        if self.placement and count > self.placement.world_size:
            return f"needs {count} ranks, and the launcher started {self.placement.world_size}"
        if (needs_gpu or self._insists_on_cards) and (why := self._why_without_cards(count)):
            return f"needs a free GPU for each of its {count} ranks, and {why}"
        return None

    def gpus(self, count: int) -> list[str]:
        """Returns the GPUs that this process gives to `count` ranks: none, unless each gets one."""
        return [] if self._why_without_cards(count) else self._gpus[:count]

    def places(self, count: int, caches: Path) -> list[Rank]:
        if self.card and (why := self._why_without_cards(count)):
            self._say_once(f"warning: benchmarks with {count} ranks run on the CPU, because {why}")
        sites = self._sites_of(count)
        return layout.places(sites, caches, self._address, launcher.free_port(self._address))

    def follower(self, rank: Rank) -> Follower | None:
        return self._followers.get(rank.number)

    def dismiss_followers(self, keep_diagnostics: bool) -> None:
        """Tells the followers to exit, and waits until they have tidied up.

        A launcher would kill those that are left when rank 0 exits with 3.
        """
        for follower in self._followers.values():
            remote_worker.disconnect(follower.connection, keep_diagnostics)

    def _why_without_cards(self, count: int) -> str | None:
        return next(iter(layout.why_without_card(self._sites_of(count)).values()), None)

    def _sites_of(self, count: int) -> list[Site]:
        """Returns the sites of `count` ranks.

        With no launcher, it reserves spare cards for them.
        """
        if self._sites:
            return self._sites[:count]
        while self._gpus and len(self._gpus) < count and self._spare_cards:
            card = self._spare_cards.pop(0)
            with contextlib.suppress(BlockingIOError):  # to queue while holding one could deadlock
                self._stack.enter_context(card.reserved(None))
                self._gpus.append(card.uuid)
        cards = [*self._gpus, *[None] * count][:count]
        return [Site("", card, tuple(self._gpus), "") for card in cards]

    @functools.cached_property
    def _spare_cards(self) -> list[gpu.Gpu]:
        return [card for card in gpu.visible(self.device)[0] if card.uuid not in self._gpus]

    def _gather_followers(self, placement: Placement) -> None:
        """Waits until every follower has connected and is ready.

        Each sends its rank, and then its site. It is told whether to reserve its card, and answers
        once it has.
        """
        meeting = launcher.meeting(placement)
        self._address = meeting.address
        listener = self._stack.enter_context(contextlib.closing(Listener(meeting)))
        sites = {0: layout.here(self.card)}
        while absent := sorted(set(range(placement.world_size)) - set(sites)):
            connections = {rank: follower.connection for rank, follower in self._followers.items()}
            connection = self._stack.enter_context(listener.accept(connections, absent))
            if (rank := remote_worker.receive(connection)) is None:
                raise Error(f"{remote_worker.named(absent)}: an orchestrator stopped as it started")
            if rank in sites:
                raise Error(f"two processes were started as rank {rank}")
            self._followers[rank] = Follower(connection, listener, rank)
            sites[rank] = Site(*_next_step(self._followers[rank]))
            if placement.is_by_srun and sites[rank].arguments != sites[0].arguments:
                raise UsageError(
                    f"srun gave rank {rank} other arguments than rank 0. To run its tasks as "
                    "separate commands, such as shards, set WORLD_SIZE=1."
                )
        self._sites = [sites[rank] for rank in range(placement.world_size)]
        without_card = layout.why_without_card(self._sites)
        for rank, follower in self._followers.items():
            remote_worker.send(follower.connection, bool(self.card) and rank not in without_card)
        for follower in self._followers.values():
            _next_step(follower)


def _next_step(follower: Follower) -> Any:
    """Returns a follower's next message.

    One that cannot go on sends its exit code and the reason, which rank 0 raises as its own.
    """
    match remote_worker.receive(follower.connection):
        case None:
            raise Error(f"rank {follower.rank}: its orchestrator stopped before it was ready")
        case (int(code), str(why)):
            kind = UsageError if code == UsageError.exit_code else Error
            raise kind(f"rank {follower.rank}: {why}")
        case answer:
            return answer
