"""What makes this machine noisy or unfit for measuring. Only looks; changes nothing."""

import contextlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from orchestrator.hardware import amd, gpu, machine
from orchestrator.process import environment, scratch

FINE, NOISY, UNFIT = "ok", "noisy", "unfit"
_OLDEST = {"torch": (2, 8), "triton": (3, 4)}
_BUSY_PERCENT = 15  # above what an idle machine's own services take
_LEAST_FREE_BYTES = 2**31  # room for torch in a worker, or for the compilers' caches
_TRACE_SECONDS = 120  # most of it imports torch, which takes 8 s with no bytecode on disk
_CPU = Path("/sys/devices/system/cpu")


class Finding(NamedTuple):
    """One line of `doctor`'s output."""

    level: str  # FINE, NOISY or UNFIT
    what: str
    fix: str = ""


def examine() -> Iterator[Finding]:
    for examination in (_software, _cpu, _memory_and_disk, _gpus, _tracing):
        yield from examination()


def _software() -> Iterator[Finding]:
    for package, oldest in _OLDEST.items():
        fix = f"pip install '{package}>={oldest[0]}.{oldest[1]}'"
        found = next(iter(importlib.metadata.distributions(name=package)), None)
        if found is None:
            yield Finding(UNFIT, f"{package} is not installed", fix)
        elif tuple(map(int, re.findall(r"\d+", found.version)[:2])) < oldest:
            yield Finding(UNFIT, f"{package} {found.version} is too old", fix)
        else:
            yield Finding(FINE, f"{package} {found.version}")
    if not shutil.which(os.environ.get("CXX", "g++")):
        yield Finding(UNFIT, "no C++ compiler, which Triton and inductor need", "Install g++.")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        yield Finding(UNFIT, "no Python.h, which Triton builds against", "Install python3-dev.")
    for name in environment.dropped_variables():
        yield Finding(NOISY, f"{name} is set, and workers will not see it", f"unset {name}")


def _cpu() -> Iterator[Finding]:
    cores = machine.usable_cores()
    yield Finding(FINE, f"{machine.description()['cpu']}, {cores} usable core(s)")
    if len(machine.kinds_of_core()) > 1:
        fix = "Keep to one kind with taskset -c. lscpu -e lists the cores."
        yield Finding(NOISY, "a worker may land on a big core or on a little one", fix)
    if cores < 2:
        yield Finding(NOISY, "the parent shares the only core with its worker", "Allow two cores.")
    times = psutil.cpu_times_percent(0.5, percpu=True)
    ours = [times[cpu] for cpu in os.sched_getaffinity(0) if cpu < len(times)]
    if (busy := sum(100 - each.idle for each in ours) / len(ours)) > _BUSY_PERCENT:
        fix = "Stop other work, or compare with `ab`, whose sides share the noise."
        yield Finding(NOISY, f"the CPUs are {busy:.0f}% busy already", fix)
    if (stolen := max(each.steal for each in ours)) > 1:
        fix = "Use a dedicated host, or compare with `ab`."
        yield Finding(NOISY, f"the hypervisor takes {stolen:.0f}% of a CPU's time", fix)
    if (quota := machine.cpu_quota()) and quota < len(ours):
        fix = "Give the container whole cores (--cpuset-cpus) in place of a quota (--cpus)."
        yield Finding(NOISY, f"a cgroup quota of {quota:g} CPUs can pause the worker", fix)
    governors = {path.read_text().strip() for path in _CPU.glob("cpu*/cpufreq/scaling_governor")}
    if governors - {"performance"}:
        fix = "sudo cpupower frequency-set --governor performance"
        yield Finding(NOISY, f"the CPU governor is {', '.join(sorted(governors))}", fix)
    for switch, off in ((_CPU / "intel_pstate/no_turbo", "1"), (_CPU / "cpufreq/boost", "0")):
        if switch.exists() and switch.read_text().strip() != off:
            yield Finding(NOISY, "turbo boost is on", f"echo {off} | sudo tee {switch}")
    if any(len(core) > 1 for core in machine.physical_cores()):
        fix = f"Keep the machine otherwise idle, or: echo off | sudo tee {_CPU / 'smt/control'}"
        yield Finding(NOISY, "other work can run on a worker's sibling thread (SMT)", fix)


