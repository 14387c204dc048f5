"""Finds out whether torchrun, mpirun or srun started this process, and where its peers meet."""

import os
import secrets
import socket
import subprocess
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import Error, UsageError
from orchestrator.process.distributed import slurm

_VARIABLES = (
    ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),
    tuple(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "LOCAL_RANK", "SIZE", "LOCAL_SIZE")),
)
VARIABLE_NAMES = frozenset(name for names in (*_VARIABLES, slurm.VARIABLE_NAMES) for name in names)
# Together these are known to the processes of one job alone.
_JOB_SECRETS = ("OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE", "TORCHELASTIC_RUN_ID")
_USERS_SECRET = "ORCHESTRATOR_JOB_SECRET"  # Slurm has none: anybody can list a job's ids


class Placement(NamedTuple):
    """Where a launcher has put this process among those of its job."""

    rank: int
    local_rank: int
    world_size: int
    local_size: int
    is_by_srun: bool = False


class Meeting(NamedTuple):
    """Where rank 0's orchestrator listens for the others."""

    address: str
    port: int
    key: bytes


def detect() -> Placement | None:
    """Returns this process's placement, or None if no launcher started it as one of several."""
    for names in _VARIABLES:
        if placement := _placement(names, [os.environ.get(name, "") for name in names]):
            return placement
    # Another launcher may run inside a step of Slurm's, and then it alone says what the ranks are.
    if any(os.environ.get(names[2]) == "1" for names in _VARIABLES):
        return None
    if (texts := slurm.numbers()) and (placement := _placement(slurm.VARIABLE_NAMES, texts)):
        return placement._replace(is_by_srun=True)
    return None


def _placement(names: tuple[str, ...], texts: list[str]) -> Placement | None:
    texts = [*texts[:3], texts[3] or texts[2]]
    if not all(text.isdecimal() for text in texts) or int(texts[2]) < 2:
        return None
    rank, local_rank, world_size, local_size = map(int, texts)
    if rank >= world_size:
        raise UsageError(f"{names[0]}={rank} must be less than {names[2]}={world_size}")
    return Placement(rank, local_rank, world_size, local_size)


def meeting(placement: Placement) -> Meeting:
    """Returns where rank 0 listens, with the key that proves membership of the job."""
    address = _address(placement)
    job = (*_JOB_SECRETS, _USERS_SECRET, *(slurm.STEP_NAMES if placement.is_by_srun else ()))
    key = " ".join(os.environ.get(name, "-") for name in job).encode()
    port = os.environ.get("MASTER_PORT") or str(20000 + zlib.crc32(key) % 10000)
    if not port.strip().isdecimal() or not 0 < int(port) < 2**16:
        raise UsageError(f"MASTER_PORT={port} is not a port from 1 to 65535")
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


def _address(placement: Placement) -> str:
    if given := os.environ.get("MASTER_ADDR"):
        return _resolved(given, f"MASTER_ADDR={given}")
    if placement.local_size == placement.world_size:
        return "127.0.0.1"
    advice = "the ranks are on several machines, so MASTER_ADDR must name rank 0's"
    if not (placement.is_by_srun and (host := slurm.first_host())):
        raise UsageError(advice)
    if (address := _resolved(host, f"Slurm's first node, {host},")).startswith("127."):
        raise UsageError(f"{host} is {address} here, and {advice}")  # as in Debian's /etc/hosts
    return address


def _resolved(name: str, described: str) -> str:
    try:
        return socket.gethostbyname(name)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"{described} has no IPv4 address: {error}") from None


def free_port(address: str) -> int:
    try:
        with socket.create_server((address, 0)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise UsageError(f"rank 0 cannot listen at {address}: {error.strerror}") from None
