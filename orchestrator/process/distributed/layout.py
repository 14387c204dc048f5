"""Gives each rank its place on its machine: its number there, its card and its temporary folder."""

import platform
import sys
from pathlib import Path
from typing import NamedTuple

from orchestrator.hardware import gpu
from orchestrator.protocol.cases import Rank


class Site(NamedTuple):
    """What an orchestrator has to offer the rank that it runs."""

    machine: str
    card: str | None  # the UUID of the one that it would use
    visible_cards: tuple[str, ...]
    scratch: str
    arguments: tuple[str, ...] = ()


def here(card: gpu.Gpu | None, scratch: Path | str = "") -> Site:
    """Describes this process's own site."""
    boot = Path("/proc/sys/kernel/random/boot_id")  # machines may have the same name
    return Site(
        machine=f"{platform.node()} {boot.read_text() if boot.exists() else ''}",
        card=card.uuid if card else None,
        visible_cards=tuple(each.uuid for each in gpu.visible(card.device)[0]) if card else (),
        scratch=str(scratch),
        arguments=tuple(sys.argv[1:]),
    )


def why_without_card(sites: list[Site]) -> dict[int, str]:
    """Returns, by rank, why each one that has no card of its own lacks it.

    Of the ranks that chose the same card, the first keeps it.
    """
    owners: dict[tuple[str, str], int] = {}
    reasons = {}
    for rank, site in enumerate(sites):
        if site.card is None:
            reasons[rank] = f"rank {rank} has no GPU"
        elif (owner := owners.setdefault((site.machine, site.card), rank)) != rank:
            reasons[rank] = f"rank {rank} has no GPU but rank {owner}'s"
    return reasons


def places(sites: list[Site], caches: Path, address: str, port: int) -> list[Rank]:
    """Returns the record that tells each rank's worker where it is.

    `caches` is rank 0's folder. Each other site has one of the same name in its scratch folder.
    """
    on_cards = not why_without_card(sites)
    ranks = []
    for number, site in enumerate(sites):
        local = [rank for rank, other in enumerate(sites) if other.machine == site.machine]
        cards = _cards_shown(site, [sites[rank] for rank in local]) if on_cards else ()
        shared = Path(sites[local[0]].scratch, caches.name) if local[0] else caches
        place = Rank(
            number=number,
            local_number=local.index(number),
            world_size=len(sites),
            address=address,
            port=port,
            local_size=len(local),
            cards=cards,
            card=cards.index(site.card) if cards else 0,
            temporary=str(shared / "tmp"),
        )
        ranks.append(place)
    return ranks


def _cards_shown(site: Site, neighbours: list[Site]) -> tuple[str, ...]:
    """Returns the cards that a rank may see: all its neighbours', or else only its own.

    CUDA drops every card from the first that it may not open.
    """
    cards = tuple(str(each.card) for each in neighbours)
    return cards if set(cards) <= set(site.visible_cards) else (str(site.card),)
