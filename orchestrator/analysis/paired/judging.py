"""Makes the finding for two rows that were measured side by side."""

from collections.abc import Callable
from dataclasses import replace

from orchestrator.analysis.causes.cause import duration
from orchestrator.analysis.causes.explanations import explain_uncompared
from orchestrator.analysis.paired.times import Pairs, compare_times
from orchestrator.analysis.verdicts import comparability, in_place
from orchestrator.analysis.verdicts.accuracy import error_moves
from orchestrator.analysis.verdicts.counts import (
    counts_of,
    moves_in_every_pair,
    without_tuning_noise,
)
from orchestrator.analysis.verdicts.explaining import explain_moves
from orchestrator.analysis.verdicts.finding import Finding, Gap, Moves, Time, joined, of_two_rows
from orchestrator.analysis.verdicts.lost_checks import check_moves
from orchestrator.protocol.row import Row

# Two wall times that did not take turns, one of them under a tracer, agree no better than this.
_CLEARLY_LESS_WALL_TIME = 0.75
# Both sides have the same target, but a side that never loads Triton does not record it.
_KNOWN_TO_BE_THE_SAME = ("target",)


def compare_pairs(
    pairs: Pairs,
    threshold: float,
    claims: int,
    host: Moves,
    judge_time: Callable[[Pairs, float, int], tuple[Time, float]] = compare_times,
) -> Finding:
    """Compares one row's process pairs. `host` is how its host time moved.

    `claims` is the number of rows in the run, which the false-alarm rate is divided by.
    """
    base, new = pairs.base, pairs.new
    of_result = joined(check_moves(base, new), error_moves(base, new))
    finding = replace(of_two_rows(base, new), moves=of_result)
    if why := comparability.why_not_comparable(base, new, _KNOWN_TO_BE_THE_SAME):
        return _across_timers(finding, base, new, why)

    time, base_seconds = judge_time(pairs, threshold, claims)
    counts = moves_in_every_pair(pairs.counts or [(counts_of(base), counts_of(new))])
    counts = in_place.meaningful_moves(counts, base, new)
    others = joined(of_result, without_tuning_noise(counts, base, new))
    moves = joined(others, host)
    if time.direction == "same" and pairs.is_same_code and not any(moves) and not time.text:
        of_kernels = "the kernels have the same machine code"
        text = "the same code ran on both sides" if pairs.is_same_python else of_kernels
        time = replace(time, text=text)
    return replace(
        finding,
        time=time,
        moves=moves,
        base_seconds=base_seconds,
        # Not the new row's own median, which the machine's moods move more than they do the ratio.
        new_seconds=base_seconds * (time.ratio or 1),
        explanations=explain_moves(base, new, time, others, host, time.ratio),
    )


def _across_timers(finding: Finding, base: Row, new: Row, why: str) -> Finding:
    """Completes the finding for rows whose timers or conditions differ.

    Both sides had the same flags and machine, so the change itself made them differ.
    """
    finding = replace(finding, explanations=explain_uncompared(base, new))
    before, after = base["seconds"], new.get("wall_seconds")
    is_less = after is not None and after < _CLEARLY_LESS_WALL_TIME * before
    if after and is_less and comparability.came_to_the_gpu(base, new):
        text = f"the work moved to the GPU, and a call's wall time fell to {duration(after)}"
        time = Time(direction="faster", gain="clear", ratio=after / before, text=text)
        return replace(finding, time=time, base_seconds=before, new_seconds=after)
    needs_gpu = "compile-only" in (base["timer"], new["timer"])
    gap: Gap = "other_machine_code" if needs_gpu else "changed_conditions"
    return replace(finding, gap=gap, new_seconds=new["seconds"], remarks=(why,))
