"""The shape of one line of a results file. Rows stay dicts, so unknown fields survive."""

from typing import Any, Literal, NotRequired, TypedDict

from orchestrator.protocol.details import HostDetails, KernelDetail

FORMAT = 1
IN_PLACE = "in-place"  # as a row's `timer`
NO_REFERENCE = "the benchmark has no reference"  # as a row's `unchecked_reason`


class Stats(TypedDict):
    mean: float
    min: float
    max: float
    p50: float
    p99: float
    spread: float  # interquartile range over median
    count: int


class Environment(TypedDict, total=False):
    """The machine and software of a row. A key is absent if it does not apply or is unknown."""

    host: str
    os: str
    cpu: str  # model name
    cores: int  # physical cores that the run could use
    device: str  # "cpu" or "cuda"
    gpu: str  # model name
    gpu_memory: int
    driver: str
    target: str  # what Triton compiled for, such as "sm_90"
    versions: dict[str, str]  # of python and of each package that the benchmark loaded
    threads: int
    ranks: int
    backend: str  # of torch.distributed, with several ranks
    cache: str  # "cold" or "warm": the L2 for steady, the compilers' caches for the others
    bytecode: str
    precision: dict[str, Any]  # torch's flags and default dtype
    clocks: dict[str, int]  # sm_mhz (the lowest seen), max_sm_mhz, memory_mhz
    throttled: list[str]  # NVML's reasons
    other_gpu_processes: int


class Source(TypedDict):
    suite: str | None  # relative to the project's root; null for the shipped suite
    file: str  # relative to the suite
    line: int
    digest: str  # of that file


class OutputError(TypedDict):
    error: float  # the norm of result minus reference, over the reference's
    floor: float  # what another order of summation could give


class Reported(TypedDict):
    """What a script's perf_report made of the time."""

    value: float
    label: str


# The device's busy time, the time of torch's operators on the CPU, or the wall clock.
Basis = Literal["device", "operators", "wall"]


class InPlace(TypedDict):
    """Which part of a program a row is."""

    kind: str  # "stretch", "test", "range", "step" or "program"
    basis: Basis  # of its seconds
    repeats: int  # how often one run of the program came to it
    test: NotRequired[str]  # pytest's id


class RunScope(TypedDict):
    """What a run, or one shard of it, set out to measure."""

    selection: str  # a digest of the flags that chose its rows, and of the number of cores
    shards: int
    rows: int  # that it gave
    sources: dict[str, str]  # for each script, and each file of the suite: a digest, with helpers
    skipped: dict[str, str]  # why, by id, for each row that its own code skipped
    unavailable: dict[str, str]  # and for each that needs what the machine lacks


class Row(TypedDict):
    format: int
    run: str
    run_rows: int
    shard: str | None  # "I/N", I from 1
    commit: str | None
    dirty: bool
    started: str  # ISO 8601, UTC
    id: str
    group: str
    benchmark: str
    params: dict[str, Any]
    measure: str
    baseline: str | None
    timer: str
    checked: str
    seconds: float
    stats: Stats
    samples: list[list[float]]  # one list per process
    phases: dict[str, float]  # "import.torch" is a part of "import"
    throughput: dict[str, float]  # bytes, flops, elements, theoretical_flops: each per second
    counts: dict[str, int]
    environment: Environment

    subject: NotRequired[str]  # the first line of the commit's message
    unchecked_reason: NotRequired[str]  # present when checked is "none"
    checked_params: NotRequired[dict[str, Any]]  # what check_params replaced for the interpreter
    error: NotRequired[float]  # the largest of output_errors
    output_errors: NotRequired[dict[str, OutputError]]  # by place, such as "result[1]"
    mean_seconds: NotRequired[float]  # the mean cost of a call: the median of process_means
    process_means: NotRequired[list[float]]
    least_counts: NotRequired[dict[str, int]]  # of the counts that differ from call to call
    notes: NotRequired[list[str]]  # warnings about this reading
    work: NotRequired[dict[str, float]]  # per call, with the keys of throughput
    wall_seconds: NotRequired[float]  # of a call that was timed on the device
    host_seconds: NotRequired[float]  # that a call takes to return, with no wait for the device
    process_host_seconds: NotRequired[list[float]]
    rank_skew_seconds: NotRequired[float]  # the median gap between the slowest rank and the fastest
    host_bound: NotRequired[bool]
    untraced: NotRequired[bool]  # CUPTI was denied or in use, so the GPU's work was not traced
    kernel_names: NotRequired[list[str]]
    kernel_details: NotRequired[list[KernelDetail]]
    host_details: NotRequired[HostDetails]
    kept_kernels: NotRequired[bool]  # --cache could serve its kernels
    autotune: NotRequired[dict[str, str]]  # kernel name to the config that was chosen
    seed: NotRequired[int]
    source: NotRequired[Source]
    script: NotRequired[str]  # as --script takes it, from the project's root
    script_folder: NotRequired[str]  # that it ran in, from the project's root, if not that root
    line_param: NotRequired[str]  # the parameter that tells a sweep's implementations apart
    in_place: NotRequired[InPlace]
    reported: NotRequired[Reported]
    run_untimed: NotRequired[list[str]]  # on a run's first row: the ids that were only compiled
    run_scope: NotRequired[RunScope]  # on the first row of a run, or of each of its shards
    run_failures: NotRequired[int]  # how many cases failed in a run that kept its passing rows
