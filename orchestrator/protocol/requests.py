"""Everything that the parent can ask of a worker. `Request[T]` is answered with a T.

Any request can also be answered with `Broken`, which the parent raises as an error.
"""

from orchestrator.light_typing import TYPE_CHECKING, Any
from orchestrator.protocol.cases import Case, Tag

if TYPE_CHECKING:
    from typing import Generic, TypeVar, dataclass_transform

    from orchestrator.protocol.cases import Skipped, Spec  # noqa: F401
    from orchestrator.protocol.comparisons import Check  # noqa: F401
    from orchestrator.protocol.outputs import Movement, Rearrangement, Role, SetUp, View  # noqa: F401
    from orchestrator.protocol.replies import (  # noqa: F401
        Declarations,
        Evidence,
        FirstCall,
        Inspection,
        Interpreted,
        Method,
        Reach,
        RecordsLost,
        Samples,
        Software,
    )

    Reply = TypeVar("Reply", covariant=True)

    @dataclass_transform(frozen_default=True)
    class Request(Generic[Reply]): ...

else:

    class Request:
        """A record whose fields are its annotations. A dataclass would slow every start sample."""

        def __class_getitem__(cls, _reply: Any) -> type:
            return cls

        def __init__(self, *values: Any, **named: Any) -> None:
            vars(self).update(zip(type(self).__annotations__, values, strict=False), **named)


class LoadFile(Request[bool]):
    """Imports a file of the suite.

    The reply says whether that changed torch's settings, which no other file may inherit.
    """

    file: str
    warms_triton: bool = False  # also spend the half second that comes before its first kernel


class DescribeFile(Request["list[Spec]"]):
    """Asks for the benchmarks that a file declares."""

    file: str
    overrides: dict[str, list[str]]  # from --param


class ForgetSuite(Request[None]):
    """Unloads the suite's modules, since another group's helpers may have the same names."""


class ListSoftware(Request["Software"]):
    """Asks what this process has loaded."""

    remembers_modules: bool = False  # so they are left out, if the last answer had the same


class ListReach(Request["Reach"]):
    """Asks what the latest case has run, or what a script that has ended ran between its rows."""

    tags: list[Tag]  # of the held case; each is called once more, to tell what a warm call runs


class CanFork(Request[bool]):
    """Asks whether a fork of this process would be safe."""


class Fork(Request[None]):
    """Forks the worker. The child answers from now on, until `LeaveFork`."""


class LeaveFork(Request[None]):
    pass


class TakeFirstCall(Request["FirstCall | Skipped"]):
    """Takes this process's one sample of a start or of `compile`."""

    case: Case
    tag: Tag
    with_probes: bool  # warm calls go through the gates too, after the sample
    compilers: tuple[str, ...] = ()  # that an earlier try saw the call load for itself


class ImportAhead(Request[bool]):
    """Imports libraries that an earlier worker needed. The reply is as `LoadFile`'s."""

    modules: tuple[str, ...]


class ListConfigs(Request["list[tuple[str, str]] | Skipped"]):
    """Asks for each config of each autotuned kernel that the code under test launches."""

    case: Case


class Interpret(Request["Interpreted | Skipped"]):
    """Checks an implementation's result in Triton's interpreter."""

    case: Case
    tag: Tag
    is_thorough: bool


class CheckThoroughly(Request["Evidence | Skipped"]):
    """Runs the probes of --thorough on the code under test."""

    case: Case


class CallUnchecked(Request["Skipped | None"]):
    """Only makes the call, in a worker that is watched from outside, as by compute-sanitizer."""

    case: Case
    tag: Tag
    with_every_config: bool


class ProfileCall(Request["Skipped | None"]):
    """Warms a call up, and makes it once more for the Nsight Compute that runs this worker."""

    case: Case
    tag: Tag


class OpenCase(Request["Declarations | Skipped"]):
    """Runs the set-up, and holds it for the requests below until `CloseCase`."""

    case: Case
    is_first_process: bool = True


class Prepare(Request["Evidence | Skipped"]):
    """Makes an implementation's first calls, and gathers the evidence due before sampling."""

    tag: Tag
    is_first_process: bool
    # If the other side's outputs are the reference: the most elements of each that it keeps whole.
    kept_elements: int = 0
    is_checked: bool = True  # not if only its host time is taken
    possible_buffers: tuple[str, ...] = ()  # held tensors that a warm-up may have filled already


class SaveOutputs(Request["dict[str, str]"]):
    """Has BASE write its outputs to a file.

    The reply has the reason for each written tensor whose form shows it to be no output.
    """

    tag: Tag
    file: str
    view: "View"


class CompareOutputs(Request["Check"]):
    """Has NEW compare its outputs with those that BASE has saved."""

    tag: Tag
    file: str
    own_names: dict[str, str]  # of each of BASE's outputs that is to be compared
    view: "View"


class FindRole(Request["Role"]):
    """Asks whether a tensor that the call writes is an output, state or scratch space."""

    tag: Tag
    name: str
    may_race: bool  # which takes a second for each real output


class IsPassedOn(Request[bool]):
    """Asks whether a tensor that the call holds is an argument of one of the user's functions."""

    tag: Tag
    name: str


class RearrangeInputs(Request["dict[str, Movement]"]):
    """Changes the exact inputs in place, and asks what became of each output."""

    tag: Tag
    how: "Rearrangement"


class DescribeSetUp(Request["SetUp | Skipped"]):
    """Runs a case's set-up again, with its random draws recorded."""

    case: Case
    tag: Tag


class Inspect(Request["Inspection | RecordsLost"]):
    """Has a profiler see what a warm call does on the GPU."""

    tag: Tag
    timer: str | None
    is_recount: bool


class ChooseTimer(Request["Method"]):
    tag: Tag
    timer: str
    cache: str | None


class TakeSamples(Request["Samples | RecordsLost"]):
    tag: Tag
    calls: int  # in each sample
    samples: int
    is_warm_up: bool  # so compiling is allowed


class Finish(Request["Evidence"]):
    """Gathers the evidence and the counts that come after sampling."""

    tag: Tag
    is_first_process: bool
    is_recount: bool
    may_profile: bool
    checked_digest: str | None = None  # of a result that has passed, in an earlier process


class CloseCase(Request[None]):
    pass
