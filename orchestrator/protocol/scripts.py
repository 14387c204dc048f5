"""The requests and replies by which the parent steps through an existing benchmark script."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from orchestrator.protocol import ids
from orchestrator.protocol.cases import Point, Tag
from orchestrator.protocol.requests import Request

if TYPE_CHECKING:
    from orchestrator.protocol.programs import Report

Recording = Literal["random draws", "caught errors"] | None


class MemoryUse(NamedTuple):
    """What a script has had to do with the GPU's memory since its last stop."""

    answers: dict[str, Any]  # to its questions about it, by which it may size its sweep
    needs_it_all: bool = False  # it has run out of memory, or has asked how much is free


class ScriptCall(NamedTuple):
    """The script has stopped in a call of a timer, which `OpenCase` now opens."""

    id: str  # without its baseline
    tag: Tag
    benchmark: str
    point: Point
    line: int = 1
    label: str = ""  # of what is timed
    family: str = ""  # shared by calls that only their order tells apart
    shapes: str = ""  # a digest of those of the tensors that the call holds
    settings: str = ""  # and of the plain values that it holds
    sources: tuple[str, ...] = ()  # the files that belong to the script, and not to the library
    timer: str | None = None
    cache: str | None = None
    line_param: str | None = None  # the parameter that perf_report draws a line for each value of
    notes: tuple[str, ...] = ()

    @property
    def row_id(self) -> str:
        return ids.row_id(self.id, self.tag)


class ScriptPassing(NamedTuple):
    """The script is getting on through calls that are not measured, so it has not hung."""

    passed_over: str  # the id of the latest


class ScriptImported(NamedTuple):
    """The process has done the imports at the script's top. A `RunScript` sends it on."""

    has_started_device: bool
    holds_more_than_modules: bool  # tensors on the device, or native code of the private copy


class ScriptTurn(NamedTuple):
    """A program that is timed in place has stopped, so that the other side can have a turn."""

    progress: int  # the side that has less goes next
    has_new_part: bool  # such as a test, so it has not hung


class Observing(NamedTuple):
    """Asks a script's worker to time it in place, unless it calls a timer."""

    is_certain: bool  # even if its code names one
    is_traced: bool
    tests: frozenset[str] | None  # pytest's ids of those to run, if not all
    lacks_cupti: bool = False  # so the wall clock times it, with waits for the GPU


class CaughtError(NamedTuple):
    """An exception that passed through the script's own code."""

    loop_values: dict[str, str]  # at that moment, as an id spells them
    message: str
    traceback: str


class ScriptEnded(NamedTuple):
    """The script has come to its end."""

    place: str = ""  # of its call of sys.exit, if it made one
    passed_over: tuple[str, ...] = ()  # the ids of the calls and points that were not selected
    reported: tuple[tuple[str, float, str], ...] = ()  # perf_report's: an id, a figure, its label
    timed_in_children: tuple[str, ...] = ()  # the places of timers' calls in other processes
    caught: tuple[CaughtError, ...] = ()  # if they were recorded
    program: "Report | None" = None  # if it was timed in place


class ScriptStop(NamedTuple):
    """The reply to `RunScript` and `ResumeScript`, which says where the script has stopped."""

    at: ScriptCall | ScriptPassing | ScriptImported | ScriptTurn | ScriptEnded
    memory: MemoryUse = MemoryUse({})


class RunScript(Request[ScriptStop]):
    """Starts the script, which runs until its first stop."""

    group: str
    folder: str  # to run in
    working_tree: tuple[str, str]  # the user's own, and the private copy that stands for it
    filters: tuple[str, ...]
    params: dict[str, list[str]]
    shard: tuple[int, int] | None
    unaffected: frozenset[str]  # the ids of rows that the change does not reach
    baselines: tuple[str, ...]
    timers: tuple[str, ...]  # the dotted names of the project's own timers
    settled: dict[str, Any]  # by row id: the samples, if any, of calls that it need not stop in
    settled_points: frozenset[str]  # families of perf_report's whose set-up can be skipped too
    memory_answers: dict[str, Any]  # that an earlier process got, and that this one is to get
    makes_unmeasured_calls: bool  # once each, since the script needs what they write
    pretends_gpu: bool
    is_traced: bool  # it takes no host times, so it may run a profiler
    records: Recording  # either slows the script, so nothing is timed in such a run
    observing: Observing | None
    seconds_between_signs: float  # the least time from one stop to the next `ScriptPassing`
    stops_after_imports: bool = False  # unless it is being observed

    def replace(self, **changes: Any) -> "RunScript":
        return RunScript(**vars(self) | changes)

    def has_same_imports_as(self, other: "RunScript") -> bool:
        """Whether both set the same hooks, which have to be there before the script imports."""
        own, others = ((each.pretends_gpu, each.records, each.observing) for each in (self, other))
        return own == others


class ResumeScript(Request[ScriptStop]):
    """Sends the script on to its next stop."""

    samples: list[float] | None  # for the script to summarise; None if the call was not measured
