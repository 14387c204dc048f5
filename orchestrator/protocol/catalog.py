"""The tables of measures, timers, gates, counters and devices, which both sides of the pipe read.

Each entry names a module, which is imported only when it is needed. CONTRIBUTING.md says what that
module must define.
"""

from collections.abc import Sequence

from orchestrator.light_typing import Any, NamedTuple


class MeasureEntry(NamedTuple):
    """A measure, whose half in the parent is runner/measures/NAME.py."""

    # Of a measure that takes one sample a process, the module in worker/measures/ that takes it.
    # With none, a process gives many samples, through a timer.
    first_call: str | None = None


class TimerEntry(NamedTuple):
    """A timer, which is worker/timers/NAME.py."""

    on_device: bool
    uses_profiler: bool = False
    is_selectable: bool = True  # with @benchmark(timer=...)
    sees_only_kernels: bool = False  # so its readings repeat from one process to the next


class GateEntry(NamedTuple):
    """A gate, whose judge is gates/NAME.py."""

    # When worker/checks/probes/NAME.py gathers the evidence. With none, the measures do.
    stage: str | None = None
    in_every_process: bool = False


class CounterEntry(NamedTuple):
    """A counter, which is worker/counters/NAME.py."""

    judged: tuple[str, ...] = ()  # those of its counts whose rise is a regression
    uses_profiler: bool = False


class DeviceEntry(NamedTuple):
    """A device, whose half in the worker is worker/devices/NAME.py."""

    collectives: str  # torch.distributed's backend
    hardware: str | None = None  # the module in hardware/ that finds its cards


# The stages of a gate's probe. One of the last stage may leave its instance unfit for checks.
BEFORE_SAMPLING, AFTER_SAMPLING, LAST = "before sampling", "after sampling", "last"
THOROUGH = "thorough"  # only with that flag, in a worker of its own

MEASURES = {
    "cold_start": MeasureEntry(first_call="start"),
    "warm_start": MeasureEntry(first_call="start"),
    "compile": MeasureEntry(first_call="compile"),
    "launch": MeasureEntry(),
    "steady": MeasureEntry(),
}

TIMERS = {
    "cupti": TimerEntry(on_device=True, uses_profiler=True, sees_only_kernels=True),
    "events": TimerEntry(on_device=True),
    "graph": TimerEntry(on_device=True),
    "wall": TimerEntry(on_device=False),
    "launch": TimerEntry(on_device=False, is_selectable=False),
}

# Faults are reported in this order, and the probes of a stage run in it.
GATES = {
    "hazards": GateEntry(),
    "results": GateEntry(),
    "guard_bands": GateEntry(AFTER_SAMPLING),
    "stored_answers": GateEntry(LAST),
    "leftover_work": GateEntry(BEFORE_SAMPLING),
    "untimed_work": GateEntry(),
    "kernel_names": GateEntry(),
    "allocations": GateEntry(),
    "memory_growth": GateEntry(BEFORE_SAMPLING, in_every_process=True),
    "compiling": GateEntry(),
    "settings": GateEntry(),
    "eager_fallback": GateEntry(),
    "uniform_inputs": GateEntry(AFTER_SAMPLING),
    "weak_inputs": GateEntry(AFTER_SAMPLING),
    "unjoined_streams": GateEntry(THOROUGH),
    "repeated_calls": GateEntry(THOROUGH),
    "autotune_configs": GateEntry(THOROUGH),
    "other_draws": GateEntry(THOROUGH),
}

COUNTERS = {
    "calls": CounterEntry(judged=("kernels", "compilations", "spill_bytes", "graph_breaks")),
    "python": CounterEntry(),
    "native": CounterEntry(),
    "allocations": CounterEntry(judged=("allocations", "peak_bytes"), uses_profiler=True),
    "artifacts": CounterEntry(uses_profiler=True),
    "operations": CounterEntry(judged=("syncs",), uses_profiler=True),
}

DEVICES = {"cpu": DeviceEntry("gloo"), "cuda": DeviceEntry("nccl", hardware="cuda")}

REPEATED = tuple(name for name, entry in MEASURES.items() if not entry.first_call)
SELECTABLE_TIMERS = tuple(name for name, entry in TIMERS.items() if entry.is_selectable)
JUDGED_COUNTS = tuple(sorted(name for entry in COUNTERS.values() for name in entry.judged))


def probed_gates(stages: Sequence[str], is_first_process: bool) -> list[str]:
    """Returns the gates whose probes run in these stages of this process."""
    return [
        name
        for stage in stages
        for name, entry in GATES.items()
        if entry.stage == stage and (is_first_process or entry.in_every_process)
    ]


def implementation(package: str, name: str) -> Any:
    """Imports the module that an entry names. importlib would add milliseconds to a start."""
    return __import__(f"orchestrator.{package}.{name}", fromlist=["__name__"])