def _memory_and_disk() -> Iterator[Finding]:
    if (memory := machine.default_max_memory()) < _LEAST_FREE_BYTES:
        yield Finding(UNFIT, f"only {memory >> 20} MiB of memory is free", "Free at least 2 GiB.")
    folder = scratch.temporary_root()
    fix = "Set TMPDIR to a folder on another file system."
    if scratch.unfit_for_caches(folder):
        yield Finding(UNFIT, f"{folder} is mounted noexec, so caches cannot hold executables", fix)
    if (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
        yield Finding(UNFIT, f"{folder} has only {free >> 20} MiB free for caches", fix)


def _gpus() -> Iterator[Finding]:
    found, why_none = gpu.visible()
    if not found:
        what = f"no GPU ({why_none}): Triton kernels are compiled and checked, not run"
        if amd.target() and amd.torch_is_built_for_it():
            yield Finding(UNFIT, what, "Pass --device cpu, or use an NVIDIA GPU.")
        else:
            yield Finding(FINE, what)
    for index, card in enumerate(found):
        described, name = card.description(), f"{card.device}:{index}"
        driver = f", driver {described['driver']}" if "driver" in described else ""
        yield Finding(FINE, f"{name} is {described['gpu']}{driver}")
        if why := card.why_unwatched():
            fix = "Keep the GPU otherwise idle and cool, or compare with `ab`."
            yield Finding(NOISY, f"{name}: {why}, so {gpu.UNWATCHED}", fix)
        if (clocks := card.clocks()) and clocks.throttled:
            fix = "Let it cool, and check its airflow and power supply."
            yield Finding(NOISY, f"{name} is throttled: {', '.join(clocks.throttled)}", fix)
        for problem in card.problems():
            level = UNFIT if problem.is_fatal else NOISY
            yield Finding(level, f"{name} {problem.what}", problem.fix)


def _tracing() -> Iterator[Finding]:
    """Traces one tiny kernel, on the first card where it would disturb no other orchestrator."""
    cards = gpu.visible("cuda")[0]
    for index, card in enumerate(cards):
        with contextlib.suppress(BlockingIOError), card.reserved(None):
            yield _trial_trace(card, f"cuda:{index}")
            return
    if cards:
        what = "CUPTI was not tried, because other orchestrators hold every GPU"
        yield Finding(NOISY, what, "Run doctor again when one has finished.")


def _trial_trace(card: gpu.Gpu, name: str) -> Finding:
    """Tries CUPTI in a process of its own, with the module that decides when to do without it."""
    command = [sys.executable, "-m", "orchestrator.worker.checks.without_cupti"]
    with tempfile.TemporaryDirectory() as caches:
        variables = environment.for_worker(1, Path(caches), [card.uuid], is_warm=False)
        try:
            done = subprocess.run(
                command, env=variables, capture_output=True, text=True, timeout=_TRACE_SECONDS
            )
        except subprocess.TimeoutExpired:
            what = f"torch did not run a kernel on {name} within {_TRACE_SECONDS} s"
            return Finding(UNFIT, what, "See whether nvidia-smi answers.")
    if done.returncode:
        last_words = "".join(done.stderr.strip().splitlines()[-1:])
        return Finding(UNFIT, f"torch cannot run a kernel on {name}: {last_words}")
    if "traces: True" not in done.stdout:
        what = f"CUPTI cannot trace {name}, so events will time its rows and no kernel is counted"
        fix = (
            "Run outside Nsight, compute-sanitizer and other profilers. If none is attached, "
            "give the container the right to profile the GPU."
        )
        return Finding(NOISY, what, fix)
    return Finding(FINE, f"CUPTI traces {name}")
