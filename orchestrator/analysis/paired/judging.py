"""Judges two rows that were measured side by side. The process pair is the sample."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from orchestrator.analysis.causes.explanations import explain, explain_uncompared
from orchestrator.analysis.stats import stalls
from orchestrator.analysis.stats.noise import log_ratio
from orchestrator.analysis.stats.sequential import LOOKS, Estimate, Prior, estimate, plain_estimate
from orchestrator.analysis.verdicts.accuracy import with_accuracy
from orchestrator.analysis.verdicts.comparability import why_not_comparable
from orchestrator.analysis.verdicts.counts import Counts, counts_of, moves_in_every_pair
from orchestrator.analysis.verdicts.lost_checks import lost_check
from orchestrator.analysis.verdicts.verdict import (
    Outcome,
    Policy,
    Verdict,
    concluded,
    verdict_without_ratio,
    with_regression,
)
from orchestrator.protocol.row import Row

# An unchanged row's interval ends within this of the threshold. With no such room, a change near
# the threshold could never be settled either way. A mean is noisier than a median, and gets more.
_INDIFFERENCE, _MEAN_INDIFFERENCE = 0.01, 0.05
_MEAN_SHARE = 0.2  # of a row's error rate; stalls that matter are large, and need little
_FEWEST_FOR_STALLS, _FEWEST_FOR_SAME_CODE = 4, 3  # pairs, before a change is believed
_MOST_PHASES_NAMED = 3
_MOST_NOISE_OF_SAME_CODE = 0.05
_WIDEST_LOG_RATIO = math.log(1000)  # an interval that is wider says nothing


class Pairs(NamedTuple):
    base: Row
    new: Row
    took_turns: bool  # so that their samples line up one to one
    phases: list[tuple[dict[str, float], dict[str, float]]]  # base's and new's, of each pair
    counts: Sequence[tuple[Counts, Counts]] = ()  # of each pair that was counted, if not the rows'
    prior: Prior | None = None  # of the medians' ratio
    mean_prior: Prior | None = None
    is_same_code: bool = False


class _Finding(NamedTuple):
    """What one figure, the median or the mean, says of a row."""

    what: str
    outcome: Outcome
    change: Estimate
    base_seconds: float


def log_ratios(pairs: Pairs) -> list[float]:
    """New over base, for each pair of processes."""
    processes = zip(pairs.base["samples"], pairs.new["samples"], strict=False)
    if pairs.took_turns:
        return [median(map(log_ratio, base, new)) for base, new in processes]
    return [log_ratio(median(base), median(new)) for base, new in processes]


def mean_log_ratios(base: Row, new: Row) -> list[float]:
    return list(map(log_ratio, base.get("process_means", ()), new.get("process_means", ())))


def judge_pairs(pairs: Pairs, policy: Policy, rows: int) -> Verdict:
    """`rows` is how many are being judged, any of which could raise a false alarm."""
    base, new = pairs.base, pairs.new
    if reason := why_not_comparable(base, new):
        verdict = verdict_without_ratio(new, "inconclusive", reason)
        verdict = replace(verdict, explanations=explain_uncompared(base, new))
    else:
        verdict = _judge_comparable(pairs, policy, rows)
    verdict = with_accuracy(verdict, base, new, policy)
    return concluded(with_regression(verdict, lost_check(base, new), policy), base["id"], policy)


def _judge_comparable(pairs: Pairs, policy: Policy, rows: int) -> Verdict:
    base, new = pairs.base, pairs.new
    claims = 2 * rows if pairs.phases else rows  # the phases share the other half
    time, worst_unseen = _judge_time(pairs, math.log1p(policy.threshold), claims)
    outcome, change = time.outcome, time.change
    reasons = [_time_phrase(time, min(len(base["samples"]), len(new["samples"])))]

    if outcome == "unchanged" and pairs.is_same_code:
        reasons = ["the same code ran on both sides"]

    phases = dict(_risen_phases(pairs, policy.threshold, claims))
    risen = [name for name in phases if phases[name].low > 0]
    risen.sort(key=lambda name: (name.count("."), -phases[name].centre))  # a whole before its parts
    proven = [_phase_phrase(name, phases[name], base) for name in risen[:_MOST_PHASES_NAMED]]
    counts = moves_in_every_pair(pairs.counts or [(counts_of(base), counts_of(new))])
    if rises := counts.rises + proven:
        outcome, reasons = "regressed", rises + (reasons if outcome == "regressed" else [])
    elif phases and outcome == "unchanged":
        outcome, reasons = "inconclusive", [f"phase {next(iter(phases))} may have risen"]
    elif counts.falls and outcome == "unchanged":
        outcome = "improved"

    is_bounded = change.high - change.low < _WIDEST_LOG_RATIO
    return Verdict(
        id=new["id"],
        benchmark=new["benchmark"],
        baseline=new["baseline"],
        verdict=outcome,
        ratio=math.exp(change.centre),
        # Not the new row's own median, which the machine's moods move more than they do the ratio.
        base_seconds=time.base_seconds,
        new_seconds=time.base_seconds * math.exp(change.centre),
        interval=(math.exp(change.low), math.exp(change.high)) if is_bounded else None,
        detectable=math.expm1(change.high - change.centre) if is_bounded else None,
        rules_out=math.expm1(max(worst_unseen, 0)) if outcome == "unchanged" else None,
        reason="; ".join(filter(None, reasons + counts.falls)),
        explanations=() if outcome == "unchanged" else explain(base, new, math.exp(change.centre)),
        accepted=outcome == "regressed" and policy.accepts(new),
    )


def _judge_time(pairs: Pairs, minded: float, claims: int) -> tuple[_Finding, float]:
    """The finding that stands for the row, and the largest rise that either figure leaves open."""
    base, new = pairs.base, pairs.new
    if not ("process_means" in base and "process_means" in new):  # one sample a process
        typical = _judge_median(pairs, minded, claims)
        return typical, typical.change.high
    typical = _judge_median(pairs, minded, claims / (1 - _MEAN_SHARE))
    ratios = mean_log_ratios(base, new)
    outcome, change = _clear_change(ratios, minded, claims / _MEAN_SHARE, pairs.mean_prior)
    if len(ratios) < _FEWEST_FOR_STALLS:  # one pause of the machine could be all of it
        outcome = "inconclusive"
    mean = _Finding(stalls.MEAN_COST, outcome, change, base["mean_seconds"])
    alone = plain_estimate(ratios, prior=pairs.mean_prior)

    gap = change.centre - typical.change.centre
    if outcome == typical.outcome:
        is_larger = abs(change.centre) - abs(typical.change.centre) > _MEAN_INDIFFERENCE
        stands = is_larger and stalls.stalls_differ(base, new)
    elif outcome != "inconclusive":
        stands = abs(gap) > _INDIFFERENCE
    elif typical.outcome == "regressed":  # unless stalls may have been spread over every call
        stands = change.centre < -_MEAN_INDIFFERENCE and stalls.has_stalls(base)
    else:
        hints_at_rise = (
            not pairs.is_same_code
            and alone.low > 0
            and alone.centre > minded
            and gap > _INDIFFERENCE
        )
        # The same code has the same stalls, so there only a rise that shows needs following up.
        doubt = alone.centre if pairs.is_same_code else alone.high
        stands = hints_at_rise or doubt > minded + _MEAN_INDIFFERENCE
    return mean if stands else typical, max(typical.change.high, alone.high)


def _judge_median(pairs: Pairs, minded: float, claims: float) -> _Finding:
    ratios, prior = log_ratios(pairs), pairs.prior
    outcome, change = _clear_change(ratios, minded, claims, prior)
    is_early = bool(prior and prior.looks_early)
    fewest = 1 if is_early else min(LOOKS)
    if pairs.is_same_code and len(ratios) < max(fewest, _FEWEST_FOR_SAME_CODE):
        outcome = "inconclusive"
    # These verdicts raise no alarm, so they are not widened for the other rows and looks.
    alone = plain_estimate(ratios, prior=prior)
    is_near = abs(alone.centre) <= minded and max(alone.high, -alone.low) < minded + _INDIFFERENCE
    if outcome == "inconclusive" and is_near and len(ratios) >= fewest:
        outcome, change = "unchanged", alone
    elif outcome == "inconclusive" and pairs.is_same_code and len(ratios) >= (1 if is_early else 2):
        # Its time need only bear that out: no change beyond the threshold may be likely.
        margin = alone.high - alone.centre
        is_known = is_early or len(ratios) >= fewest or margin < _MOST_NOISE_OF_SAME_CODE / 2
        if is_known and abs(alone.centre) <= minded + min(margin, _MOST_NOISE_OF_SAME_CODE):
            outcome, change = "unchanged", alone
    return _Finding("time", outcome, change, pairs.base["seconds"])


def _clear_change(
    ratios: list[float], minded: float, claims: float, prior: Prior | None
) -> tuple[Outcome, Estimate]:
    change = estimate(ratios, claims, prior)
    if change.low > 0 and change.centre > minded:
        return "regressed", change
    if change.high < 0 and change.centre < -minded:
        return "improved", change
    return "inconclusive", change


def _risen_phases(pairs: Pairs, threshold: float, claims: int) -> Iterator[tuple[str, Estimate]]:
    """The seconds gained by each phase that seems to have gained enough to matter to the row."""
    names = [name for name in pairs.new["phases"] if name in pairs.base["phases"]]
    for name in names:
        gains = [new.get(name, 0) - base.get(name, 0) for base, new in pairs.phases]
        rise = estimate(gains, claims * len(names))
        if rise.centre > threshold * pairs.base["seconds"]:
            yield name, rise


def _time_phrase(time: _Finding, count: int) -> str:
    pairs = f"{count} process pair" + "s" * (count > 1)
    change = f"{abs(math.expm1(time.change.centre)):.1%} over {pairs}"
    subject = f"{time.what} is " * (time.what == stalls.MEAN_COST)
    return {
        "regressed": f"{time.what} rose {change}",
        "improved": f"{time.what} fell {change}",
        "inconclusive": f"{subject}still unclear after {pairs}",
    }.get(time.outcome, "")


def _phase_phrase(name: str, rise: Estimate, base: Row) -> str:
    return f"phase {name} rose {rise.centre / base['phases'][name]:.1%}"
