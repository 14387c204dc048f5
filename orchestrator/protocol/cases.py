"""The frozen records that describe a worker and the cases that it measures.

They are named tuples of plain values: dataclasses would add their import to every start sample,
and a tensor would make the parent import torch.
"""

from orchestrator.light_typing import Any, NamedTuple

CACHES = ("cold", "warm")
CHECKOUT_VARIABLE = "ORCHESTRATOR_CHECKOUT"  # tells a worker which checkout it measures
WORKING_TREE_VARIABLE = "ORCHESTRATOR_WORKING_TREE"  # and where an unbuilt one's extensions are
NCU_VARIABLE = "ORCHESTRATOR_NCU"  # the command of Nsight Compute's that profiles one warm call
CARD_VARIABLE = "ORCHESTRATOR_CARD"  # which of the visible cards is a rank's own

Tag = str | None  # names an implementation: a baseline's tag, or None for the code under test


class Rank(NamedTuple):
    """Where one process of a benchmark with several ranks stands among the others."""

    number: int
    local_number: int  # among those on its machine
    world_size: int
    address: str  # where rank 0 listens
    port: int
    local_size: int
    cards: tuple[str, ...]  # the UUIDs that it may see
    card: int  # the index of its own among them
    temporary: str  # the TMPDIR of the ranks on its machine


class Setup(NamedTuple):
    """What a worker is told once, as it starts."""

    project: str
    suite: str
    device: str  # "cpu" or "cuda"
    target: str  # what Triton compiles for when there is no GPU
    threads: int
    seed: int
    stack_file: str  # takes the Python stack of a crash or a hang
    rank: Rank | None = None
    is_thorough: bool = False
    script: tuple[str, ...] = ()  # with its arguments, if the group is one
    artifacts: str = ""  # the folder for what --explain shows of this side
    side: str = ""  # its name, if there are two
    reach: str = ""  # what it records of the project's code: nothing, "files" or "functions"
    # The rest are for workers that time nothing cold.
    pauses_collection: bool = False  # of garbage, while a library is imported
    compile_cores: tuple[int, ...] = ()  # on which the configs of an autotuner are compiled
    own_choices: str = ""  # the folder of the autotuners' choices on this side
    shared_choices: str = ""  # and of those for machine code that both sides may have
    held_choices: str = ""  # the other side's, if they hold here too
    rival_choices: str = ""  # the other side's, if they are to be tried against its own
    is_traced: bool = False  # it takes no host times. A script's spare learns of that later.
    device_lock: str = ""  # a file, where another worker may use the device at the same time
    kept_kernels: str = ""  # the folder of --cache


class Options(NamedTuple):
    """The arguments of @benchmark that the parent acts on."""

    measures: tuple[str, ...]
    threads: tuple[int | str, ...]
    ranks: int
    timeout: float | None
    warmup: int | None
    samples: int | None
    processes: int | None
    timer: str | None
    cache: str | None
    needs_gpu: bool


class Point(NamedTuple):
    """One combination of parameters."""

    labels: dict[str, Any]  # as a row holds them
    texts: dict[str, str]  # as an id or --param spells them; a worker finds the values from these


class Spec(NamedTuple):
    """One benchmark as its file declares it, or one call of a timer in a script."""

    file: str  # relative to the suite
    name: str
    line: int
    options: Options
    points: tuple[Point, ...]
    unmet_need: str | None
    digest: str = ""  # of the file, as it was when it was described
    helpers_digest: str = ""  # of the other files that belong to a script, and not to the library


class Case(NamedTuple):
    """One benchmark at one point under one measure. It yields a row for each implementation."""

    id: str
    group: str
    spec: Spec  # without its points
    point: Point
    measure: str
    threads: int
    # Under --autotune each: a kernel, and the config that it must use.
    config: tuple[str, str] | None = None


def has_same_source(one: Case, other: Case) -> bool:
    """Whether the benchmark's own code is the same, whatever became of the library."""
    return all(getattr(one.spec, n) == getattr(other.spec, n) for n in ("digest", "helpers_digest"))


class Compiles(NamedTuple):
    """What the compilers did over some stretch of time."""

    kernels: int = 0  # compiled by Triton
    graphs: int = 0  # compiled by torch.compile
    native_builds: int = 0  # Triton's driver and launchers
    loaded: int = 0  # kernels and graphs read from a disk cache
    inherited: int = 0  # those of them that another process had put there
    autotune_trials: int = 0
    native_kernels: int = 0  # compiled by NVRTC, CuTe DSL or TileLang, or built as an extension

    @property
    def total(self) -> int:
        """How many compilations were of the user's own code."""
        return self.kernels + self.graphs + self.native_kernels


class Skipped(NamedTuple):
    """The reply of a worker that has a reason not to do what it was asked."""

    reason: str
