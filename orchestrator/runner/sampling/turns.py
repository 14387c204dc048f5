"""Samplers take short turns, so that the machine's changes of speed reach all of them alike."""

import math

from orchestrator.analysis.stats import stalls
from orchestrator.analysis.stats.summary import FEWEST_FOR_AN_INTERVAL, median_interval
from orchestrator.protocol.cases import Case, Tag
from orchestrator.runner.sampling import rewarming
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.sampling.pacing import Pacer
from orchestrator.runner.sampling.sampler import Sampler

# A busy host changes speed every few milliseconds, and shorter turns see more of it alike.
_SAMPLES_A_CLOSE_TURN = 3
# A pair that has imported torch goes on until its ratio is this tight.
_COSTLY_PAIR_TIGHTNESS = 0.006
_COSTLY_PAIR_OVERRUN = 3  # or until it has spent this many times the effort's seconds
# A pair takes its host times in many short turns, until they meet the effort or this is spent.
_MOST_HOST_SECONDS = 0.4  # on each side; a new pair of processes takes 3 to 10 s
_SAMPLES_A_HOST_TURN = 2  # after one that is discarded
_DEVICE_TIGHTNESS = 0.003  # processes agree no more closely
_FEWEST_SLOW_SAMPLES = 5  # enough for a median of a call that is too slow for the usual number
_SLOW_OVERRUN = 4  # a call is that slow once it has spent this many times the effort's seconds
_TOO_SLOW_FOR_STALLS = (
    f"too slow to call {stalls.RAREST_STALL} times in a process, so a rare stall could go unseen"
)


def take_samples(samplers: list[Sampler], case: Case, effort: Effort, pacer: Pacer) -> None:
    """Has the samplers take turns until each has enough, and puts its timing in its record."""
    by_tag: dict[Tag, list[Sampler]] = {}
    for sampler in samplers:
        sampler.warm_up(case.spec.options.warmup, effort.warm_up_seconds)
        by_tag.setdefault(sampler.client.tag, []).append(sampler)
    if effort.host_rule:  # a launch's code is back in the caches after one call
        for sampler in samplers:
            sampler.discard_each_turn(1 if len(samplers) > 1 else 0)
    elif case.spec.options.warmup is None:
        discarded = rewarming.samples_to_discard(samplers)
        for members in by_tag.values():  # alike on both sides, so that their samples pair up
            most = max(discarded.get(each, 0) for each in members)
            for sampler in members:
                sampler.discard_each_turn(most)
    plans = {tag: _TurnPlan(members, case, effort) for tag, members in by_tag.items()}

    active = samplers
    while active:
        counts = {tag: plan.next_turn() for tag, plan in plans.items()}
        active = [sampler for sampler in active if counts[sampler.client.tag]]
        for sampler in active:
            sampler.take_turn(counts[sampler.client.tag], pacer)
        active.reverse()  # A B B A, so that a steady drift cancels
    for sampler in samplers:
        timing = sampler.timing(plans[sampler.client.tag].stored)
        sampler.client.update(
            timing=timing if effort.looks_for_stalls else timing._replace(mean=None)
        )


