"""Makes one reply out of every rank's: the slowest time, and the worst evidence."""

from typing import Any

from orchestrator import findings
from orchestrator.findings import Check, Evidence, FirstCall, Inspection, RecordsLost, Wall
from orchestrator.model import Compiles, Skipped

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
            unprimed=tuple(sorted({name for sample in replies for name in sample.unprimed})),
        )
        return merged, (slowest.seconds - min(sample.seconds for sample in replies),)
    if isinstance(first, Evidence):
        return _evidence(replies), ()
    if isinstance(first, findings.Software):
        return _software(replies), ()
    if isinstance(first, Inspection):
        return first._replace(allocations=_largest([each.allocations for each in replies])), ()
    if type(first) is tuple:
        return _checks(replies), ()
    if type(first) is list:
        by_sample = list(zip(*replies, strict=True))
        return list(map(max, by_sample)), tuple(max(each) - min(each) for each in by_sample)
    return first, ()


def _software(replies: list[findings.Software]) -> findings.Software:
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
    return ranks[0]._replace(
        checks=_checks([evidence.checks for evidence in ranks]),
        compile_only=any(evidence.compile_only for evidence in ranks),
        growth=None if growth is None else tuple(each for found in growth for each in found),
        counts=None if counts is None else _largest(counts),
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


def _largest(counts: list[dict[str, int]]) -> dict[str, int]:
    return {name: max(each.get(name, 0) for each in counts) for found in counts for name in found}
