"""What a row keeps so that a later change can be explained. They are dicts, as rows are."""

from typing import Any, NotRequired, TypedDict


class LaunchSite(TypedDict):
    op: str  # the torch op that launched a kernel, if one did
    place: str  # the user's line that led to it
    code: str  # of that line
    function: str  # that has that line
    calls: int


class KernelDetail(TypedDict, total=False):
    name: str
    calls: int
    seconds: float | None  # of all those calls; null where it was not run
    grid: list[int] | None  # of its first launch
    block: list[int] | None
    registers: int | None
    shared_bytes: int | None
    occupancy: float | None  # the share of a multiprocessor's threads that it can fill
    digest: str | None  # of its machine code; null for one of torch's or its libraries'
    launches: str  # a digest of the grid, and of Triton's the arguments, of every launch
    place: str  # the user's line that led to it
    op: str  # the torch op that launched it
    code: str  # of that line
    function: str  # that has that line
    phase: str  # "forward" or "backward", in a row that was timed in place and has both
    sites: list[LaunchSite]  # if several lines launch it; the four above are of the busiest
    spill_bytes: int
    instructions: dict[str, int]  # such as "loads of 16 bytes"
    source: str  # of a native kernel that was built with line information
    library: str  # with no GPU: the library that a native kernel is in
    unread: str  # why a native kernel's machine code was not read, or not all of it
    # The rest are of Triton's kernels, inductor's among them.
    compile_seconds: float  # 0 if a cache served it
    num_warps: int
    num_stages: int
    constexprs: dict[str, str]
    arguments: dict[str, str]  # how each was specialised, such as "i32, divisible by 16"


class Operation(TypedDict):
    name: str
    place: str
    code: str  # of that line
    inputs: str
    calls: int
    seconds: float  # on the host, under the profiler
    function: NotRequired[str]  # the user's, which has that line
    inner: NotRequired[list[str]]  # the ops that do its work, the outermost first


class Function(TypedDict):
    name: str  # one of the user's
    callee: str  # the library's function that it spent the time in; empty for its own
    place: str
    share: float  # of the call, under the tracer
    seconds: NotRequired[float]  # under the tracer, less the waits for a CPU
    spread: NotRequired[float]  # of those seconds from call to call, as a share of them
    calls: NotRequired[int | None]  # null if it varied
    caller: NotRequired[str]  # of the function's own code: who called it, and from where
    called_at: NotRequired[str]


class HeldMemory(TypedDict):
    place: str  # the line that made it
    code: str  # of that line
    bytes: int


class Import(TypedDict):
    seconds: float  # less those of the project's modules that it imported
    place: str


class LibraryDifference(TypedDict):
    library: str
    functions: list[str]  # on the host, whose code differs from the base's
    unread: NotRequired[str]  # why the functions cannot be named
    uncompared: NotRequired[str]  # why some of it, such as its kernels, was not compared


class NativeLibraries(TypedDict):
    """The native libraries that a call runs."""

    files: dict[str, str]  # by a name that both sides share
    tools_folder: str  # where the worker's Triton keeps NVIDIA's tools


class HostDetails(TypedDict, total=False):
    operations: list[Operation]
    operations_digest: str  # of every op, with its tensors' shapes and its other arguments
    unlisted_operations: list[str]  # the names of those too quick to be listed
    functions: list[Function]
    unlisted_share: float  # the largest share among the functions too quick to be listed
    imports: dict[str, Import]
    places: dict[str, list[str]]  # the lines responsible, by the name of a count
    held_at_peak: list[HeldMemory]
    recompilations: list[str]
    digest: str  # of the Python that a call runs, the values that it reads, and its tensors' layout
    compile_options: str  # with no GPU: a digest of what torch.compile was told
    other_configs: str  # with no GPU: a digest of the code of every autotune config
    index_tensors: str  # with no GPU: a digest of the small integer tensors that the call holds
    # These two are only on the rows of a comparison, which are not stored.
    library_differences: list[LibraryDifference]
    native_arguments: str  # with no GPU: stands for what a native kernel is launched with


class Details(HostDetails, total=False):
    """All the details that a worker gathers, of which a row keeps some."""

    compiled: list[KernelDetail]
    origins: dict[str, list[LaunchSite]]  # by a kernel's name, with the busiest first
    kernels_of_torch: list[str]
    native: NativeLibraries


def merged(first: Details, second: Details) -> Details:
    """Returns both sets of details as one. The second wins, but the `places` of both are kept."""
    both: Any = first | second
    if "places" in first and "places" in second:
        both["places"] = first["places"] | second["places"]
    merged: Details = both
    return merged
