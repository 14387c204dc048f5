"""The least change in a row's time that counts."""

from orchestrator.analysis.verdicts import in_place
from orchestrator.protocol.catalog import TIMERS
from orchestrator.protocol.row import Row

# The same kernel of a few microseconds reads up to 2.4% apart in two processes. And a change that
# saved flash-linear-attention a compilation for each length cost its kernel of 2.4 us some 60 ns.
_LEAST_KERNEL_SECONDS = 100e-9


def least_change(base: Row, new: Row, threshold: float) -> float:
    """Gives the threshold, or more if the row is too short or ran too seldom to show so little."""
    if is_kernel_time(new) and base["seconds"]:
        return max(threshold, _LEAST_KERNEL_SECONDS / base["seconds"])
    return in_place.resolution(base, new, threshold)


def is_kernel_time(row: Row) -> bool:
    return row["timer"] in TIMERS and TIMERS[row["timer"]].sees_only_kernels
