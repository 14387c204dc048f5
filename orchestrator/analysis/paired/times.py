"""Compares the times of two rows that were measured side by side. A process pair is one sample."""

import math
from collections.abc import Iterator, Sequence
from statistics import median, median_low
from typing import NamedTuple

from orchestrator.analysis.paired.priors import needs_confirming
from orchestrator.analysis.stats import stalls
from orchestrator.analysis.stats.noise import log_ratio
from orchestrator.analysis.stats.sequential import LOOKS, Estimate, Prior, estimate, plain_estimate
from orchestrator.analysis.verdicts.counts import Counts, was_tuned_otherwise
from orchestrator.analysis.verdicts.finding import SMALLEST_GAIN, Direction, Gain, Time
from orchestrator.protocol.catalog import REPEATED
from orchestrator.protocol.row import Row

# An unchanged row's interval ends within this of the threshold. With no such room, a change near
# the threshold could never be settled either way.
_INDIFFERENCE = 0.01
_MEAN_INDIFFERENCE = 0.05  # a mean is noisier than a median
_MEAN_SHARE = 0.2  # of a row's error rate; stalls that matter are large, and need little
_FEWEST_FOR_STALLS = 4  # pairs; in fewer, one pause of the machine could be the whole change
_FEWEST_FOR_SAME_CODE = 3  # pairs, since a change in the same code is more often chance
# Beside other processes on the card, one pair has read 20% for a kernel of 2 us that was level.
# Most of two or more pairs must show a smaller rise than this there.
_MOST_LUCK_ON_A_SHARED_CARD = math.log(1.5)
# There, every step of a program is interrupted, and two pairs of the same code have read 36%.
_FEWEST_IN_PLACE_ON_A_SHARED_CARD = 4
_MOST_PHASES_NAMED = 3  # so that the reason stays one line
# The most of its margin of error that excuses a change in the same code. With no cap, a noisy row
# could be called unchanged whatever it read.
_MOST_NOISE_OF_SAME_CODE = 0.05
_WIDEST_LOG_RATIO = math.log(1000)  # an interval that is wider says nothing


class Pairs(NamedTuple):
    """A row on each side, with what is known about the process pairs that measured it."""

    base: Row
    new: Row
    took_turns: bool  # so that their samples line up one to one
    phases: list[tuple[dict[str, float], dict[str, float]]]  # base's and new's, of each pair
    counts: Sequence[tuple[Counts, Counts]] = ()  # of each pair that was counted, if not the rows'
    prior: Prior | None = None  # of the medians' ratio
    mean_prior: Prior | None = None
    is_same_code: bool = False  # as far as the row's timer sees, which may be only its kernels
    is_same_python: bool = False
    awaits_tuning: bool = False  # its only pair ran configs that a side may yet give up


class _Figure(NamedTuple):
    """What one figure, the median or the mean, says of a row."""

    what: str
    direction: Direction
    change: Estimate
    base_seconds: float


def after_tuning(pairs: Pairs) -> Pairs:
    """Leaves out the first pair if the sides' autotuners chose differently in it.

    By the second, each side has tried the other's config, so that luck no longer tells them apart.
    """
    if not was_tuned_otherwise(pairs.base, pairs.new):
        return pairs
    if len(pairs.new["samples"]) < 2:
        return pairs._replace(awaits_tuning=True)
    base, new = pairs.base.copy(), pairs.new.copy()
    for row in (base, new):
        row["samples"] = row["samples"][1:]
        if "process_means" in row:
            row["process_means"] = row["process_means"][1:]
    return pairs._replace(base=base, new=new)


def log_ratios(pairs: Pairs) -> list[float]:
    """Gives the log of NEW's median time over BASE's, for each pair of processes."""
    processes = zip(pairs.base["samples"], pairs.new["samples"], strict=False)
    if pairs.took_turns:
        return [median(map(log_ratio, base, new)) for base, new in processes]
    return [log_ratio(median(base), median(new)) for base, new in processes]


def mean_log_ratios(base: Row, new: Row) -> list[float]:
    """Gives the log of NEW's mean time over BASE's, for each pair of processes."""
    return list(map(log_ratio, base.get("process_means", ()), new.get("process_means", ())))


