"""Everything that the parent can ask of a worker. `Request[T]` is answered with a T.

Any request can also be answered with `Broken`, which the parent raises as an error.
"""

from orchestrator.light_typing import TYPE_CHECKING, Any
from orchestrator.protocol.cases import Case, Tag

if TYPE_CHECKING:
    from typing import Generic, TypeVar, dataclass_transform

    from orchestrator.protocol.cases import Skipped, Spec  # noqa: F401
    from orchestrator.protocol.replies import (  # noqa: F401
        Declarations,
        Evidence,
        FirstCall,
        Inspection,
        Interpreted,
        Method,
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


class ListSoftware(Request["Software"]):
    """What this process has loaded."""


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


class Prepare(Request["Evidence | Skipped"]):
    tag: Tag
    is_first_process: bool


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


class CloseCase(Request[None]):
    pass