class _TurnPlan:
    """Plans the turns of one implementation on every side.

    All sides get the same blocks and turns, so that their samples pair up.
    """

    def __init__(self, samplers: list[Sampler], case: Case, effort: Effort) -> None:
        self._samplers, self._effort = samplers, effort
        self._fixed = effort.fixed_samples(case)
        calls = min(sampler.calls for sampler in samplers)
        for sampler in samplers:
            sampler.use_block_size(calls)
        self._turn = min(map(Sampler.samples_a_turn, samplers))
        # Another pair of such processes takes seconds, so it pays to get more out of this one.
        is_pair = len(samplers) == 2 and not self._fixed
        has_torch_on_host = samplers[0].client.uses_torch and not samplers[0].is_traced
        self._is_costly_pair = is_pair and (has_torch_on_host or bool(effort.host_rule))
        if samplers[0].is_traced and len(samplers) == 1:  # nothing to pair with, so spare a trace
            self._turn = samplers[0].samples_a_turn(stalls.RAREST_STALL)
        if samplers[0].is_traced and effort.is_open_ended:
            self._turn = min(self._turn, effort.most_samples // 2)
            self._effort = effort._replace(
                fewest_samples=max(2 * self._turn, FEWEST_FOR_AN_INTERVAL),
                tightness=_DEVICE_TIGHTNESS,
            )
        if self._is_costly_pair:
            close = _SAMPLES_A_HOST_TURN if effort.host_rule else _SAMPLES_A_CLOSE_TURN
            self._turn = min(self._turn, close)
        self._turn = max(self._turn, samplers[0].discarded)  # or most calls would be wasted
        self.stored = 0  # how many of the samples the row holds
        self._log_ratios: list[float] = []
        self._stall_samples: int | None = None  # yet to take, once the median is known

    def next_turn(self) -> int:
        """Returns how many samples each sampler takes next, or 0 once they have finished."""
        taken = len(self._samplers[0].samples)
        if self._stall_samples is None and taken > 0 and self._has_enough():
            self._stall_samples = self._plan_stall_search(taken)
        if self._stall_samples is not None:
            turn = min(sampler.samples_a_turn(self._stall_samples) for sampler in self._samplers)
            turn = min(max(turn, self._samplers[0].discarded), self._stall_samples)
            self._stall_samples -= turn
            return turn
        if self._is_costly_pair:
            return self._turn
        return min(self._turn, (self._fixed or self._effort.most_samples) - taken)

    def _plan_stall_search(self, taken: int) -> int:
        """Returns how many more samples are needed to meet the rarest stall.

        It aims to meet it twice, which tells it from an accident, or once if that takes too long.
        If that does too, the row gets a caveat.
        """
        self.stored = taken
        if not self._effort.looks_for_stalls:
            return 0
        seconds_a_sample = max(sampler.spent for sampler in self._samplers) / taken
        once, twice = self._effort.stall_seconds, self._effort.second_stall_seconds
        for calls, seconds in (
            (2 * stalls.RAREST_STALL, min(once, twice)),
            (stalls.RAREST_STALL, once),
        ):
            missing = math.ceil(calls / self._samplers[0].calls) - taken
            if missing * seconds_a_sample <= seconds:
                return max(missing, 0)
        for sampler in self._samplers:
            sampler.client.caveat(_TOO_SLOW_FOR_STALLS)
        return 0

    def _has_enough(self) -> bool:
        has_enough = all(
            _has_enough(sampler, self._fixed, self._effort) for sampler in self._samplers
        )
        if not self._is_costly_pair:
            return has_enough
        # Samples of one turn rise and fall together, so the turn is the unit.
        first, second = (sum(sampler.samples[-self._turn :]) + 1e-12 for sampler in self._samplers)
        self._log_ratios.append(math.log(second / first))
        low, high = median_interval(self._log_ratios)
        if rule := self._effort.host_rule:
            is_level = max(high, -low) < math.log(rule.level_ratio)  # either may have gone first
            is_known = is_level or high - low <= 2 * self._effort.tightness
            has_turns = len(self._log_ratios) >= rule.fewest_turns
            is_spent = self._samplers[0].spent > _MOST_HOST_SECONDS
            return has_enough and (is_spent or (has_turns and is_known))
        is_spent = self._samplers[0].spent > _COSTLY_PAIR_OVERRUN * self._effort.seconds
        return has_enough and (is_spent or high - low <= 2 * _COSTLY_PAIR_TIGHTNESS)


def _has_enough(sampler: Sampler, fixed: int | None, effort: Effort) -> bool:
    count = len(sampler.samples)
    if fixed:
        return count >= fixed
    if count < effort.fewest_samples:
        fewest = _FEWEST_SLOW_SAMPLES
        if sampler.is_traced and effort.is_open_ended:  # one pair is judged by its own interval
            fewest = FEWEST_FOR_AN_INTERVAL
        return count >= fewest and sampler.spent > _SLOW_OVERRUN * effort.seconds
    if count >= effort.most_samples or sampler.spent >= effort.seconds:
        return True
    low, high = median_interval(sampler.samples)
    return high - low <= effort.tightness * (high + low)
