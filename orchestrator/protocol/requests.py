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
        """A dataclass would add milliseconds to every start sample."""

        def __class_getitem__(cls, _reply: Any) -> type:
            return cls

        def __init__(self, *values: Any, **named: Any) -> None:
            vars(self).update(zip(type(self).__annotations__, values, strict=False), **named)


class LoadFile(Request[bool]):
    """Says whether the import changed torch's settings, which no other file may inherit."""

    file: str
    warms_triton: bool = False  # also spend the half second that comes before its first kernel


class DescribeFile(Request["list[Spec]"]):
    file: str
    overrides: dict[str, list[str]]  # from --param


class ForgetSuite(Request[None]):
    """So that another group can be described, whose helpers may have the same names."""


class ListSoftware(Request["Software"]):
    """What this process has loaded."""

    remembers_modules: bool = False  # so they are left out, if the last answer had the same


class ListReach(Request["Reach"]):
    """What the latest case has run, or after a script's end all that it ran between its rows."""

    tags: list[Tag]  # of the held case; each is called once more, to tell what a warm call runs


class CanFork(Request[bool]):
    """Whether a fork of this process would be safe."""


class Fork(Request[None]):
    """A child answers from now on, until `LeaveFork`."""


class LeaveFork(Request[None]):
    pass


class TakeFirstCall(Request["FirstCall | Skipped"]):
    case: Case
    tag: Tag
    with_probes: bool  # warm calls go through the gates too, after the sample
    compilers: tuple[str, ...] = ()  # that an earlier try saw the call load for itself


class ImportAhead(Request[bool]):
    """Libraries that an earlier worker needed. The reply is as `LoadFile`'s."""

    modules: tuple[str, ...]


class ListConfigs(Request["list[tuple[str, str]] | Skipped"]):
    """Each config of each autotuned kernel that the code under test launches."""

    case: Case


class Interpret(Request["Interpreted | Skipped"]):
    case: Case
    tag: Tag
    is_thorough: bool


class CheckThoroughly(Request["Evidence | Skipped"]):
    case: Case


class CallUnchecked(Request["Skipped | None"]):
    """For a worker that is watched from outside, as by compute-sanitizer."""

    case: Case
    tag: Tag
    with_every_config: bool


class OpenCase(Request["Declarations | Skipped"]):
    """Runs the set-up, and holds it for the requests below until `CloseCase`."""

    case: Case
    is_first_process: bool = True


class Prepare(Request["Evidence | Skipped"]):
    tag: Tag
    is_first_process: bool
    # If the other side's outputs are the reference: the most elements of each that it keeps whole.
    kept_elements: int = 0
    is_checked: bool = True  # not if only its host time is taken


class SaveOutputs(Request["dict[str, str]"]):
    """On BASE. The reply says why, of each written tensor whose form shows it to be no output."""

    tag: Tag
    file: str
    view: "View"


class CompareOutputs(Request["Check"]):
    tag: Tag
    file: str
    own_names: dict[str, str]  # of each of BASE's outputs that is to be compared
    view: "View"


class FindRole(Request["Role"]):
    """Of a tensor that the call writes."""

    tag: Tag
    name: str
    may_race: bool  # which takes a second for each real output


class RearrangeInputs(Request["dict[str, Movement]"]):
    """The reply says what became of each output when the exact inputs were changed in place."""

    tag: Tag
    how: "Rearrangement"


class DescribeSetUp(Request["SetUp | Skipped"]):
    case: Case
    tag: Tag


class Inspect(Request["Inspection | RecordsLost"]):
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
    tag: Tag
    is_first_process: bool
    is_recount: bool
    may_profile: bool
    checked_digest: str | None = None  # of a result that has passed, in an earlier process


class CloseCase(Request[None]):
    pass