def compare_times(pairs: Pairs, threshold: float, rows: int) -> tuple[Time, float]:
    """Judges how a row's time moved, and returns that with BASE's seconds.

    Those are its median or its mean, whichever decided. `rows` is the number of rows in the run,
    which the false-alarm rate is divided by.
    """
    claims = 2 * rows if pairs.phases else rows  # the phases share the other half
    figure, worst_unseen = _judge_time(pairs, math.log1p(threshold), claims)
    direction, text = _with_phases(figure, pairs, threshold, claims)
    change = figure.change
    is_bounded = change.high - change.low < _WIDEST_LOG_RATIO
    time = Time(
        direction=direction,
        gain=_gain(direction, pairs, threshold, claims),
        ratio=math.exp(change.centre),
        interval=(math.exp(change.low), math.exp(change.high)) if is_bounded else None,
        detectable=math.expm1(change.high - change.centre) if is_bounded else None,
        rules_out=math.expm1(max(worst_unseen, 0)) if direction == "same" else None,
        text=text,
    )
    return time, figure.base_seconds


def _with_phases(
    figure: _Figure, pairs: Pairs, threshold: float, claims: int
) -> tuple[Direction, str]:
    """Gives the row's direction and phrase. A risen phase counts, even if the total hides it."""
    whole = _time_phrase(figure, min(len(pairs.base["samples"]), len(pairs.new["samples"])))
    phases = dict(_risen_phases(pairs, threshold, claims))
    risen = [name for name in phases if phases[name].low > 0]
    risen.sort(key=lambda name: (name.count("."), -phases[name].centre))  # a whole before its parts
    proven = [_phase_phrase(name, phases[name], pairs.base) for name in risen[:_MOST_PHASES_NAMED]]
    if proven:
        return "slower", "; ".join([*proven, whole] if figure.direction == "slower" else proven)
    if phases and figure.direction == "same":
        return "unclear", f"phase {next(iter(phases))} may have risen"
    return figure.direction, whole


def _gain(direction: Direction, pairs: Pairs, threshold: float, claims: int) -> Gain:
    """Says whether the time fell by enough to pay for a count, even if by under the threshold."""
    if direction in ("faster", "slower"):
        return "clear" if direction == "faster" else "none"
    least, ratios = math.log1p(min(threshold, SMALLEST_GAIN)), log_ratios(pairs)
    if direction == "same" and _clear_change(ratios, least, claims, pairs.prior)[0] == "faster":
        return "clear"
    likely = plain_estimate(ratios, prior=pairs.prior)
    best_case = likely.centre if direction == "same" else likely.low
    return "possible" if best_case < -least else "none"


def _judge_time(pairs: Pairs, threshold: float, claims: int) -> tuple[_Figure, float]:
    """Gives the figure that decides the row, and the largest rise that either leaves open.

    `threshold` is a log ratio, here and below.
    """
    base, new = pairs.base, pairs.new
    if not ("process_means" in base and "process_means" in new):  # one sample a process
        typical = _judge_median(pairs, threshold, claims)
        return typical, typical.change.high
    typical = _judge_median(pairs, threshold, claims / (1 - _MEAN_SHARE))
    ratios = mean_log_ratios(base, new)
    direction, change = _clear_change(ratios, threshold, claims / _MEAN_SHARE, pairs.mean_prior)
    if len(ratios) < _FEWEST_FOR_STALLS:
        direction = "unclear"
    mean = _Figure(stalls.MEAN_COST, direction, change, base["mean_seconds"])
    alone = plain_estimate(ratios, prior=pairs.mean_prior)
    deciding = mean if _mean_decides(pairs, mean, typical, alone, threshold) else typical
    return deciding, max(typical.change.high, alone.high)


def _mean_decides(
    pairs: Pairs, mean: _Figure, typical: _Figure, alone: Estimate, threshold: float
) -> bool:
    """Whether the mean shows something that the median, `typical`, misses, such as new stalls.

    `alone` is the mean's estimate, not widened for the other rows and looks.
    """
    gap = mean.change.centre - typical.change.centre
    if mean.direction == typical.direction:
        is_larger = abs(mean.change.centre) - abs(typical.change.centre) > _MEAN_INDIFFERENCE
        return is_larger and stalls.stalls_differ(pairs.base, pairs.new)
    if mean.direction != "unclear":
        return abs(gap) > _INDIFFERENCE
    if typical.direction == "slower":  # unless stalls may have been spread over every call
        return mean.change.centre < -_MEAN_INDIFFERENCE and stalls.has_stalls(pairs.base)
    if pairs.is_same_code:  # it has the same stalls, so only a rise that shows needs following up
        return median_low(mean_log_ratios(pairs.base, pairs.new)) > threshold + _MEAN_INDIFFERENCE
    hints_at_rise = alone.low > 0 and alone.centre > threshold and gap > _INDIFFERENCE
    return hints_at_rise or alone.high > threshold + _MEAN_INDIFFERENCE


