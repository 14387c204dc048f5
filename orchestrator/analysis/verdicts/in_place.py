"""What a row that was timed in place can show, given how often it ran and at which sizes.

A test runs once, cold, and at toy sizes. A change that is much faster at real sizes may add two
launches there, and so read a fifth slower. Such a row is judged only by what is certain.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from orchestrator.analysis.verdicts.counts import counts_of, moves_in_every_pair
from orchestrator.analysis.verdicts.finding import Move, Moves
from orchestrator.protocol.row import Row


class _Floor(NamedTuple):
    """The allowances that a row which ran once must exceed, all together, to count as changed."""

    share: float  # of BASE's time
    seconds: float
    toy_seconds: float  # a launch that takes less is bound by latency, and not by its work
    toy_allowance: float  # that such launches may gain together, for each launch of BASE's
    first_use: float  # for each operator that BASE does not use, whose first call loads its code


# On an H200, one launch of 5 to 50 us differed by up to 5.9% between processes. Liger's layer norm
# became up to 58% faster at real sizes, and up to 15 us slower in its tests.
_ON_DEVICE = _Floor(0.05, 20e-6, 20e-6, 5e-6, 0.0)
_ON_HOST = _Floor(0.2, 200e-6, 100e-6, 20e-6, 300e-6)
# A peak must move by both of these. A trace shows the blocks that the allocator hands out, which
# depend on what came before.
_LEAST_MEMORY_SHARE = 0.1
_LEAST_MEMORY_BYTES = 2**20


def ran_once(base: Row, new: Row) -> bool:
    """Whether these are rows of a program that give one sample in a process."""
    if "in_place" not in new:
        return False
    if new["timer"] == "compile-only":
        return new["in_place"]["repeats"] < 2
    return any(len(row["samples"][0]) < 2 for row in (base, new))


def resolution(base: Row, new: Row, threshold: float) -> float:
    """Gives the least change in time that counts for these rows, as a share of BASE's time."""
    if not ran_once(base, new) or not base["seconds"]:
        return threshold
    floor = _ON_DEVICE if new["in_place"]["basis"] == "device" else _ON_HOST
    (base_seconds, base_calls), (new_seconds, new_calls) = _by_name(base), _by_name(new)
    toys = [
        name
        for name in base_calls | new_calls
        if base_seconds[name] <= floor.toy_seconds * base_calls[name]
        and new_seconds[name] <= floor.toy_seconds * new_calls[name]
    ]
    toy_rise = sum(new_seconds[name] - base_seconds[name] for name in toys)
    excused = min(max(toy_rise, 0.0), floor.toy_allowance * base_calls.total())
    excused += floor.seconds + floor.first_use * len(new_calls.keys() - base_calls.keys())
    return max(threshold, floor.share + excused / base["seconds"])


def meaningful_moves(counts: Moves, base: Row, new: Row) -> Moves:
    """Drops the moves in counts that a row which was timed in place cannot prove.

    The counts of one cold call include its warm-up. Other rows keep all their moves.
    """
    if "in_place" not in new:
        return counts
    if not ran_once(base, new):
        return counts.only(_is_beyond_chance)
    # A gain at real sizes may pay for any other count, and toy sizes cannot show one.
    certain = ["spill_bytes"] if new["timer"] == "compile-only" else []
    if "host_seconds" in base and "host_seconds" in new:  # so their counts are a warm call's
        certain.append("syncs")
    counts = moves_in_every_pair([(counts_of(base), counts_of(new))])
    return counts.only(lambda move: move.quantity in certain)


def _is_beyond_chance(move: Move) -> bool:
    least = max(_LEAST_MEMORY_SHARE * move.before, _LEAST_MEMORY_BYTES)
    return move.quantity != "peak_bytes" or abs(move.after - move.before) > least


def _by_name(row: Row) -> tuple[dict[str, float], Counter[str]]:
    """Sums a row's seconds and its calls for each kernel's name."""
    seconds: dict[str, float] = defaultdict(float)
    calls: Counter[str] = Counter()
    for kernel in row.get("kernel_details", ()):
        seconds[kernel["name"]] += kernel.get("seconds") or 0.0
        calls[kernel["name"]] += kernel.get("calls", 1)
    return seconds, calls
