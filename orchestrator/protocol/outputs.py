"""The records by which a call with no reference is checked against BASE's."""

from typing import Literal, NamedTuple

from orchestrator.protocol.comparisons import Comparison

OutputKind = Literal["returned", "written", "gradient"]


class Output(NamedTuple):
    """One tensor or number that a call returns, writes or leaves as a gradient."""

    kind: OutputKind
    digest: str  # empty if its values cannot be read
    shape: tuple[int, ...] = ()
    is_excerpt: bool = False  # only a part of it was kept, to be compared within a tolerance
    drift: Comparison | None = None  # how a later call's differs from the first's, if it does
    # After the inputs were changed in place: whether it kept every bit, or clearly moved.
    on_new_inputs: Literal["same", "moved"] | None = None


class CallOutputs(NamedTuple):
    outputs: dict[str, Output]  # by place, such as "result[1]" or "weight.grad"
    inputs: dict[str, str]  # a digest of each tensor that the call holds, from before it
    can_be_repeated: bool = True  # all that the call may consume is put back between calls
    calls: int = 0  # that were sampled before the latest repeat


class SetUp(NamedTuple):
    """What another run of a case's set-up did."""

    draws: str  # a digest of the random numbers that it drew
    inputs: dict[str, str]
