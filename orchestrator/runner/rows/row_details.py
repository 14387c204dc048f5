"""Joins what the profiler and the compiler each know of a measurement's kernels and host calls."""

from statistics import median
from typing import Any

from orchestrator.analysis.causes.occupancy import occupancy
from orchestrator.analysis.stats.summary import medians_by_name
from orchestrator.protocol.details import HostDetails, Import, KernelDetail, LaunchSite
from orchestrator.runner.measurement import Measurement

# These three keep a stored row small. The slowest or the busiest are kept.
_MOST_KERNELS = 64
_MOST_SITES = 12
_MOST_IMPORTS = 20
_UNKNOWN = KernelDetail(
    seconds=None, grid=None, block=None, registers=None, shared_bytes=None, digest=None
)


def kernels(measurement: Measurement) -> list[KernelDetail]:
    """Returns the row's `kernel_details`: those that were compiled, and then those only traced."""
    record = measurement.latest
    traced = {
        each["name"]: each for each in (record.device_work.kernels if record.device_work else ())
    }
    compiled = record.details.get("compiled", [])
    sampled = medians_by_name(
        [each.kernel_seconds for each in measurement.timings if each.kernel_seconds]
    )
    known = {each["name"] for each in compiled}
    found = []
    for own in (*compiled, *(each for name, each in traced.items() if name not in known)):
        name, seen = own["name"], traced.get(own["name"], KernelDetail())
        detail = KernelDetail(name=name) | _UNKNOWN | seen | own
        detail["grid"] = detail["grid"] or seen.get("grid")
        if seconds := sampled.get(name, seen.get("seconds")):  # its variants share the name's time
            own_seconds = seconds * own["calls"] / seen.get("calls", own["calls"])
            detail["seconds"] = float(f"{own_seconds:.6g}")
        _add_sites(detail, record.details.get("origins", {}).get(name, []))
        detail["occupancy"] = occupancy(detail, record.software.target if record.software else None)
        found.append(detail)
    slowest = sorted(found, key=lambda each: -(each["seconds"] or 0))[:_MOST_KERNELS]
    return [each for each in found if each in slowest]


def _add_sites(detail: KernelDetail, sites: list[LaunchSite]) -> None:
    """Adds the lines that launched a kernel to its detail.

    A variant of a Triton kernel knows its own line, while the profiler knows only the lines of all
    kernels of that name.
    """
    own = [each for each in sites if each["place"] == detail.get("place")]
    detail.setdefault("place", sites[0]["place"] if sites else "")
    if sites:
        site = (own or sites)[0]
        detail["code"], detail["function"] = site["code"], site["function"]
        if site["op"]:
            detail["op"] = site["op"]
    if len(sites) > 1:
        detail["sites"] = sites[:_MOST_SITES]


def host(measurement: Measurement) -> HostDetails:
    """Returns the row's `host_details`."""
    gathered: dict[str, Any] = dict(measurement.latest.details)
    gathered["imports"] = _typical_imports(measurement)
    kept: Any = {name: gathered[name] for name in HostDetails.__annotations__ if gathered.get(name)}
    details: HostDetails = kept
    return details


def _typical_imports(measurement: Measurement) -> dict[str, Import]:
    """Returns the slowest imports, each with its median time over the processes."""
    by_process = [each.details.get("imports", {}) for each in measurement.processes]
    places = {name: each["place"] for imports in by_process for name, each in imports.items()}
    seconds = {
        name: median(each[name]["seconds"] if name in each else 0.0 for each in by_process)
        for name in places
    }
    slowest = sorted(filter(seconds.get, seconds), key=lambda name: -seconds[name])[:_MOST_IMPORTS]
    return {name: Import(seconds=round(seconds[name], 5), place=places[name]) for name in slowest}
