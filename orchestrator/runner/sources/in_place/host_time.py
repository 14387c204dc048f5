"""Says which rows of a program are worth another run, which takes their host time."""

from collections.abc import Sequence

from orchestrator.protocol.programs import Part

_FEWEST_REPEATS = 4  # of which the first warms up
# A test's one cold call hints at a rise if its host time is up by this share, plus the seconds
# below. That is under the rise at which a test fails, since a hint costs only another run.
_SUSPICIOUS_SHARE = 0.3
_IF_SAME_LINES = 1.0  # if the same lines ran, anything less than a doubling is noise
_SUSPICIOUS_SECONDS = 100e-6  # the fixed part of the rise at which a test fails
_SUSPICIOUS_IN_A_FUNCTION = 1e-3  # a cold call of a small helper takes up to about this


def is_needed(sides: Sequence[Part], lacks_cupti: bool) -> bool:
    """Whether a row needs another run for its host time.

    `sides` has the row's part on each side that has it, as the first run found them.
    """
    base, new = sides[0], sides[-1]
    if lacks_cupti or (new.test and new.kind != "test"):
        return False
    if new.is_only_compiled:  # the CPU's time for torch's operators says nothing of a GPU's host
        digests = {each.details.get("operations_digest") for each in sides}
        if len(sides) < 2 or len(digests) > 1:
            return False
    if new.kind != "test":
        return (new.on_device or new.is_only_compiled) and new.repeats >= _FEWEST_REPEATS
    if len(sides) < 2:
        return new.on_device
    rise = _outside_the_time(new) - _outside_the_time(base)
    share = _IF_SAME_LINES if base.lines_digest == new.lines_digest else _SUSPICIOUS_SHARE
    has_risen = rise > share * base.traced_host_seconds + _SUSPICIOUS_SECONDS
    if base.lines_digest != new.lines_digest:
        # The first test also starts the libraries, which could hide a function's rise in the total.
        before = _seconds_by_function(base)
        has_risen |= any(
            seconds > (1 + _IF_SAME_LINES) * before.get(name, 0.0) + _SUSPICIOUS_IN_A_FUNCTION
            for name, seconds in _seconds_by_function(new).items()
        )
    has_more_syncs = new.counts.get("syncs", 0) > base.counts.get("syncs", 0)
    return has_risen or has_more_syncs


def _seconds_by_function(part: Part) -> dict[str, float]:
    functions = part.details.get("functions", ())
    return {each["name"]: each["share"] * part.traced_host_seconds for each in functions}


def _outside_the_time(part: Part) -> float:
    """Returns the host's seconds that the row's own time does not cover.

    On the CPU, the operators' share of the host's time is the row's own time.
    """
    return part.traced_host_seconds - (0.0 if part.on_device else sum(part.work_seconds))
