"""Judges the outputs whose digests differ from BASE's: each is close, harmless or a fault."""

import math

from orchestrator.gates import results
from orchestrator.gates.base import Fault
from orchestrator.protocol.comparisons import Check, Mismatch
from orchestrator.protocol.outputs import CallOutputs, Role, View
from orchestrator.protocol.replies import Evidence, Finding
from orchestrator.protocol.requests import FindRole, IsPassedOn
from orchestrator.runner.checks import output_pairing
from orchestrator.runner.checks.base_answers import BaseAnswers
from orchestrator.runner.client import WorkerClient

_OTHER_STATE = 0.1  # of its total magnitude, which no rounding reaches


def judge(
    base: BaseAnswers, new: WorkerClient, differing: list[str], names: dict[str, str]
) -> dict[str, str]:
    """Raises `Failed` if one of the `differing` outputs is wrong or lost.

    `names` has NEW's name for each of BASE's outputs. Returns the reason for each output that could
    not be compared.
    """
    assert new.outputs
    before, after = base.first, new.outputs

    # Set aside the outputs whose values cannot be compared.
    drifting = [name for name in differing if before.outputs[name].drift]
    random = {name: names[name] for name in drifting if name in names and before.has_random_outputs}
    left_out = {name: why for name, why in base.save().items() if name in differing}
    for name in differing:
        if name not in random and not _begins_alike(name, before, after):
            left_out[name] = "it differs from call to call"
    left_out |= _other_layouts(before, after, names)

    # Compare the others, and excuse what is only the call's scratch space or state.
    unpaired = [name for name in differing if name not in names]
    lost = [name for name in unpaired if _is_lost(name, before, after, left_out)]
    paired = (name for name in differing if name in names and name not in left_out)
    compared = {name: names[name] for name in paired if name not in random}
    check = _from_a_clean_start(base, new, base.compare(new, compared, "first call"), names)
    rest = {name: own for name, own in names.items() if name not in left_out | random}
    excused = _excused_as_internal(base, new, [*lost, *_disagreeing(check)], rest)
    for name in (name for name in lost if name not in excused):
        found = "that it does not" if after.outputs else "that it returns and writes no tensor"
        raise new.refusal(
            Fault("result", f"the call to give {name}, as on BASE", found, results.ACCEPT)
        )

    # Compare the random outputs by their statistics, and put everything before the gate.
    random = {name: own for name, own in random.items() if name not in left_out}
    seen = [each for each in check.comparisons if each.place not in excused]
    seen += base.compare(new, random, "many seeds").comparisons
    if _has_other_optimiser_state(before, after):
        updated = {n: own for n, own in rest.items() if before.outputs[n].kind == "written"}
        seen += base.compare(new, updated, "run of calls").comparisons
    if seen:
        checks = (check._replace(comparisons=tuple(seen)),) * 2  # a bias takes two checks to show
        new.admit(Evidence((Finding("results", checks),)), "results")
    for name in (name for name in compared if before.outputs[name].is_excerpt):
        new.caveat(f"{name} is large, so only an excerpt of it was compared with BASE's")
    for each in seen:
        if not isinstance(each, Mismatch) and each.is_noise:
            new.caveat(f"{each.place} is only rounding noise, so its size alone was compared")
    new.caveat(
        *(f"{n} is random, so only its statistics were compared with BASE's" for n in random)
    )
    return dict.fromkeys(unpaired, "only BASE gives it") | left_out | excused


def refuse_ignored_buffers(base: BaseAnswers, new: WorkerClient) -> None:
    """Refuses a call that no longer fills a buffer of the script's, such as an `out=` argument."""
    assert new.outputs
    written = {each.buffer for each in new.outputs.outputs.values()}
    for output in base.first.outputs.values():
        name = output.buffer
        is_ignored = output.kind == "returned" and name in new.outputs.inputs.keys() - written
        # An attribute that is passed to no function is the library's own.
        if not is_ignored or ("." in name and not new.ask(IsPassedOn(new.tag, name))):
            continue
        if base.role(name) != "state":  # an input that is no longer overwritten is no loss
            found = "that it returns another tensor"
            raise new.refusal(
                Fault("result", f"the call to fill {name}, as on BASE", found, results.ACCEPT)
            )


def refuse_spoilt_inputs(base: CallOutputs, new: WorkerClient, names: dict[str, str]) -> None:
    """Refuses a call that overwrites an input which BASE leaves alone, and so spoils the next."""
    assert new.outputs
    for name, output in new.outputs.outputs.items():
        is_written_on_base = any(each.buffer == name for each in base.outputs.values())
        is_input = name in base.inputs and not is_written_on_base and name not in names.values()
        is_new_write = output.kind == "written" and is_input
        if is_new_write and new.ask(FindRole(new.tag, name, may_race=False)) == "state":
            found = "that the call changed it, so that the next call gives another result"
            raise new.refusal(
                Fault("changed input", f"{name} left as it was, as on BASE", found, results.ACCEPT)
            )


