"""Finds out whether torchrun or mpirun started this process, and where its peers will meet."""

import os
import secrets
import socket
import subprocess
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import Error, UsageError

_VARIABLES = (
    ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),
    tuple(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "LOCAL_RANK", "SIZE", "LOCAL_SIZE")),
)
VARIABLE_NAMES = frozenset(name for names in _VARIABLES for name in names)
# Together these are known to the processes of one job alone.
_JOB_SECRETS = ("OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE", "TORCHELASTIC_RUN_ID")


class Placement(NamedTuple):
    rank: int
    local_rank: int
    world_size: int
    local_size: int


class Meeting(NamedTuple):
    """Where rank 0's orchestrator listens for the others."""

    address: str
    port: int
    key: bytes


def detect() -> Placement | None:
    for names in _VARIABLES:
        texts = [os.environ.get(name, "") for name in names]
        texts[3] = texts[3] or texts[2]
        if all(text.isdecimal() for text in texts) and int(texts[2]) > 1:
            if int(texts[0]) >= int(texts[2]):
                raise UsageError(f"{names[0]}={texts[0]} must be less than {names[2]}={texts[2]}")
            return Placement(*map(int, texts))
    return None


def meeting(placement: Placement) -> Meeting:
    on_one_machine = placement.local_size == placement.world_size
    if not (name := os.environ.get("MASTER_ADDR", "127.0.0.1" if on_one_machine else "")):
        raise UsageError("the ranks are on several machines, so MASTER_ADDR must name rank 0's")
    key = " ".join(os.environ.get(name, "-") for name in _JOB_SECRETS).encode()
    port = os.environ.get("MASTER_PORT") or str(20000 + zlib.crc32(key) % 10000)
    if not port.strip().isdecimal() or not 0 < int(port) < 2**16:
        raise UsageError(f"MASTER_PORT={port} is not a port from 1 to 65535")
    try:
        address = socket.gethostbyname(name)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"MASTER_ADDR={name} has no IPv4 address: {error}") from None
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return Meeting(address, int(port), key)

    # torchrun's own store has that port, so rank 0 posts another there.
    notice = [] if placement.rank else [f"{free_port(address)} {secrets.token_hex(16)}"]
    relay = [sys.executable, "-P", str(Path(__file__).parents[2] / "worker/devices/store_relay.py")]
    done = subprocess.run(
        [*relay, address, port], input="".join(notice), capture_output=True, text=True
    )
    if done.returncode:
        raise Error(f"cannot reach torchrun's store: {done.stderr.strip()[-300:]}")
    posted_port, posted_key = done.stdout.split()
    return Meeting(address, int(posted_port), posted_key.encode())


def free_port(address: str) -> int:
    try:
        with socket.create_server((address, 0)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise UsageError(f"rank 0 cannot listen at {address}: {error.strerror}") from None
