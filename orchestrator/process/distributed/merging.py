"""Makes one reply out of every rank's: the slowest time, and the findings of all."""

from typing import Any

from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.replies import (
    Counts,
    Evidence,
    FirstCall,
    Inspection,
    Interpreted,
    RecordsLost,
    Samples,
    Software,
    Wall,
)

Skews = tuple[float, ...]


def merge(replies: list[Any]) -> tuple[Any, Skews]:
    """Returns the ranks' replies as one, with each sample's gap between slowest and fastest."""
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
    if isinstance(first, Interpreted | Inspection):
        return first._replace(evidence=_evidence([each.evidence for each in replies])), ()
    if isinstance(first, Software):
        return _software(replies), ()
    if isinstance(first, Samples):
        return _samples(replies)
    return first, ()


def _samples(ranks: list[Samples]) -> tuple[Samples, Skews]:
    by_sample = list(zip(*(each.seconds for each in ranks), strict=True))
    waits = [each.waits for each in ranks if each.waits is not None]
    longest = list(map(max, zip(*waits, strict=True))) if len(waits) == len(ranks) else None
    skews = tuple(max(each) - min(each) for each in by_sample)
    return Samples(list(map(max, by_sample)), longest, ranks[0].kernel_seconds), skews


def _software(replies: list[Software]) -> Software:
    """Merges what the ranks have loaded, since any may be the only one to load a file."""
    return replies[0]._replace(
        modules={name: file for each in replies[::-1] for name, file in each.modules.items()},
        libraries=tuple({file for each in replies for file in each.libraries}),
        missed_modules=tuple({module for each in replies for module in each.missed_modules}),
        missed_paths=tuple({path for each in replies for path in each.missed_paths}),
    )


def _evidence(ranks: list[Evidence]) -> Evidence:
    """Merges the ranks' evidence. Counts and the wall time are missing if any rank lacks them."""
    counts = [each.counts for each in ranks if each.counts]
    walls = [each.wall for each in ranks if each.wall]
    findings = (
        finding._replace(rank=rank) for rank, each in enumerate(ranks) for finding in each.findings
    )
    return ranks[0]._replace(
        findings=tuple(findings),
        result_digest=None,  # every rank would have to know that all the others match
        compile_only=any(each.compile_only for each in ranks),
        counts=_counts(counts) if len(counts) == len(ranks) else None,
        wall=Wall(*map(max, zip(*walls, strict=True))) if len(walls) == len(ranks) else None,
    )


def _counts(ranks: list[Counts]) -> Counts:
    """Merges the most and the least of each count, each from the rank where it is largest."""
    most = _largest([each.most for each in ranks])
    least = _largest([each.most | each.least for each in ranks])
    return Counts(most, {name: count for name, count in least.items() if count < most[name]})


def _largest(counts: list[dict[str, int]]) -> dict[str, int]:
    return {name: max(each.get(name, 0) for each in counts) for found in counts for name in found}
