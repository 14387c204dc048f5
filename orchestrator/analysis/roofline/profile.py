"""What one machine can do at best. Stored profiles must open for ever, so only add to these."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from orchestrator.protocol.row import Row

FORMAT = 1
GIGA = 1e9

Amount = Annotated[float, Meta(gt=0, le=1e30)]


class _Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Hardware(_Record, frozen=True, kw_only=True):
    device: str  # "cpu" or "cuda"
    name: str
    cores: int | None = None  # of a CPU: virtual machines of many sizes share one name


class Ceiling(_Record, frozen=True, kw_only=True):
    name: str  # such as "dram_triad", "working_set", "bf16" or "bf16_sustained"
    threads: int | None = None  # on a CPU
    kib: int | None = None  # the size of a working set
    unit: Literal["GB/s", "GFLOP/s"]
    measured: Amount
    datasheet: Amount | None = None
    calibration: Amount | None = None  # measured over datasheet
    row: str  # the id of the row that reached it


class Latency(_Record, frozen=True, kw_only=True):
    level: str
    nanoseconds: Amount
    row: str


class Profile(_Record, frozen=True, kw_only=True):
    format: int
    hardware: Hardware
    run: str
    started: str
    driver: str | None = None
    versions: dict[str, str] = {}
    ceilings: tuple[Ceiling, ...]
    latencies: tuple[Latency, ...] = ()


def hardware_of(row: Row) -> Hardware | None:
    """Gives the hardware that measured a row, or None if it does not say, as when imported."""
    environment = row["environment"]
    if environment.get("device") == "cuda" and "gpu" in environment:
        return Hardware(device="cuda", name=environment["gpu"])
    if environment.get("device") == "cpu" and "cpu" in environment:
        return Hardware(device="cpu", name=environment["cpu"], cores=environment.get("cores"))
    return None
