"""In a comparison, checks a case that has no reference against what BASE's own code gives."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import get_args

from orchestrator.gates.results import REMEMBERED
from orchestrator.protocol.cases import has_same_source
from orchestrator.protocol.comparisons import Check, Moment
from orchestrator.protocol.outputs import (
    CallOutputs,
    Movement,
    Output,
    Rearrangement,
    ReuseSigns,
    SetUp,
)
from orchestrator.protocol.replies import Evidence, Finding
from orchestrator.protocol.requests import RearrangeInputs
from orchestrator.runner.checks import differing_outputs, output_pairing
from orchestrator.runner.checks.base_answers import BaseAnswers
from orchestrator.runner.client import Failed, WorkerClient
from orchestrator.runner.measurement import CheckStatus, Measurement
from orchestrator.runner.side import Side

_NO_REFERENCE = "it has no reference, and BASE's output could not serve as one"
_UNREADABLE = "it holds no values of its own, and declares no tensors that do"
_A_TIME = "it is a time that the call has measured"


@dataclass
class InputMismatch:
    """A result that differs from BASE's, from inputs that differ too.

    It is no fault until the set-ups have been run again, which measures/set_up_check.py does.
    """

    base: Measurement
    new: Measurement
    failed: Failed
    input_name: str
    fixed_inputs: dict[Side, dict[str, str]]  # digests of those that the call does not write
    set_ups: dict[Side, SetUp | None] = field(default_factory=dict)

    def add_set_up(self, side: Side, set_up: SetUp | None) -> None:
        """Records what the side's set-up did when it was run again, or None if it skipped."""
        self.set_ups[side] = set_up


def check(base: BaseAnswers, new: WorkerClient) -> InputMismatch | None:
    """Checks NEW's outputs against BASE's, and raises `Failed` if they are wrong.

    Returns a mismatch to be settled later if the inputs differ too, though the benchmark is the
    same.
    """
    assert new.outputs
    try:
        with _against(base):
            _check(base, new, new.outputs)
    except Failed as failed:
        differing = _differing_input(base.first, new.outputs)
        is_same_source = has_same_source(base.measurement.case, new.measurement.case)
        # A tensor that is written may be only a buffer, so a look at the set-up has to tell.
        is_excuse = differing and (is_same_source or differing not in new.outputs.outputs)
        if not (differing and is_excuse and failed.failure.faults):
            raise
        _leave_unchecked(new, f"its input {differing} is not the same on both sides")
        if not is_same_source:
            return None  # its author changed the inputs
        calls = {base.measurement.side: base.first, new.measurement.side: new.outputs}
        fixed = {side: output_pairing.fixed_inputs(call) for side, call in calls.items()}
        return InputMismatch(base.measurement, new.measurement, failed, differing, fixed)
    finally:
        base.remove_files()
    check_repeats(base, new, "second call")
    return None


def check_repeats(base: BaseAnswers, new: WorkerClient, moment: Moment) -> None:
    """Raises `Failed` if an output that BASE gives again on a later call has drifted on NEW."""
    if not (new.outputs and new.outputs.can_be_repeated and base.latest.can_be_repeated):
        return
    before, after = base.latest.outputs, new.outputs.outputs
    for name, own_name in output_pairing.pair(before, after).items():
        if (drift := after[own_name].drift) and not (before[name].drift or before[name].is_a_time):
            if before[name].kind == "written" and len(before) > 1:
                continue  # it may be scratch space, and the other outputs then tell
            with _against(base):
                repeated = Check(
                    moment, True, (drift,), calls=new.outputs.calls, is_against_first_call=True
                )
                new.admit(Evidence((Finding("results", (repeated,)),)))


def settle(mismatch: InputMismatch) -> Failed | None:
    """Returns the mismatch's failure if the change is to blame for it, and otherwise None.

    It is to blame if both sides drew the same random numbers, and each set-up gave the same inputs
    again.
    """
    set_ups = [each for each in mismatch.set_ups.values() if each]
    is_comparable = len(set_ups) == 2 and set_ups[0].draws == set_ups[1].draws
    repeats_itself = all(
        set_up and set_up.inputs.get(name) == digest
        for side, set_up in mismatch.set_ups.items()
        for name, digest in mismatch.fixed_inputs[side].items()
    )
    if not (is_comparable and repeats_itself):
        return None
    if mismatch.input_name not in mismatch.fixed_inputs[mismatch.new.side]:
        return mismatch.failed
    cause = (
        f"The set-up gives another {mismatch.input_name} than on BASE, from the same random "
        "numbers, so the fault may be in the code that it calls."
    )
    failure = mismatch.failed.failure
    faults = tuple(each._replace(advice=f"{cause}\n{each.advice}") for each in failure.faults)
    failed = mismatch.failed
    return Failed(failed.measurements, failure._replace(faults=faults), against=failed.against)


