"""Asks for the causes of whatever moved in a row, and of nothing else."""

from orchestrator.analysis.causes import in_place
from orchestrator.analysis.causes.explanations import explain, explain_host
from orchestrator.analysis.verdicts.finding import Moves, Time
from orchestrator.protocol.row import Row


def explain_moves(
    base: Row, new: Row, time: Time, others: Moves, host: Moves, ratio: float | None = None
) -> tuple[str, ...]:
    """Lists the causes of whatever moved in a row.

    `others` are the moves in counts and results, and `host` those in host time. `ratio` is the
    time's, if it was measured in pairs.
    """
    of_host = explain_host(base, new) if host.rises or host.falls else ()
    if "in_place" in new:
        has_moved = time.direction in ("slower", "faster")
        found = in_place.explain(base, new, ratio, has_moved) if has_moved or any(others) else ()
        found += of_host
    elif time.direction in ("slower", "faster"):
        found = (*explain(base, new, ratio), *of_host)
    elif any(others) or (time.direction == "unclear" and not of_host):
        found = (*of_host, *explain(base, new, ratio, has_time_moved=False))
    else:
        found = of_host
    return tuple(dict.fromkeys(found))
