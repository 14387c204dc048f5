"""A result must be right with every config that an autotuner could choose."""

from orchestrator.gates import results
from orchestrator.gates.base import Expected, Judgement
from orchestrator.protocol.findings import ConfigChecks


def judge(found: ConfigChecks, expected: Expected) -> Judgement:
    for check in found.checks:
        if faults := list(results.judge([check], expected)):
            yield from faults
            return
    if found.why_not:
        yield f"{len(found.why_not)} autotune config(s) were not checked: {found.why_not[0]}"
