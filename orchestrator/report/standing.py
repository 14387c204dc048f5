"""Whether the code under test beats a baseline, for the run's table and the report alike."""

from typing import Literal

Standing = Literal["ahead of", "level with", "losing to"]

LEVEL_WITHIN = 0.02


def standing(own_seconds: float, rival_seconds: float) -> Standing:
    if (
        rival_seconds == own_seconds
        or abs(rival_seconds - own_seconds) < LEVEL_WITHIN * own_seconds
    ):
        return "level with"
    return "ahead of" if rival_seconds > own_seconds else "losing to"