def _has_other_optimiser_state(base: CallOutputs, new: CallOutputs) -> bool:
    """Whether a training step keeps clearly other state, which one step may be too little to show.

    Only then is a run of steps compared, since rounding alone can drive two trainings apart.
    """
    before = dict(base.optimiser_state)
    return output_pairing.have_the_same_inputs(base, new) and any(
        not math.isclose(size, before.get(name, size), rel_tol=_OTHER_STATE)
        for name, size in new.optimiser_state
    )


def _begins_alike(name: str, base: CallOutputs, new: CallOutputs) -> bool:
    """Whether an output's first values can be compared, whatever the later calls give."""
    if base.lasting_state and new.lasting_state and base.lasting_state != new.lasting_state:
        return False  # as after an earlier row, in which the sides made other numbers of calls
    if not base.outputs[name].drift:
        return True
    # What drifts has no yardstick, and a gradient or an update of it may be noise without one.
    has_gradients = any(each.kind == "gradient" for each in base.outputs.values())
    is_plain = base.outputs[name].kind == "returned" or not has_gradients
    return bool(base.lasting_state and new.lasting_state and is_plain and not base.is_random)


def _disagreeing(check: Check) -> list[str]:
    """Returns the names of the outputs that the gate would refuse."""
    alone = {each.place: check._replace(comparisons=(each,)) for each in check.comparisons}
    return [name for name, each in alone.items() if results.refuses((each, each))]


def _from_a_clean_start(
    base: BaseAnswers, new: WorkerClient, check: Check, names: dict[str, str]
) -> Check:
    """Returns `check` without the outputs that agree once their buffers start out the same.

    A buffer from `torch.empty` holds other rubbish on each side, where no call writes it.
    """
    assert new.outputs
    before, after = base.first, new.outputs
    unlike = {}
    for name in _disagreeing(check):
        theirs, ours = before.outputs[name].buffer, after.outputs[names[name]].buffer
        if theirs and ours and before.inputs.get(theirs) != after.inputs.get(ours):
            unlike[name] = names[name]
    again = base.compare(new, unlike, "clean start")
    agreeing = {each.place for each in again.comparisons}.difference(_disagreeing(again))
    return check._replace(
        comparisons=tuple(e for e in check.comparisons if e.place not in agreeing)
    )


def _excused_as_internal(
    base: BaseAnswers, new: WorkerClient, suspects: list[str], others: dict[str, str]
) -> dict[str, str]:
    """Returns the reason for each suspect that is scratch space or state, and so may differ.

    Nothing more is excused once one of them proves to be a real output.
    """
    if any(base.first.outputs[name].kind != "written" for name in suspects):
        return {}
    reasons: dict[str, str] = {}
    for name in suspects:
        if (role := _role(base, new, name, others.get(name))) == "output":
            return reasons
        if role == "scratch":
            reasons[name] = "the call reads it back, so it is scratch space"
    states = [name for name in suspects if name not in reasons]
    rest = {name: own for name, own in others.items() if name not in suspects}
    can_change_inputs = new.outputs and output_pairing.have_the_same_inputs(base.first, new.outputs)
    view: View = "run of calls" if can_change_inputs else "next call"
    if states and rest and not _disagreeing(base.compare(new, rest, view)):
        reasons |= dict.fromkeys(states, "it is state from which later calls give the same")
    return reasons


def _role(base: BaseAnswers, new: WorkerClient, name: str, own_name: str | None) -> Role:
    """Returns whether a tensor that BASE writes is an output, state or scratch space.

    It is no scratch space if NEW still writes it, but never reads what it wrote.
    """
    assert new.outputs
    role = base.role(name)
    if role != "scratch" or own_name is None or new.outputs.outputs[own_name].kind != "written":
        return role
    own: Role = base.trials.ask(new, FindRole(new.tag, own_name, may_race=True), if_fatal=role)
    return "output" if own == "output" else role


def _is_lost(name: str, base: CallOutputs, new: CallOutputs, left_out: dict[str, str]) -> bool:
    """Whether NEW has lost an output that has no partner.

    A result must be there even if its values are random.
    """
    is_needed = name not in left_out or base.outputs[name].kind != "written"
    return is_needed and output_pairing.is_lost(name, base, new)


def _other_layouts(base: CallOutputs, new: CallOutputs, names: dict[str, str]) -> dict[str, str]:
    """Returns the written tensors whose shapes differ, each with the reason to leave it out.

    They are excused only if the call also has a result, which then shows whether it is right.
    """
    if all(each.kind == "written" for each in base.outputs.values()):
        return {}
    return {
        name: "it has another layout"
        for name, own_name in names.items()
        if base.outputs[name].kind == "written"
        and base.outputs[name].shape != new.outputs[own_name].shape
    }