@contextlib.contextmanager
def _against(base: BaseAnswers) -> Iterator[None]:
    """Marks any failure inside as found by a comparison with BASE."""
    try:
        yield
    except Failed as failed:
        failed.note_reference(base.measurement.side)
        raise


def _check(base: BaseAnswers, new: WorkerClient, call: CallOutputs) -> None:
    if new.record.compile_only or base.is_only_compiled:
        return _leave_unchecked(new, "with no GPU its kernels are not run")
    base.trials.try_as_buffers(_possible_buffers(base.first, call))
    before, after = (_readable(each.outputs) for each in (base.first, call))
    left_out = dict.fromkeys(base.first.outputs.keys() - before.keys(), _UNREADABLE)
    times = [name for name, each in before.items() if each.is_a_time]
    for name in times:
        left_out[name] = _A_TIME
        del before[name]
    if not before:
        value = "readable tensor" if left_out else "tensor"
        why = _A_TIME if times else f"the call returns and writes no {value}"
        return _leave_unchecked(new, why)
    names = output_pairing.pair(before, after)
    differing = [
        name
        for name, output in before.items()
        if name not in names or output.digest != after[names[name]].digest
    ]
    if differing:
        left_out |= differing_outputs.judge(base, new, differing, names)
        if not before.keys() - left_out.keys():
            return _leave_unchecked(new, left_out[differing[0]])
    differing_outputs.refuse_ignored_buffers(base, new)
    differing_outputs.refuse_spoilt_inputs(base.first, new, names)
    _refuse_remembered(base, new, call, {n: names[n] for n in names if n not in left_out})
    new.caveat(*(f"{name} was not compared with BASE's: {why}" for name, why in left_out.items()))
    return new.update(check=CheckStatus("base"))


def _possible_buffers(base: CallOutputs, new: CallOutputs) -> list[str]:
    """Returns the tensors that differ between the sides, and that a call may write unseen.

    A write goes unseen if a warm-up has left the same values there. A call on halved inputs shows
    it, but there is no such call if all inputs are whole numbers.
    """
    if not base.can_be_repeated or any(each.on_new_inputs for each in base.outputs.values()):
        return []
    fixed = output_pairing.fixed_inputs(base) | output_pairing.fixed_inputs(new)
    on_both = fixed.keys() & base.inputs.keys() & new.inputs.keys()
    return [name for name in on_both if base.inputs[name] != new.inputs[name]]


def _refuse_remembered(
    base: BaseAnswers, client: WorkerClient, new: CallOutputs, names: dict[str, str]
) -> None:
    """Refuses an output that follows new inputs on BASE, but stays the same on NEW.

    Both must hold the same inputs, or NEW might be reading a packed copy that was not changed.
    """
    if not output_pairing.have_the_same_inputs(base.first, new):
        return
    names = {name: own for name, own in names.items() if not base.first.outputs[name].drift}

    def refuse(bases: Mapping[str, Movement | None], own: Mapping[str, Movement | None]) -> None:
        for name, own_name in names.items():
            if bases.get(name) == "moved" and own.get(own_name) == "same":
                found = f"{REMEMBERED.found} in {name} (on new inputs, where BASE's follows them)"
                raise client.refusal(REMEMBERED._replace(found=found))

    refuse(_movements(base.first), _movements(new))
    if not _may_remember(base.first.signs, new.signs):
        return
    for how in get_args(Rearrangement):
        own: dict[str, Movement] = base.trials.ask(client, RearrangeInputs(client.tag, how), {})
        names = {name: each for name, each in names.items() if own.get(each) == "same"}
        if not names:
            return
        refuse(base.on_rearranged_inputs(how), own)


def _movements(call: CallOutputs) -> dict[str, Movement | None]:
    return {name: output.on_new_inputs for name, output in call.outputs.items()}


def _may_remember(base: ReuseSigns | None, new: ReuseSigns | None) -> bool:
    """Whether NEW could be keeping a result that it computed from its integer inputs.

    Only then are other indices or lengths tried, since a kernel may not survive them.
    """
    if not (base and new):
        return False
    is_given_again = len(new.given_again) > len(base.given_again)
    return is_given_again or len(new.read) < len(base.read) or base.has_unseen_reads


def _readable(outputs: dict[str, Output]) -> dict[str, Output]:
    return {name: each for name, each in outputs.items() if each.digest}


def _differing_input(base: CallOutputs, new: CallOutputs) -> str | None:
    """Returns the name of an input of NEW's that matches none of BASE's, if there is one.

    One that the call only reads is preferred, since a buffer for its output may hold anything.
    """
    # A buffer that the call leaves as it was had been filled by the script's own warm-up.
    known = {*base.inputs.values(), *(each.digest for each in new.outputs.values())}
    differing = [name for name, digest in new.inputs.items() if digest not in known]
    return min(differing, key=new.outputs.__contains__, default=None)


def _leave_unchecked(client: WorkerClient, reason: str) -> None:
    client.update(check=replace(client.record.check, why_not=f"{_NO_REFERENCE}: {reason}"))
