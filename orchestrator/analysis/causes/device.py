"""Finds the causes of a change in device time, from the kernels and the ops that launch them."""

from collections.abc import Iterator

from orchestrator.analysis.causes import kernels, operations
from orchestrator.analysis.causes.cause import Cause, durations
from orchestrator.protocol.row import Row


def causes(base: Row, new: Row) -> Iterator[Cause]:
    """Yields the differences in ops and kernels. An op that a kernel's cause names is left out."""
    sides = [row.get("kernel_details", []) for row in (base, new)]
    found = [(match, c) for match in kernels.matches(*sides) if (c := kernels.cause_of(match))]
    differing = (
        each for match, cause in found if cause.is_exact for side in match for each in side
    )
    named_ops = {site.get("op") for each in differing for site in (each, *each.get("sites", ()))}
    if "host_details" in base and "host_details" in new:
        for op in operations.differences(base["host_details"], new["host_details"], (0.0, 0.0)):
            name = op.shown["name"]
            old, now = (kernels.seconds_of([e for e in s if e.get("op") == name]) for s in sides)
            if op.has_same_calls and op.text and old and now:  # it is why its kernels differ
                yield Cause(now - old, f"{op.text}; on the device {durations(old, now)}")
            elif op.text and name not in named_ops:
                yield Cause(0, op.text)
    yield from (cause for _, cause in found)


def may_be_from_host_code(base: Row, new: Row) -> bool:
    """Whether a kernel differs in a way that no change of machine code accounts for.

    A kernel that runs after a changed one may move a little, since it finds another cache.
    """
    by_code = by_time_alone = 0.0
    for match in kernels.matches(*(row.get("kernel_details", []) for row in (base, new))):
        digests = {each.get("digest") for side in match for each in side}
        if not (cause := kernels.cause_of(match)):
            continue
        if len(match.before) == len(match.after) == 1 and len(digests) == 2:
            by_code += abs(cause.seconds)
        elif cause.is_exact:
            return True
        else:
            by_time_alone += abs(cause.seconds)
    return by_time_alone > by_code
