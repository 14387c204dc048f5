"""Makes one reply out of every rank's: the slowest time, and the worst evidence."""

from typing import Any

from orchestrator.protocol.cases import Compiles, Skipped
from orchestrator.protocol.replies import (
    Check,
    Evidence,
    FirstCall,
    Inspection,
    Interpreted,
    Leftover,
    RecordsLost,
    Redrawing,
    Samples,
    Software,
    Wall,
)

Skews = tuple[float, ...]


def merge(replies: list[Any]) -> tuple[Any, Skews]:
    for reply in replies:
        if isinstance(reply, Skipped | RecordsLost):
            return reply, ()
    first = replies[0]
    if isinstance(first, FirstCall):
        slowest = max(replies, key=lambda sample: sample.seconds)
        merged = slowest._replace(
            evidence=_evidence([sample.evidence for sample in replies]),
            compiled_bytecode=any(sample.compiled_bytecode for sample in replies),
            incidental_seconds=max(sample.incidental_seconds for sample in replies),
            unprimed=tuple(sorted({name for sample in replies for name in sample.unprimed})),
        )
        return merged, (slowest.seconds - min(sample.seconds for sample in replies),)
    if isinstance(first, Evidence):
        return _evidence(replies), ()
    if isinstance(first, Interpreted):
        return first._replace(evidence=_evidence([each.evidence for each in replies])), ()
    if isinstance(first, Software):
        return _software(replies), ()
    if isinstance(first, Inspection):
        return _inspection(replies), ()
    if isinstance(first, Samples):
        return _samples(replies)
    return first, ()


def _samples(ranks: list[Samples]) -> tuple[Samples, Skews]:
    by_sample = list(zip(*(each.seconds for each in ranks), strict=True))
    waits = [each.waits for each in ranks if each.waits is not None]
    longest = list(map(max, zip(*waits, strict=True))) if len(waits) == len(ranks) else None
    skews = tuple(max(each) - min(each) for each in by_sample)
    return Samples(list(map(max, by_sample)), longest), skews


def _inspection(ranks: list[Inspection]) -> Inspection:
    counts, least = _counts([(each.counts, each.least_counts) for each in ranks])
    untimed = tuple(dict.fromkeys(work for each in ranks for work in each.untimed))
    return ranks[0]._replace(counts=counts, least_counts=least, untimed=untimed)


def _software(replies: list[Software]) -> Software:
    """Any rank may be the only one to load a file."""
    return replies[0]._replace(
        modules={name: file for each in replies[::-1] for name, file in each.modules.items()},
        libraries=tuple({file for each in replies for file in each.libraries}),
        missed_modules=tuple({module for each in replies for module in each.missed_modules}),
        missed_paths=tuple({path for each in replies for path in each.missed_paths}),
    )


def _evidence(ranks: list[Evidence]) -> Evidence:
    """A field is missing if it is on any rank."""

    def gathered(name: str) -> list[Any] | None:
        values = [getattr(evidence, name) for evidence in ranks]
        return None if None in values else values

    growth, counts, compiles = gathered("growth"), gathered("counts"), gathered("compiles")
    settings, walls = gathered("changed_settings"), gathered("wall")
    most, least = _counts([(each.counts or {}, each.least_counts or {}) for each in ranks])
    redrawings = [each.redrawing for each in ranks if each.redrawing]
    return ranks[0]._replace(
        checks=_checks([evidence.checks for evidence in ranks]),
        compile_only=any(evidence.compile_only for evidence in ranks),
        growth=None if growth is None else tuple(each for found in growth for each in found),
        counts=None if counts is None else most,
        least_counts=least,
        redrawing=max(redrawings, key=_suspicion, default=None),
        leftovers=max((each.leftovers for each in ranks), key=_unfinished_work),
        eager_functions={k: v for each in ranks for k, v in (each.eager_functions or {}).items()},
        compiles=None if compiles is None else Compiles(*map(max, zip(*compiles, strict=True))),
        changed_settings=None if settings is None else dict(p for s in settings for p in s.items()),
        wall=None if walls is None else Wall(*map(max, zip(*walls, strict=True))),
    )


def _checks(ranks: list[tuple[Check, ...]]) -> tuple[Check, ...]:
    """Of each moment, the first rank's that failed."""
    worst = []
    for checks in zip(*ranks, strict=True):
        rank = next((rank for rank, check in enumerate(checks) if check.faults), 0)
        moment = f"{checks[rank].moment}, on rank {rank}"
        compared = all(check.compared for check in checks)
        worst.append(checks[rank]._replace(moment=moment, compared=compared))
    return tuple(worst)


def _suspicion(redrawing: Redrawing) -> tuple[int, int]:
    return len(redrawing.stale), sum(trial.suggests_a_cache() for trial in redrawing.trials)


def _unfinished_work(leftovers: tuple[Leftover, ...]) -> tuple[bool, float]:
    changed = any(each.result_changed for each in leftovers)
    return changed, sum(each.busy_seconds for each in leftovers)


def _counts(
    ranks: list[tuple[dict[str, int], dict[str, int]]],
) -> tuple[dict[str, int], dict[str, int]]:
    """The most and the least of a call, each on the rank where it is largest."""
    most = _largest([counts for counts, _ in ranks])
    least = _largest([counts | fewest for counts, fewest in ranks])
    return most, {name: count for name, count in least.items() if count < most[name]}


def _largest(counts: list[dict[str, int]]) -> dict[str, int]:
    return {name: max(each.get(name, 0) for each in counts) for found in counts for name in found}