def _judge_median(pairs: Pairs, threshold: float, claims: float) -> _Figure:
    """Judges the pairs' medians. Rows with the same code need less evidence to be level."""
    ratios, prior = log_ratios(pairs), pairs.prior
    direction, change = _clear_change(ratios, threshold, claims, prior)
    is_early = bool(prior and prior.looks_early)
    fewest = 1 if is_early else min(LOOKS)
    is_unconfirmed = is_early and needs_confirming(change.centre, len(ratios))
    if pairs.is_same_code and (is_unconfirmed or len(ratios) < max(fewest, _FEWEST_FOR_SAME_CODE)):
        direction = "unclear"
    if direction == "slower" and _could_be_luck(pairs, ratios, change.centre, threshold):
        direction = "unclear"
    # These verdicts raise no alarm, so they are not widened for the other rows and looks.
    undisturbed = _undisturbed(ratios, threshold) if pairs.is_same_code and is_early else ratios
    alone = plain_estimate(undisturbed, prior=prior)
    is_near = (
        abs(alone.centre) <= threshold and max(alone.high, -alone.low) < threshold + _INDIFFERENCE
    )
    is_level = (is_near and len(ratios) >= fewest) or (
        pairs.is_same_code and _bears_out_same_code(alone, len(ratios), is_early, threshold)
    )
    if direction == "unclear" and is_level:
        direction, change = "same", alone
    if pairs.awaits_tuning:
        direction = "unclear"
    return _Figure("time", direction, change, pairs.base["seconds"])


def _undisturbed(ratios: list[float], threshold: float) -> list[float]:
    """Gives the level pairs if they are at least half of all, and otherwise all.

    The same code cannot have moved in only some pairs. One that another process has disturbed
    would otherwise keep the row unclear, and a script running, for a dozen more.
    """
    level = [each for each in ratios if abs(each) <= threshold]
    return level if 2 * len(level) >= len(ratios) else ratios


def _bears_out_same_code(change: Estimate, count: int, is_early: bool, threshold: float) -> bool:
    """Whether `count` pairs of the same code make no change beyond the threshold likely."""
    if count < (1 if is_early else 2):
        return False
    margin = change.high - change.centre
    is_known = is_early or count >= min(LOOKS) or margin < _MOST_NOISE_OF_SAME_CODE / 2
    return is_known and abs(change.centre) <= threshold + min(margin, _MOST_NOISE_OF_SAME_CODE)


def _could_be_luck(pairs: Pairs, ratios: list[float], rise: float, threshold: float) -> bool:
    """Whether another process could explain a rise that the usual noise cannot."""
    is_shared = pairs.new["environment"].get("other_gpu_processes")
    may_be_a_neighbour = is_shared and rise < _MOST_LUCK_ON_A_SHARED_CARD
    # Minutes can pass between sides that take no turns, and a neighbour can double a long kernel.
    is_apart = pairs.new["measure"] in REPEATED and not pairs.took_turns
    if not (may_be_a_neighbour or is_apart):
        return False
    is_interrupted = may_be_a_neighbour and "in_place" in pairs.new
    fewest = _FEWEST_IN_PLACE_ON_A_SHARED_CARD if is_interrupted else 2
    return len(ratios) < fewest or median_low(ratios) <= threshold


def _clear_change(
    ratios: list[float], threshold: float, claims: float, prior: Prior | None
) -> tuple[Direction, Estimate]:
    """Gives the direction of a change that is certain and exceeds the threshold, or "unclear"."""
    change = estimate(ratios, claims, prior)
    if change.low > 0 and change.centre > threshold:
        return "slower", change
    if change.high < 0 and change.centre < -threshold:
        return "faster", change
    return "unclear", change


def _risen_phases(pairs: Pairs, threshold: float, claims: int) -> Iterator[tuple[str, Estimate]]:
    """Yields each phase that seems to have risen enough to matter, with its rise in seconds."""
    names = [name for name in pairs.new["phases"] if name in pairs.base["phases"]]
    for name in names:
        rises = [new.get(name, 0) - base.get(name, 0) for base, new in pairs.phases]
        rise = estimate(rises, claims * len(names))
        if rise.centre > threshold * pairs.base["seconds"]:
            yield name, rise


def process_pairs(count: int) -> str:
    return "1 process pair" if count == 1 else f"{count} process pairs"


def _time_phrase(time: _Figure, count: int) -> str:
    pairs = process_pairs(count)
    change = f"{abs(math.expm1(time.change.centre)):.1%} over {pairs}"
    subject = f"{time.what} is " if time.what == stalls.MEAN_COST else ""
    return {
        "slower": f"{time.what} rose {change}",
        "faster": f"{time.what} fell {change}",
        "unclear": f"{subject}still unclear after {pairs}",
    }.get(time.direction, "")


def _phase_phrase(name: str, rise: Estimate, base: Row) -> str:
    return f"phase {name} rose {rise.centre / base['phases'][name]:.1%}"
