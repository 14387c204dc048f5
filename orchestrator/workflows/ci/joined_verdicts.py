"""Joins what the shards of a pull request found, each of which compared its own part."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.analysis.verdicts.policy import decide
from orchestrator.analysis.verdicts.verdict import Coverage, Judgement, Policy, Verdict
from orchestrator.errors import Error


def joined(parts: Sequence[Judgement], policy: Policy) -> Judgement:
    verdicts = _judged_across_shards(parts, policy)
    # A file that does not import fails in every shard.
    failures = {(each.id, each.side): each for part in parts for each in part.failures}
    skips = {name: why for part in parts for name, why in part.skips.items()}
    coverage = _joined_coverage([each.coverage for each in parts if each.coverage])
    whole = Judgement(verdicts, [*failures.values()], skips, coverage=coverage)
    if not whole.exit_code:
        _refuse_if_nothing_works(whole)
    return whole


def _judged_across_shards(parts: Sequence[Judgement], policy: Policy) -> list[Verdict]:
    """Judges again each row where something rose, in its own shard or beside the other shards.

    Another shard's gain may pay for a rise, and a sweep's compilations may show in no one shard.
    """
    findings = [each for part in parts for each in part.findings]
    together = {each.id: each for each in decide(findings, policy)}
    verdicts = []
    for own in (each for part in parts for each in part.verdicts):
        again = together.get(own.id, own)
        verdict = again if again.rises or own.rises else own
        command = own.command if verdict.verdict == own.verdict else None
        verdicts.append(replace(verdict, command=command))
    return verdicts


def _joined_coverage(parts: Sequence[Coverage]) -> Coverage | None:
    if not parts:
        return None
    return Coverage(
        why=max(parts, key=lambda each: len(each.skipped)).why,
        skipped=tuple(dict.fromkeys(name for each in parts for name in each.skipped)),
        is_all_skipped=all(each.is_all_skipped for each in parts),
        unstarted=tuple(
            n for n in parts[0].unstarted if all(n in each.unstarted for each in parts)
        ),
        unreached=tuple(
            n for n in parts[0].unreached if all(n in each.unreached for each in parts)
        ),
    )


def _refuse_if_nothing_works(whole: Judgement) -> None:
    """Raises if nothing ran, or if a group has broken rows and no working one in any shard.

    A shard excuses a row that breaks on both sides, since its group may work in another.
    """
    skipped = whole.coverage.skipped if whole.coverage else ()
    if not (whole.verdicts or skipped or (whole.coverage and whole.coverage.is_all_skipped)):
        raise Error("nothing that was selected could run")
    compared = (
        v.id for v in whole.verdicts if v.time or v.code in ("same_machine_code", "not_timed")
    )
    working = {each.partition("/")[0] for each in (*compared, *skipped)}
    for verdict in (each for each in whole.verdicts if each.code == "broken_on_both"):
        if (group := verdict.id.partition("/")[0]) not in working:
            cause = next((f"\n{f.message}" for f in whole.failures if f.id == verdict.id), "")
            raise Error(f"no row of {group} could be compared, and {verdict.id} breaks{cause}")
