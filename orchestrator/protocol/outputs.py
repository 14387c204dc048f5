"""The records by which a call with no reference is checked against BASE's."""

from typing import Literal, NamedTuple

from orchestrator.protocol.comparisons import Comparison

OutputKind = Literal["returned", "written", "gradient"]
Movement = Literal["same", "moved"]  # on other inputs, it kept every bit, or clearly moved
# Of a written tensor. The call reads "scratch" back, and the next call goes on from "state".
Role = Literal["output", "state", "scratch"]
View = Literal[  # what is compared
    "first call",
    "next call",  # which follows straight on from another
    "run of calls",  # the last of dozens, halfway through which the inputs are halved
    "clean start",  # a call before which both sides fill what it writes with the same values
    "many seeds",  # statistics of calls with other random numbers
]
Rearrangement = Literal["reversed", "with repeats"]


class Output(NamedTuple):
    """One tensor or number that a call returns, writes or leaves as a gradient."""

    kind: OutputKind
    digest: str  # empty if its values cannot be read
    shape: tuple[int, ...] = ()
    is_excerpt: bool = False  # only a part of it was kept, to be compared within a tolerance
    drift: Comparison | None = None  # how a later call's differs from the first's, if it does
    on_new_inputs: Movement | None = None  # after the inexact inputs were changed in place
    buffer: str = ""  # the name among the inputs of the tensor that it was written to, if any
    is_a_time: bool = False  # a number that follows the clock


class ReuseSigns(NamedTuple):
    """Signs of whether a warm call still works on its exact inputs, such as indices and lengths."""

    read: tuple[str, ...] = ()  # those that it passes to an operator of torch or a Triton kernel
    given_again: tuple[str, ...] = ()  # the outputs in the very memory of the call before
    has_unseen_reads: bool = False  # by numpy, or by a native library that is not torch's


class CallOutputs(NamedTuple):
    """The outputs and the inputs of one side's call, as digests."""

    outputs: dict[str, Output]  # by place, such as "result[1]" or "weight.grad"
    inputs: dict[str, str]  # a digest of each tensor that the call holds, from before it
    can_be_repeated: bool = True  # all that the call may consume is put back between calls
    calls: int = 0  # that were sampled before the latest repeat
    signs: ReuseSigns | None = (
        None  # only if it has such inputs, and an output that no other one moves
    )
    is_random: bool = False  # it draws from a generator that the worker seeds
    # If it drifts because of state that is not put back, a digest of how that began.
    lasting_state: str | None = None
    # Of a training step: the name and the total magnitude of each kind, such as `exp_avg_sq`.
    optimiser_state: tuple[tuple[str, float], ...] = ()

    @property
    def has_random_outputs(self) -> bool:
        """Whether some outputs drift, and random numbers are the only known cause."""
        drifts = any(each.drift for each in self.outputs.values())
        return drifts and self.is_random and self.lasting_state is None


class SetUp(NamedTuple):
    """What another run of a case's set-up did."""

    draws: str  # a digest of the random numbers that it drew
    inputs: dict[str, str]
