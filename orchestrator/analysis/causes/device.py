"""Joins what the kernels and the ops that launch them each say of the device, to say it once."""

from collections.abc import Iterator

from orchestrator.analysis.causes import kernels, operations
from orchestrator.analysis.causes.cause import Cause, durations
from orchestrator.protocol.row import Row


def causes(base: Row, new: Row) -> Iterator[Cause]:
    sides = [row.get("kernel_details", []) for row in (base, new)]
    found = [(match, c) for match in kernels.matches(*sides) if (c := kernels.cause_of(match))]
    differing = (
        each for match, cause in found if cause.is_exact for side in match for each in side
    )
    said = {site.get("op") for each in differing for site in (each, *each.get("sites", ()))}
    if "host_details" in base and "host_details" in new:
        for op in operations.differences(base["host_details"], new["host_details"], (0.0, 0.0)):
            name = op.shown["name"]
            old, now = (kernels.seconds_of([e for e in s if e.get("op") == name]) for s in sides)
            if op.has_same_calls and op.text and old and now:  # it is why its kernels differ
                yield Cause(now - old, f"{op.text}; on the device {durations(old, now)}")
            elif op.text and name not in said:
                yield Cause(0, op.text)
    yield from (cause for _, cause in found)
