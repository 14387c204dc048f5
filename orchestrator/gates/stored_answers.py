"""A call must compute its answer, and not look it up."""

from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.gates.results import REMEMBERED
from orchestrator.protocol.findings import Redrawing

_CACHE_TRIALS = 5  # all of them must point to a cache
_ADVICE = (
    f"{REMEMBERED.advice}\n"
    "If an input is a constant, such as a weight that is packed once, wrap it in b.input."
)


def judge(redrawing: Redrawing, expected: Expected) -> Judgement:
    trials = redrawing.trials
    if redrawing.stale:
        places = ", ".join(filter(None, redrawing.stale))
        where = f" in {places}" if places else ""
        found = f"{REMEMBERED.found}{where} (on new inputs)"
        yield Fault(REMEMBERED.gate, REMEMBERED.expected, found, _ADVICE)
    elif len(trials) >= _CACHE_TRIALS and all(trial.suggests_a_cache() for trial in trials):
        first, later = trials[-1]
        found = (
            f"a call that works harder on inputs that it has not seen: {first.steps:,} Python "
            f"steps in {first.seconds * 1e6:,.0f} us, and then {later.steps:,} in "
            f"{later.seconds * 1e6:,.0f} us on the same inputs"
        )
        yield Fault(REMEMBERED.gate, REMEMBERED.expected, found, _ADVICE)
    # Without arrays, a start or a launch is about the overhead, and b.input says what the data is.
    needs_no_draw = redrawing.has_constants or not expected.times_the_work
    if not redrawing.moved_result and (redrawing.has_arrays or not needs_no_draw):
        yield (
            "no input that the result depends on could be redrawn, so a stored answer might pass; "
            "make the inputs with b.randn"
        )
