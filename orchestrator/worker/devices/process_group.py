"""Joins the ranks of a benchmark into torch.distributed's default process group."""

import socket
from datetime import timedelta
from typing import Any

from torch import distributed

from orchestrator.protocol.cases import Rank
from orchestrator.worker import clock, devices

_TIMEOUT = timedelta(days=1)  # the parent's timeout comes first, and names the rank


def join(rank: Rank, device: Any) -> Any:
    """Joins the default group.

    Returns a second group, so that the harness's messages never mix with the benchmark's.
    """
    listener = None
    if rank.number:
        _wait_for_rank_0(rank)
    else:  # left to itself, the store would listen on every interface
        listener = socket.create_server((rank.address, rank.port)).detach()
    store = distributed.TCPStore(
        rank.address,
        rank.port,
        rank.world_size,
        is_master=not rank.number,
        timeout=_TIMEOUT,
        master_listen_fd=listener,
    )
    distributed.init_process_group(
        devices.current.collectives,
        store=store,
        rank=rank.number,
        world_size=rank.world_size,
        timeout=_TIMEOUT,
        device_id=None if device.type == "cpu" else device,
    )
    return distributed.new_group(backend="gloo", timeout=_TIMEOUT)


def _wait_for_rank_0(rank: Rank) -> None:
    """Polls until rank 0 listens.

    The store's own retries back off at random, which would show in a start sample.
    """
    while True:
        try:
            return socket.create_connection((rank.address, rank.port)).close()
        except ConnectionRefusedError:
            clock.sleep(0.005)
