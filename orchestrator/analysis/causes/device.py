"""Joins what the kernels and the ops that launch them each say of the device, to say it once."""

from collections.abc import Iterator

from orchestrator.analysis.causes import kernels, operations
from orchestrator.analysis.causes.cause import Cause, durations
from orchestrator.protocol.row import Row


def causes(base: Row, new: Row) -> Iterator[Cause]:
    sides = [row.get("kernel_details", []) for row in (base, new)]
    of_kernels = list(kernels.causes(*sides))
    if "host_details" in base and "host_details" in new:
        for op in operations.differences(base["host_details"], new["host_details"], (0.0, 0.0)):
            name = op.shown["name"]
            old, now = (kernels.seconds_of([e for e in s if e.get("op") == name]) for s in sides)
            is_said = any(each.is_exact and f" from {name} at " in each.text for each in of_kernels)
            if op.has_same_calls and op.text and old and now:  # it is why its kernels differ
                yield Cause(now - old, f"{op.text}; on the device {durations(old, now)}")
            elif op.text and not is_said:
                yield Cause(0, op.text)
    yield from of_kernels
