"""Compares the times of two rows that were timed in place, where each pair costs a whole run."""

import math
from dataclasses import replace
from statistics import median

from orchestrator.analysis.paired.times import Pairs, compare_times, log_ratios, process_pairs
from orchestrator.analysis.stats.noise import log_ratio
from orchestrator.analysis.stats.sequential import Prior
from orchestrator.analysis.verdicts import host_time
from orchestrator.analysis.verdicts.finding import Direction, Gain, Moves, Time
from orchestrator.analysis.verdicts.in_place import ran_once, resolution
from orchestrator.protocol.row import Row

# The noise of the ratio between two processes. A training step's device time repeats to 0.15% on an
# H200, and its kernels of 5 us or more to 0.2%, but one that is shorter only to 0.9%.
_DEVICE_DEVIATION = 0.005
_DEVICE_SECONDS = 50e-9  # the timestamps' error, which matters for short rows
_DEVICE_WEIGHT = 12
_HOST_DEVIATION = 0.02  # about twice what processes that take turns show on a quiet host
_APART_DEVIATION = 0.15  # processes that do not take turns differ by this much
_HOST_WEIGHT = 8  # less than the device's, since hosts differ more in their noise
_MEAN_OVER_MEDIAN = 2  # in noise, since outliers move a mean
# The standard error of a normal sample's median is this times its median absolute deviation, over
# the root of the count: 1.2533 * 1.4826.
_ERROR_OF_A_MEDIAN = 1.858

# Pairs before a change on the host is believed, since a process can be unlucky in its layout.
_FEWEST_ON_HOST = 3
_FEWEST_IF_LARGE = 2
_LARGE = math.log(1.5)  # far beyond what a layout does
_NOTABLE = math.log(1.1)  # an unclear change that is worth more runs, though a count has decided
_WITHIN_HOST_NOISE = math.log(1.03)  # too near the assumed noise for a few more runs to prove

# For a row that runs once, the pairs that must agree on a change. The host is the noisier.
_AGREEING_ON_DEVICE = 2
_AGREEING_ON_HOST = 4
_AGREEING_IF_TWICE = 3  # on the host, if each of them shows twice the limit
_PAIRS_A_DISSENT = 5  # one pair in this many may disagree, as an outlier would

# A test's host time must rise by the sum of these, since at toy sizes every call waits for the
# host. Liger's layer norm took 12% more host time to become up to 58% faster, and two more launches
# take some 30 us.
_TEST_HOST_SHARE = 0.5
_TEST_HOST_SECONDS = 100e-6
_AT_THESE_SIZES = "this holds for the test's own sizes"


def with_priors(pairs: Pairs) -> Pairs:
    """Returns the pairs with the noise that is assumed for a row that was timed in place."""
    base, new = pairs.base, pairs.new
    if new["in_place"]["basis"] == "device":
        timestamps = _DEVICE_SECONDS / max(base["seconds"], _DEVICE_SECONDS)
        deviation, weight = math.hypot(_DEVICE_DEVIATION, timestamps), _DEVICE_WEIGHT
    else:
        deviation, weight = _HOST_DEVIATION if pairs.took_turns else _APART_DEVIATION, _HOST_WEIGHT
    prior = Prior(math.hypot(deviation, _sampling_error(pairs)), weight, looks_early=True)
    mean_prior = prior._replace(deviation=_MEAN_OVER_MEDIAN * prior.deviation)
    return pairs._replace(prior=prior, mean_prior=mean_prior)


def compare(
    pairs: Pairs, threshold: float, rows: int, is_provisional: bool = False
) -> tuple[Time, float]:
    """Judges the row's time, and returns that with BASE's seconds, as `compare_times` does.

    With `is_provisional`, one pair must be enough.
    """
    if ran_once(pairs.base, pairs.new):
        return _judge_by_vote(pairs, threshold, is_provisional), pairs.base["seconds"]
    time, base_seconds = compare_times(pairs, threshold, rows)
    count = len(log_ratios(pairs))
    fewest = _FEWEST_IF_LARGE if abs(math.log(time.ratio or 1)) > _LARGE else _FEWEST_ON_HOST
    is_early = pairs.new["in_place"]["basis"] != "device" and count < fewest and not is_provisional
    if is_early and time.direction in ("slower", "faster"):
        gain: Gain = "possible" if time.direction == "faster" else "none"
        time = replace(time, direction="unclear", gain=gain, text=_phrase("unclear", 0.0, count))
    return time, base_seconds


def is_a_test(row: Row) -> bool:
    return "in_place" in row and row["in_place"]["kind"] == "test"


