"""Whether the code under test beats a baseline, for the run's table and the report alike."""

from typing import Literal

from orchestrator.protocol.row import Row

Standing = Literal["ahead of", "level with", "losing to"]

LEVEL_WITHIN = 0.02  # each of the two medians is sampled only until it is known to 1%


def standing(own_seconds: float, rival_seconds: float) -> Standing:
    if (
        rival_seconds == own_seconds
        or abs(rival_seconds - own_seconds) < LEVEL_WITHIN * own_seconds
    ):
        return "level with"
    return "ahead of" if rival_seconds > own_seconds else "losing to"


def can_be_ranked(one: Row, other: Row) -> bool:
    """Whether both or neither ran, since a launch that was only compiled did none of the work."""
    return (one["timer"] == "compile-only") == (other["timer"] == "compile-only")
