"""Finds how long a call on the CPU takes to get its data back into the caches after a turn.

Another implementation's turn evicts that data. A backward pass over 8 MB read 1,080 us on the first
call of its turn, and needed seven calls to come down to the 180 us of a plain loop.
"""

from orchestrator.runner.sampling.sampler import Sampler

_TRIAL_TURNS = 2  # so that one noisy turn cannot pass for cold caches
_TRIAL_SAMPLES = 16  # over twice the seven calls of the example above
_SLOWEST_SAMPLE = 3e-3  # seconds; the caches are refilled in a small part of a slower one
_WARM_WITHIN = 1.15  # of the fastest sample, which leaves room for noise


def samples_to_discard(samplers: list[Sampler]) -> dict[Sampler, int]:
    """Returns how many samples each sampler should discard at the start of each turn.

    They take a few long turns to find out.
    """
    tried = [each for each in samplers if each.is_on_host and each.sample_seconds < _SLOWEST_SAMPLE]
    if len(samplers) < 2:
        return {}
    turns = [[each.trial_turn(_TRIAL_SAMPLES) for each in tried] for _ in range(_TRIAL_TURNS)]
    return {each: _cold_samples(own) for each, *own in zip(tried, *turns, strict=True)}


def _cold_samples(turns: list[list[float]]) -> int:
    """Returns how many samples come before the first warm one.

    Noise only adds time, so each position counts with its fastest turn.
    """
    by_position = list(map(min, *turns))
    warm = _WARM_WITHIN * min(by_position)
    return next(position for position, seconds in enumerate(by_position) if seconds <= warm)
