"""The frozen records of what a worker has found, as plain as those in `cases`.

Each takes a quarter of a millisecond to define, so a start sample loads them after its clock stops.
"""

from orchestrator.light_typing import TYPE_CHECKING, Any, NamedTuple
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.details import Details, KernelDetail

if TYPE_CHECKING:
    from orchestrator.protocol.outputs import CallOutputs


class Promises(NamedTuple):
    """What an implementation promises."""

    allocations: int | None
    kernels: str | None  # a pattern that the name of one of its kernels matches
    unmet_need: str | None


class Declarations(NamedTuple):
    """What a benchmark's body declared."""

    implementations: dict[Tag, Promises]
    work: dict[str, float]
    is_checkable: bool  # it has a reference, or a check of its own


class Wall(NamedTuple):
    """The wall clock's view of a call that was timed on the device."""

    seconds: float
    pace: float  # seconds between calls that the host could keep up


class Samples(NamedTuple):
    """The samples of one turn."""

    seconds: list[float]  # of one call, in each sample
    waits: list[float] | None  # the part of each that other programs held the CPU, if known
    kernel_seconds: dict[str, float] | None = None  # the median of each, by its name


class Finding(NamedTuple):
    """What a worker saw, for one gate to judge. The records are in `findings`."""

    gate: str
    value: Any
    rank: int | None = None


class Counts(NamedTuple):
    """What was counted in a warm call, such as its allocations, by name."""

    most: dict[str, int]  # of any call
    least: dict[str, int]  # only of those that differ from call to call


class Evidence(NamedTuple):
    """All that a worker has gathered in answer to one request, for the gates and the row."""

    findings: tuple[Finding, ...] = ()
    compile_only: bool = False  # Triton launches were compiled and not run
    uses_torch: bool = False
    counts: Counts | None = None
    autotune: dict[str, str] | None = None
    wall: Wall | None = None  # of a call that was timed on the device
    details: Details | None = None
    result_digest: str | None = None  # of the result of the last check
    outputs: "CallOutputs | None" = None  # of a call whose reference is the other side's

    def of(self, gate: str) -> list[Any]:
        """Returns this gate's findings: one value for each rank that has any."""
        return [each.value for each in self.findings if each.gate == gate]

    def plus(self, *findings: Finding) -> "Evidence":
        return self._replace(findings=(*self.findings, *findings))


class Interpreted(NamedTuple):
    """The outcome of a check in Triton's interpreter."""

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

    declarations: Declarations
    seconds: float
    phases: dict[str, float]
    evidence: Evidence
    compiled_bytecode: bool
    unprimed: tuple[str, ...]  # compilers that were loaded while compile's clock ran
    incidental_seconds: float = 0.0  # that bytecode, a cold disk or other programs may have cost
    checking_seconds: float = 0.0  # spent on its result and its gates, after its clock stopped


class DeviceWork(NamedTuple):
    """What one call ran on the GPU."""

    names: tuple[str, ...]  # copies and memsets too
    kernels: tuple[KernelDetail, ...]
    is_traced: bool = True  # without CUPTI, the two above are empty
    suits_events: bool = False  # without CUPTI: it has work on the current stream, and only there


class Inspection(NamedTuple):
    """What only a profiler can see. On a GPU any profiler slows a process's later launches."""

    device_work: DeviceWork | None  # None if the process has not used the GPU
    evidence: Evidence


class Software(NamedTuple):
    """What a worker has loaded, and what it looked for and did not find."""

    versions: dict[str, str]
    modules: dict[str, str]  # the file of each one outside the standard library
    libraries: tuple[str, ...]  # the shared objects that are mapped
    search_path: tuple[str, ...]
    missed_modules: tuple[tuple[str, str], ...]  # see worker/loading/failed_lookups.py
    missed_paths: tuple[str, ...]
    precision: dict[str, str]
    target: str | None


class ReachOfTest(NamedTuple):
    """The functions and kernels that one test ran."""

    test: str  # pytest's id
    ran: tuple[tuple[str, str], ...]
    launched: tuple[tuple[str, str], ...]


class Reach(NamedTuple):
    """What a row has run. A function is a file and a name; analysis/reach/trace.py has the rest."""

    files: tuple[str, ...]
    unwatched: tuple[str, ...]
    imported_late: tuple[str, ...]
    at_import: tuple[tuple[str, str], ...]
    ran: tuple[tuple[str, str], ...]
    traced: tuple[tuple[str, str], ...]
    launched: tuple[tuple[str, str], ...]
    earlier: tuple[tuple[str, str], ...]
    packages: tuple[str, ...]
    libraries: tuple[str, ...]
    of_tests: tuple[ReachOfTest, ...] = ()  # what each ran besides, if they were timed in place


class Broken(NamedTuple):
    """The reply of a worker whose benchmark raised."""

    message: str
    traceback: str
    bad_usage: bool = False  # the command line is at fault, not the benchmark
    is_device_fault: bool = False  # which a later call than the faulty one reports
    has_exited: bool = False  # so what it printed last may say why
    worker_goes_on: bool = False  # only a script's timed call raised, so its later ones can be made


class RecordsLost(NamedTuple):
    """The reply of a timer whose trace is incomplete."""

    detail: str
