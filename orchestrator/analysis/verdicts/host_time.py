"""Finds whether a call's host time moved by enough to matter."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.analysis.causes.cause import duration
from orchestrator.analysis.paired import priors
from orchestrator.analysis.stats.noise import log_ratio
from orchestrator.analysis.stats.sequential import ERROR_RATE, Prior, plain_estimate
from orchestrator.analysis.verdicts.finding import Move, Moves
from orchestrator.protocol.row import Row


class _Limit(NamedTuple):
    """The least change that matters. A change must exceed both the share and the seconds."""

    share: float
    seconds: float


# A device guard that Liger added to each call cost 18%, or 12 us.
_ON_GPU = _Limit(0.1, 2e-6)
# With no GPU it is not known whether the device's own time would hide the host's.
_WITH_NO_GPU = _Limit(0.5, 20e-6)
# Processes that do not take turns differ by 15%, and a busy neighbour can nearly halve one's speed.
_APART = _Limit(1.0, 20e-6)
# Where the code is the same, or the sides took no turns, only a larger ratio is looked into.
_BEYOND_USUAL_CHANCE = 1.5
# One pair has read 1.55 for a Liger backward pass whose change had no effect.
_BELIEVED_AT_ONCE = 2.5
_FEWEST_PAIRS = 2  # since one process can be unlucky in its memory layout
_FEWEST_FOR_SAME_CODE = 3  # where a rise is more often chance
# A share of the limit. With noise of 5%, one unchanged row in fifteen reads more than this.
_WORTH_ANOTHER_PAIR = 0.8
# From here on the best estimate decides, or a rise right at the limit would never be settled.
MOST_PAIRS = 4


class Pairing(NamedTuple):
    """How the two sides' host times were taken."""

    claims: int = 1  # the number of rows in the run, which the false-alarm rate is divided by
    took_turns: bool = True
    is_same_code: bool = False  # in Python and on the device
    is_provisional: bool = False  # one pair must do
    prior: Prior = priors.assumed_of_host()  # if they took turns
    # Of each pair, from samples that were taken in turns. Without them, the rows' medians serve.
    log_ratios: Sequence[float] = ()


def log_ratios(base: Row, new: Row) -> list[float]:
    """Gives the log of NEW's host time over BASE's, for each pair of processes."""
    return list(map(log_ratio, *(row.get("process_host_seconds", ()) for row in (base, new))))


def side_by_side(base: Row, new: Row, threshold: float, pairing: Pairing) -> Moves:
    """Judges the host times of two rows that were measured in pairs of processes.

    A rise that the device's time hides does not count. A doubt among the moves means that one more
    pair could tell.
    """
    took_turns, is_same_code = pairing.took_turns, pairing.is_same_code
    if not (ratios := [*pairing.log_ratios] or log_ratios(base, new)):
        return Moves()
    prior = pairing.prior if took_turns else priors.of_host_apart()
    likely = plain_estimate(ratios, prior=prior)
    certain = plain_estimate(ratios, ERROR_RATE / pairing.claims, prior)
    before = base["host_seconds"]
    after = before * math.exp(likely.centre)
    limit = _limit(new, threshold)
    most, least = _bounds(before, limit)

    factor = math.exp(abs(likely.centre))
    if (is_same_code or not took_turns) and factor <= _BEYOND_USUAL_CHANCE:
        return Moves()  # chance explains it, and to look again would cost a script a whole run
    fewest = _fewest_pairs(pairing, factor)
    is_last = len(ratios) >= MOST_PAIRS
    if likely.high < least and not is_same_code and before > base["seconds"]:
        return Moves(falls=(move(before, after, "fell"),))
    if after <= new["seconds"] or (likely.centre if is_last else likely.high) <= most:
        return Moves()
    if len(ratios) >= fewest and certain.low > 0 and (is_last or likely.low > most):
        return Moves(rises=(move(before, after, "rose"),))
    if likely.centre <= _WORTH_ANOTHER_PAIR * most:
        return Moves()
    return Moves(doubts=(move(before, after, "may have risen"),))


def _fewest_pairs(pairing: Pairing, factor: float) -> int:
    """Gives the pairs that it takes to believe a change of this many times."""
    if pairing.is_same_code:
        return _FEWEST_FOR_SAME_CODE
    return 1 if factor > _BELIEVED_AT_ONCE or pairing.is_provisional else _FEWEST_PAIRS


def since(base: Row, new: Row, threshold: float) -> Moves:
    """Judges the host times of two stored runs.

    Only a very large rise can be told from a change in the machine's speed.
    """
    before, after = base.get("host_seconds"), new.get("host_seconds")
    if not (before and after) or after <= new["seconds"]:
        return Moves()
    change = log_ratio(before, after)
    if change <= _bounds(before, _limit(new, threshold))[0]:
        return Moves()
    if change > _bounds(before, _APART)[0]:
        return Moves(rises=(move(before, after, "rose"),))
    return Moves(doubts=(move(before, after, "may have risen"),))


def _limit(new: Row, threshold: float) -> _Limit:
    usual = _WITH_NO_GPU if new["timer"] == "compile-only" else _ON_GPU
    return usual._replace(share=max(usual.share, threshold))


def _bounds(before: float, limit: _Limit) -> tuple[float, float]:
    """Gives the log ratios above which a time has risen, and below which it has fallen."""
    most = max(math.log1p(limit.share), log_ratio(before, before + limit.seconds))
    least = min(-math.log1p(limit.share), log_ratio(before, before - limit.seconds))
    return most, least


def move(before: float, after: float, verb: str) -> Move:
    text = f"host time {verb} from {duration(before)} to {duration(after)}"
    return Move("host", before, after, text, is_exact=False)
