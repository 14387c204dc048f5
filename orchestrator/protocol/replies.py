"""The frozen records of what a worker has found, as plain as those in `model`.

Each takes a quarter of a millisecond to define, so a start sample loads them after its clock stops.
"""

from orchestrator.light_typing import Any, NamedTuple
from orchestrator.protocol.cases import Compiles, Tag


class Promises(NamedTuple):
    """What an implementation promises."""

    allocations: int | None
    kernels: str | None  # a pattern that the name of one of its kernels matches
    unmet_need: str | None


class Declarations(NamedTuple):
    """What a benchmark's body declared."""

    implementations: dict[Tag, Promises]
    work: dict[str, float]
    has_reference: bool


class Fault(NamedTuple):
    gate: str
    expected: str
    found: str
    advice: str = ""


REMEMBERED = Fault(
    "remembered result",
    "a result computed by this call from its inputs",
    "the result of an earlier call",
    "Nothing may be cached between calls.",
)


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


class CallEffort(NamedTuple):
    steps: int  # of Python's interpreter
    seconds: float


class InputTrial(NamedTuple):
    """A call on inputs that were never seen, and later calls on the same ones."""

    first: CallEffort
    later: CallEffort

    def suggests_a_cache(self) -> bool:
        # A branch predictor that has learned the inputs can make a sort four times as fast.
        is_slower = self.first.seconds > max(6 * self.later.seconds, self.later.seconds + 2e-5)
        return is_slower or self.first.steps > self.later.steps


class Redrawing(NamedTuple):
    """What came of giving a warm implementation new inputs."""

    moved_result: bool  # whether any input could be redrawn that the result depends on
    stale: tuple[str, ...] = ()  # places in the result that kept the old answer
    trials: tuple[InputTrial, ...] = ()


class Leftover(NamedTuple):
    """What happened on the host after one call had returned."""

    result_changed: bool
    busy_seconds: float  # of other threads and child processes
    call_seconds: float


class Samples(NamedTuple):
    seconds: list[float]  # a call
    waits: list[float] | None  # the part of each that other programs held the CPU, if known


class Evidence(NamedTuple):
    """What the gates judge. None means not measured."""

    checks: tuple[Check, ...] = ()
    compile_only: bool = False  # Triton launches were compiled and not run
    uses_torch: bool = False
    growth: tuple[Growth, ...] | None = None
    counts: dict[str, int] | None = None  # the most of any call
    least_counts: dict[str, int] | None = None
    autotune: dict[str, str] | None = None
    compiles: Compiles | None = None  # while the clock ran
    changed_settings: dict[str, tuple[str, str]] | None = None
    wall: Wall | None = None  # of a call that was timed on the device
    redrawing: Redrawing | None = None
    leftovers: tuple[Leftover, ...] = ()
    eager_functions: dict[str, str] | None = None  # that torch.compile gave up on, and why
    uniform_inputs: dict[str, float] | None = None


class Interpreted(NamedTuple):
    evidence: Evidence
    replaced: dict[str, Any]  # by check_params, as a row holds parameters
    is_stand_in: bool  # more than sizes were replaced, so another kernel may have run


class Method(NamedTuple):
    """How an implementation's samples are taken."""

    timer: str
    cache: str
    in_blocks: bool  # whether a sample may span several calls


class FirstCall(NamedTuple):
    """One sample of a start or of compile."""

    outline: Declarations
    seconds: float
    phases: dict[str, float]
    evidence: Evidence
    compiled_bytecode: bool
    unprimed: tuple[str, ...]  # compilers that were loaded while compile's clock ran
    incidental_seconds: float = 0.0  # that bytecode, a cold disk or other programs may have cost


class DeviceWork(NamedTuple):
    kernels: int  # the most of any call
    names: tuple[str, ...]  # copies and memsets too
    least_kernels: int


class UntimedWork(NamedTuple):
    """Work on the GPU that a timer would not see."""

    kind: str  # "late", "uncaptured" or "other stream"
    names: tuple[str, ...]


class Inspection(NamedTuple):
    """What only a profiler can see. On a GPU any profiler slows a process's later launches."""

    device_work: DeviceWork | None  # None if the process has not used the GPU
    counts: dict[str, int]
    least_counts: dict[str, int]
    untimed: tuple[UntimedWork, ...] = ()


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
