"""A result must match its reference at every check, and leave its inputs alone."""

from collections.abc import Iterator, Sequence

from orchestrator.gates import deviations, rounding
from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.comparisons import Check, Moment

REMEMBERED = Fault(
    "remembered result",
    "a result computed by this call from its inputs",
    "the result of an earlier call",
    "Nothing may be cached between calls.",
)
ACCEPT = "If the result is meant to change, name the row with --accept."
_AUTOTUNER_ADVICE = (
    "The result is right once tuned, so the autotuner's trial runs corrupted it. Name what the "
    "kernel updates in place in triton.autotune(restore_value=[...]) or reset_to_zero=[...]."
)
_STATE_ADVICE = (
    "It was right at first. State that carries over from call to call, such as an optimiser's or "
    "a .grad, belongs in mutates=[...] or is reset in @b.before_each."
)
_DRIFT_ADVICE = (
    "The reference is its own first call, from the same inputs. BASE gives the same result each "
    "time, so look for state that carries over. If that is meant, name the row with --accept."
)
_REDRAW_ADVICE = (
    "If the set-up derives something from a b.randn input, which is redrawn, wrap that input in "
    "b.input."
)
_GATES_OF_VALUES = ("result", REMEMBERED.gate, "missed update")
_PHRASES: dict[Moment, str] = {
    "sample": "in the sample",
    "first call": "on the first call",
    "second call": "on the second call",
    "new inputs": "on new inputs",
    "many calls": "after {calls:,} calls",
    "graph replay": "on a graph replay",
    "against base": "with BASE's output as the reference",
    "other config": "with this config",
    "repeated call": "on only some of the calls with the same inputs",
}
_ADVICE_IF_RIGHT_AT_FIRST: dict[Moment, str] = {
    "second call": _STATE_ADVICE,
    "new inputs": f"{_STATE_ADVICE}\n{_REDRAW_ADVICE}",
    "many calls": _STATE_ADVICE,
    "against base": ACCEPT,
    "repeated call": "That is how a race shows, between programs or between the warps of one.",
}


def judge(checks: Sequence[Check], expected: Expected) -> Judgement:
    """Yields the faults of the first check that has any, since later ones only repeat them."""
    by_check = [list(faults_of(check)) for check in checks]
    for position, (check, faults) in enumerate(zip(checks, by_check, strict=True)):
        later = range(position + 1, len(checks))
        passes_later = any(checks[each].compared and not by_check[each] for each in later)
        when = _PHRASES[check.moment].format(calls=check.calls)
        if expected.is_interpreted:
            when += ", in the interpreter"
        for fault in faults:
            if check.is_against_first_call:
                fault = fault._replace(advice=_DRIFT_ADVICE)
            elif check.autotuned and passes_later and fault.gate == "result":
                fault = fault._replace(gate="autotuner", advice=_AUTOTUNER_ADVICE)
            elif fault.gate in _GATES_OF_VALUES and check.moment in _ADVICE_IF_RIGHT_AT_FIRST:
                advice = f"{_ADVICE_IF_RIGHT_AT_FIRST[check.moment]}\n{fault.advice}"
                fault = fault._replace(advice=advice.rstrip())
            yield located(_for_moment(fault, check.moment), when, check.kernels)
        if faults:
            return
    if not expected.is_baseline:
        for fault in rounding.faults(checks, rounding.USUAL_MULTIPLE, rounding.USUAL_BIAS):
            moment = checks[0].moment
            when = _PHRASES[moment] if moment == "against base" else "on the usual inputs"
            yield located(_for_moment(fault, moment), when, checks[-1].kernels)


def refuses(checks: Sequence[Check]) -> bool:
    """Whether `judge` finds a fault in these checks of code that is no baseline."""
    too_far = rounding.faults(checks, rounding.USUAL_MULTIPLE, rounding.USUAL_BIAS)
    return any(any(faults_of(check)) for check in checks) or any(too_far)


def _for_moment(fault: Fault, moment: Moment) -> Fault:
    """Replaces the advice where BASE's output is the reference, as there is none to loosen."""
    is_against_base = moment == "against base"
    return fault._replace(advice=_ADVICE_IF_RIGHT_AT_FIRST[moment]) if is_against_base else fault


def located(fault: Fault, when: str, kernels: Sequence[str]) -> Fault:
    """Adds to a fault when it was found, and which kernels the call launched."""
    return fault._replace(found=f"{fault.found} ({when})", kernels=tuple(kernels))


def faults_of(check: Check) -> Iterator[Fault]:
    """Yields the faults of one check, with only the first of its wrong values."""
    if check.is_old_answer:
        yield REMEMBERED
        return
    for place in check.changed_inputs:
        yield Fault(
            "changed input",
            f"the input from {place} left as it was",
            "that the call changed it",
            "If that is intended, list it in mutates=[...].",
        )
    if check.lazy_type:
        yield Fault(
            "lazy result",
            "a result whose values exist when the call returns",
            f"a {check.lazy_type} that makes them when it is looked at",
            "That work would not be timed. Return the plain tensors.",
        )
    elif fault := next(filter(None, map(deviations.fault_of, check.comparisons)), None):
        yield fault
