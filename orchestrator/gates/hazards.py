"""A kernel must keep inside its tensors, and its programs must not race."""

from collections.abc import Sequence

from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.hazards import RACE, Hazard

_MOST_SHOWN = 3  # further ones mostly repeat the same mistake


def judge(hazards: Sequence[Hazard], _: Expected) -> Judgement:
    for kind, kernel, file, line, detail in hazards[:_MOST_SHOWN]:
        place = f" at {file}:{line}" if file else ""
        found = f"in {kernel}{place}, {detail}"
        if kind == RACE:
            advice = "Programs run in any order, and at once. Use an atomic, or a place for each."
            yield Fault("race", "programs that do not race", found, advice)
        else:
            advice = "Mask it. Even a value that is thrown away can fault on an unmapped page."
            yield Fault("out of bounds", "accesses only inside tensors", found, advice)
