"""The frozen records of what a worker has found, as plain as those in `model`.

Each takes a quarter of a millisecond to define, so a start sample loads them after its clock stops.
"""

from orchestrator.light_typing import NamedTuple
from orchestrator.model import Compiles, Tag


class Terms(NamedTuple):
    """What an implementation promises."""

    allocations: int | None
    kernels: str | None  # a pattern that the name of one of its kernels matches
    unmet_need: str | None


class Outline(NamedTuple):
    """What a benchmark's body declared."""

    implementations: dict[Tag, Terms]
    work: dict[str, float]
    has_reference: bool


class Fault(NamedTuple):
    gate: str
    expected: str
    found: str
    advice: str = ""


class Check(NamedTuple):
    """One call, with its inputs guarded and its result compared."""

    moment: str
    compared: bool
    faults: tuple[Fault, ...]
    autotuned: bool = False


class Growth(NamedTuple):
    memory: str  # "GPU" or "host"
    bytes_per_call: int
    calls: int


class Wall(NamedTuple):
    seconds: float
    pace: float  # seconds between calls that the host could keep up


class Evidence(NamedTuple):
    """What the gates judge. None means not measured."""

    checks: tuple[Check, ...] = ()
    compile_only: bool = False  # Triton launches were compiled and not run
    uses_torch: bool = False
    growth: tuple[Growth, ...] | None = None
    counts: dict[str, int] | None = None
    autotune: dict[str, str] | None = None
    compiles: Compiles | None = None  # while the clock ran
    changed_settings: dict[str, tuple[str, str]] | None = None
    wall: Wall | None = None  # of a call that was timed on the device


class Method(NamedTuple):
    """How an implementation's samples are taken."""

    timer: str
    cache: str
    in_blocks: bool  # whether a sample may span several calls


class FirstCall(NamedTuple):
    """One sample of a start or of compile."""

    outline: Outline
    seconds: float
    phases: dict[str, float]
    evidence: Evidence
    compiled_bytecode: bool
    unprimed: tuple[str, ...]  # compilers that were loaded while compile's clock ran


class DeviceWork(NamedTuple):
    kernels: int
    names: tuple[str, ...]  # copies and memsets too


class Inspection(NamedTuple):
    """What only a profiler can see. On a GPU any profiler slows a process's later launches."""

    device_work: DeviceWork | None  # None if the process has not used the GPU
    allocations: dict[str, int]


class Software(NamedTuple):
    versions: dict[str, str]
    modules: dict[str, str]  # the file of each one outside the standard library
    libraries: tuple[str, ...]  # the shared objects that are mapped
    search_path: tuple[str, ...]
    missed_modules: tuple[tuple[str, str], ...]  # see worker/failed_lookups.py
    missed_paths: tuple[str, ...]
    precision: dict[str, str]
    target: str | None


class Broken(NamedTuple):
    """The reply of a worker whose benchmark raised."""

    message: str
    traceback: str
    bad_usage: bool = False  # the command line is at fault, not the benchmark


class RecordsLost(NamedTuple):
    """The reply of a timer whose trace is incomplete."""

    detail: str
