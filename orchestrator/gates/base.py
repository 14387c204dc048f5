"""What a gate is given besides its evidence, and what it yields."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from orchestrator.protocol.replies import Promises

# What the compilers may do while a measure's clock runs.
CompileRule = Literal["cold caches", "must compile", "only load", "nothing"]


class Expected(NamedTuple):
    """What the benchmark has promised, and what its measure allows."""

    promises: Promises
    compiling: CompileRule
    times_the_work: bool = False  # and not only the start or the launch of it
    is_interpreted: bool = False
    is_baseline: bool = False  # someone else's code, which need only be within its tolerance


class Fault(NamedTuple):
    """Why a gate refuses a row. It is shown as "expected ..., found ..."."""

    gate: str
    expected: str
    found: str
    advice: str = ""
    spoils_worker: bool = False  # so that nothing more may be measured in it
    kernels: tuple[str, ...] = ()  # that the call launched, each with its place and config


Judgement = Iterator[Fault | str]
