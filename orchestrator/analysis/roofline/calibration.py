"""Makes a profile from the rows of the hardware group."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from orchestrator.analysis.roofline import datasheets
from orchestrator.analysis.roofline.profile import (
    FORMAT,
    GIGA,
    Ceiling,
    Hardware,
    Latency,
    Profile,
    hardware_of,
)
from orchestrator.protocol.row import Row

GROUP = "hardware"


class _Gauge(NamedTuple):
    """How the rows of one benchmark are read."""

    device: str
    name: str  # may hold a parameter, in braces
    rate: str  # a key of throughput
    unit: Literal["GB/s", "GFLOP/s"] | None  # None for a latency
    scale: int = 1


_GAUGES = {
    "dram": _Gauge("cuda", "dram_{operation}", "bytes", "GB/s"),
    "working_set": _Gauge("cuda", "working_set", "bytes", "GB/s"),
    "shared_bandwidth": _Gauge("cuda", "shared_memory", "elements", "GB/s", scale=4),
    "gemm_burst": _Gauge("cuda", "{precision}", "flops", "GFLOP/s"),
    "gemm_sustained": _Gauge("cuda", "{precision}_sustained", "flops", "GFLOP/s"),
    "cache_latency": _Gauge("cuda", "{level}", "elements", None),
    "dram_latency": _Gauge("cuda", "dram", "elements", None),
    "cpu_dram": _Gauge("cpu", "dram_{operation}", "bytes", "GB/s"),
    "cpu_working_set": _Gauge("cpu", "working_set", "bytes", "GB/s"),
    "cpu_gemm": _Gauge("cpu", "{precision}", "flops", "GFLOP/s"),
}


def benchmarks(device: str) -> list[str]:
    """Names the benchmarks that a profile of this device is made from."""
    return [name for name, gauge in _GAUGES.items() if gauge.device == device]


def by_hardware(rows: Iterable[Row]) -> dict[Hardware, list[Row]]:
    """Groups the newest usable row of each id by its hardware, the latest measured last."""
    found: dict[Hardware, dict[str, Row]] = {}
    for row in sorted(filter(_is_usable, rows), key=lambda row: row["started"]):
        if hardware := hardware_of(row):
            found[hardware] = found.pop(hardware, {}) | {row["id"]: row}
    return {hardware: list(by_id.values()) for hardware, by_id in found.items()}


def make(hardware: Hardware, rows: list[Row]) -> Profile:
    """Builds a profile. Where several implementations measure one ceiling, the fastest sets it."""
    ceilings: dict[tuple[str, int, str, int], Ceiling] = {}
    latencies: dict[str, Latency] = {}
    for row in sorted(rows, key=lambda row: (_rate(row), row["id"])):
        gauge = _GAUGES[row["benchmark"]]
        name = gauge.name.format_map(row["params"])
        if gauge.unit is None:
            latencies[name] = Latency(
                level=name, nanoseconds=_rounded(GIGA / _rate(row)), row=row["id"]
            )
            continue
        measured, published = _rounded(_rate(row) / GIGA), datasheets.figure(hardware.name, name)
        ceiling = Ceiling(
            name=name,
            threads=row["environment"].get("threads") if hardware.device == "cpu" else None,
            kib=row["params"].get("kib"),
            unit=gauge.unit,
            measured=measured,
            datasheet=published,
            calibration=_rounded(measured / published) if published else None,
            row=row["id"],
        )
        ceilings[ceiling.unit, ceiling.threads or 0, name, ceiling.kib or 0] = ceiling

    newest = max(rows, key=lambda row: (row["started"], row["id"]))
    versions = {
        package: version
        for row in sorted(rows, key=lambda row: (row["started"], row["id"]))
        for package, version in row["environment"].get("versions", {}).items()
    }
    return Profile(
        format=FORMAT,
        hardware=hardware,
        run=newest["run"],
        started=newest["started"],
        driver=newest["environment"].get("driver"),
        versions={name: versions[name] for name in ("torch", "triton") if name in versions},
        ceilings=tuple(ceilings[key] for key in sorted(ceilings)),
        latencies=tuple(sorted(latencies.values(), key=lambda each: each.nanoseconds)),
    )


def _is_usable(row: Row) -> bool:
    """Whether a row is a checked one of the shipped hardware group.

    A user's own group may be called hardware too, with other parameters or none.
    """
    gauge = _GAUGES.get(row["benchmark"])
    if row["group"] != GROUP or not gauge or row["checked"] != "reference":
        return False
    parameter = gauge.name.partition("{")[2].partition("}")[0]
    return (
        row["environment"].get("device") == gauge.device
        and (not parameter or parameter in row["params"])
        and type(row["params"].get("kib", 0)) is int
        and _rate(row) > 0
    )


def _rate(row: Row) -> float:
    gauge = _GAUGES[row["benchmark"]]
    return gauge.scale * row["throughput"].get(gauge.rate, 0.0)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
