"""The host: which cores and how much memory a run may use, and how rows describe it."""

import os
import platform
from collections.abc import Iterator
from pathlib import Path

import psutil

from orchestrator.hardware import cpu_name
from orchestrator.protocol.row import Environment

_CGROUPS = Path("/sys/fs/cgroup")
_CPUINFO = Path("/proc/cpuinfo")
_LOAD_SAMPLE_SECONDS = 0.05  # five of the kernel's ticks, which tell a busy core from an idle one
_SHARE_OF_MEMORY = 0.9  # the rest is left for the parent and for other programs


def physical_cores() -> list[list[int]]:
    """Returns the logical CPUs in the affinity mask, grouped by the core that they share."""
    cores: dict[str, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), []).append(cpu)
    return list(cores.values())


def usable_cores() -> int:
    return _within_quota(len(physical_cores()))


def cpus_by_preference() -> list[int]:
    """Returns one CPU of each core, idlest first, and then their siblings.

    There are no more of them than the quota pays for.
    """
    load = dict(enumerate(psutil.cpu_percent(_LOAD_SAMPLE_SECONDS, percpu=True)))
    # The last core wins a tie, because the first one takes most interrupts.
    cores = sorted(physical_cores(), key=lambda core: (sum(load.get(c, 0) for c in core), -core[0]))
    cpus = [core[0] for core in cores] + [cpu for core in cores for cpu in core[1:]]
    return cpus[: _within_quota(len(cpus))]


def cpu_quota() -> float | None:
    """Returns the tightest quota of this process's cgroups, in CPUs, if there is one."""
    quotas = []
    for folder in _cgroup_folders("cpu"):
        words = _words(folder / "cpu.max") or [
            *_words(folder / "cpu.cfs_quota_us"),
            *_words(folder / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def default_max_memory() -> int:
    """Returns the default of --max-memory, from the free memory and the cgroups' limits."""
    limits = [
        int(word)
        for folder in _cgroup_folders("memory")
        for word in _words(folder / "memory.max") + _words(folder / "memory.limit_in_bytes")
        if word.isdigit()
    ]
    return int(_SHARE_OF_MEMORY * min([psutil.virtual_memory().available, *limits]))


def kinds_of_core() -> list[str]:
    return cpu_name.kinds(_CPUINFO.read_text(), os.sched_getaffinity(0))


def description() -> Environment:
    return Environment(
        host=platform.node(),
        os=f"{platform.system()} {platform.release()}",
        cpu=" + ".join(kinds_of_core()),
        cores=usable_cores(),
    )


def _within_quota(count: int) -> int:
    quota = cpu_quota()
    return count if quota is None else max(1, min(count, int(quota)))


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yields the folder of this process's cgroup and of each above it, in version 2 or 1."""
    for line in _words(Path("/proc/self/cgroup")):
        _, controllers, path = line.split(":", 2) if line.count(":") > 1 else ("", "?", "")
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / part for part in (own, *own.parents))


def _words(path: Path) -> list[str]:
    return path.read_text().split() if os.access(path, os.R_OK) else []
