"""Measures a pull request's doubtful rows again, side by side with its merge base."""

from collections.abc import Sequence
from contextlib import suppress

from orchestrator.analysis.verdicts import confirmation
from orchestrator.analysis.verdicts.commands import benchmark_filter
from orchestrator.analysis.verdicts.verdict import Failure, Judgement, Verdict
from orchestrator.errors import FAILED
from orchestrator.planning.selection import NoSuchBenchmark
from orchestrator.protocol.catalog import REPEATED
from orchestrator.protocol.row import NO_REFERENCE, Row
from orchestrator.workflows.ab import NothingRan
from orchestrator.workflows.ci import measuring
from orchestrator.workflows.ci.measuring import Flags


def confirmed(flags: Flags, base: str, stored: list[Verdict], rows: list[Row]) -> Judgement:
    """Gives the final verdicts, after measuring side by side what the history cannot settle.

    That is the doubtful rows, the untimed ones, which have no history, and those with no reference,
    which can be checked only against the base's output. The question is what the pull request did,
    so the live comparison has no blind spot.
    """
    untimed = [name for row in rows for name in row.get("run_untimed", ())]
    unchecked = [row["id"] for row in rows if _needs_output_of_base(row)]
    doubtful = [each.id for each in confirmation.needing_confirmation(stored)]
    wanted = list(dict.fromkeys([*doubtful, *untimed, *unchecked]))
    found = measuring.ab(flags, base, wanted) if wanted else Judgement([])
    lost = _lost_to_the_change(flags, base, [v for v in stored if v.id not in untimed])
    live = {each.id: each for each in (*found.verdicts, *lost.verdicts)}

    def final(verdict: Verdict) -> Verdict:
        again = live.get(verdict.id)
        if verdict.id in doubtful:
            return confirmation.settle(verdict, again)
        return again if again and (again.fails or verdict.id in unchecked) else verdict

    verdicts = {each.id: final(each) for each in stored}
    verdicts |= {name: live[name] for name in untimed if name in live}
    return Judgement(list(verdicts.values()), [*found.failures, *lost.failures])


def _needs_output_of_base(row: Row) -> bool:
    has_tensors = row["environment"].get("versions", {}).keys() & {"torch", "numpy"}
    is_own = row["measure"] in REPEATED and row["baseline"] is None
    return bool(has_tensors) and is_own and row.get("unchecked_reason") == NO_REFERENCE


def _lost_to_the_change(flags: Flags, base: str, stored: Sequence[Verdict]) -> Judgement:
    """Finds which removed rows the change broke or made vanish, by running both sides."""
    gone = {each.id for each in stored if each.code == "removed" and each.baseline is None}
    verdicts: list[Verdict] = []
    failures: list[Failure] = []
    # Not by its id, which would make `ab` measure values that the benchmark no longer declares.
    for benchmark in sorted({benchmark_filter(name) for name in gone}):
        with suppress(NoSuchBenchmark, NothingRan):  # the base had already lost it
            found = measuring.ab(flags, base, [benchmark])
            verdicts += [v for v in found.verdicts if v.id in gone and v.exit_code == FAILED]
            failures += [each for each in found.failures if each.id in gone]
    return Judgement(verdicts, failures)