def host_moves_of_test(base: Row, new: Row, threshold: float, is_provisional: bool) -> Moves:
    """Judges the time that a test's warm calls spent in the project's code.

    A rise counts only if every pair shows it.
    """
    if not (ratios := host_time.log_ratios(base, new)):
        return Moves()
    before = base["host_seconds"]
    after = before * math.exp(median(ratios))
    limit = math.log1p(max(threshold, _TEST_HOST_SHARE + _TEST_HOST_SECONDS / before))
    is_hidden = new["in_place"]["basis"] == "device" and after <= new["seconds"]
    if is_hidden or min(ratios) <= limit:
        return Moves()
    is_twice = min(ratios) > 2 * limit
    if is_provisional or len(ratios) >= (_FEWEST_IF_LARGE if is_twice else _FEWEST_ON_HOST):
        return Moves(rises=(host_time.move(before, after, "rose"),))
    return Moves(doubts=(host_time.move(before, after, "may have risen"),))


def is_too_early(new: Row, time: Time) -> bool:
    """Whether the time seems to have moved a lot, but has too few pairs yet to be believed."""
    is_large = time.direction == "unclear" and abs(math.log(time.ratio or 1)) > _NOTABLE
    return "in_place" in new and is_large and len(new["samples"]) < _AGREEING_ON_HOST


def is_level_enough(new: Row, time: Time) -> bool:
    """Whether a row on the host is so near to no change that more runs could hardly prove one."""
    is_on_host = "in_place" in new and new["in_place"]["basis"] != "device"
    is_near = abs(math.log(time.ratio or 1)) < _WITHIN_HOST_NOISE
    return is_on_host and is_near and len(new["samples"]) >= _AGREEING_ON_HOST


def _judge_by_vote(pairs: Pairs, threshold: float, is_provisional: bool) -> Time:
    """Judges a row that runs once in each process, by how many pairs agree.

    One cold sample has outliers of any size, so nothing is averaged.
    """
    ratios, on_device = log_ratios(pairs), pairs.new["in_place"]["basis"] == "device"
    least = resolution(pairs.base, pairs.new, threshold)
    limit, centre = math.log1p(least), median(ratios)
    agreeing = [each for each in ratios if math.copysign(1, centre) * each > limit]
    if is_provisional:
        needed = 1
    elif on_device:
        needed = _AGREEING_ON_DEVICE if centre > 0 else 1
    else:
        is_twice = all(abs(each) > 2 * limit for each in agreeing)
        needed = _AGREEING_IF_TWICE if is_twice and not pairs.is_same_code else _AGREEING_ON_HOST
    # The median of an even split lies between its halves, where it would hide a real slowdown.
    is_level = abs(centre) <= limit and 2 * sum(each > limit for each in ratios) < len(ratios)
    # Whether a fall is large enough to be called one is not worth more runs of the whole program.
    is_level |= max(ratios) <= limit and len(ratios) >= _AGREEING_ON_HOST
    direction: Direction = "unclear"
    if len(agreeing) >= max(needed, len(ratios) - len(ratios) // _PAIRS_A_DISSENT):
        direction = "slower" if centre > 0 else "faster"
    elif is_level and (on_device or pairs.is_same_code or len(ratios) > 1 or is_provisional):
        direction = "same"
    sizes = _AT_THESE_SIZES if pairs.new["in_place"]["kind"] == "test" else ""
    return Time(
        direction=direction,
        gain="clear" if direction == "faster" else "none",
        ratio=math.exp(centre),
        detectable=least,
        rules_out=least if direction == "same" else None,
        text="; ".join(filter(None, [_phrase(direction, centre, len(ratios)), sizes])),
    )


def _phrase(direction: Direction, change: float, count: int) -> str:
    pairs = process_pairs(count)
    return {
        "slower": f"time rose {math.expm1(change):.1%} over {pairs}",
        "faster": f"time fell {-math.expm1(change):.1%} over {pairs}",
        "unclear": f"still unclear after {pairs}",
    }.get(direction, "")


def _sampling_error(pairs: Pairs) -> float:
    """Estimates the standard error of one pair's ratio, from its steps' ratios.

    Steps may differ in size, but the same ones do so on both sides.
    """
    errors = []
    for base, new in zip(pairs.base["samples"], pairs.new["samples"], strict=False):
        ratios = list(map(log_ratio, base, new))
        centre = median(ratios)
        errors.append(median(abs(each - centre) for each in ratios) / math.sqrt(len(ratios)))
    return _ERROR_OF_A_MEDIAN * median(errors)
