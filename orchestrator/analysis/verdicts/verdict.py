"""What a comparison says of one row, whether it was made from stored results or live."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from orchestrator.analysis.verdicts.renames import renaming_phrase
from orchestrator.protocol.globs import names_case, names_implementation
from orchestrator.protocol.row import Row

Outcome = Literal["regressed", "improved", "unchanged", "inconclusive", "added", "removed"]

UNMEASURED = "not measured: the budget was spent first"
_UNPAIRED = "not compared: no row of the other side clearly matches it"


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """These fields are also the keys of a row in `--format json`."""

    id: str
    benchmark: str
    baseline: str | None = None
    verdict: Outcome
    ratio: float | None = None  # new over base
    base_seconds: float | None = None
    new_seconds: float | None = None
    interval: tuple[float, float] | None = None  # of the ratio, from a live comparison
    detectable: float | None = None  # the smallest slowdown that noise would not hide; 0.05 is 5%
    rules_out: float | None = None  # an unchanged row is slower by no more than this fraction
    reason: str = ""
    explanations: tuple[str, ...] = ()  # what else moved
    accepted: bool = False  # a regression that --accept names
    suspect: bool = False  # worth measuring again through ab
    base_commit: str | None = None  # of the stored run that stands for the base
    command: str | None = None  # reproduces it
    former_id: str | None = None  # BASE's, if the parameters were renamed or reordered
    base_error: float | None = None  # of the result, in relative norm
    new_error: float | None = None

    @property
    def fails(self) -> bool:
        return self.verdict == "regressed" and self.baseline is None and not self.accepted


@dataclass(frozen=True, slots=True)
class Policy:
    """Which changes the user minds."""

    threshold: float = 0.01  # the smallest change that fails
    accept: tuple[str, ...] = ()
    causes: int = 3  # the most lines of explanation

    def accepts(self, row: Row) -> bool:
        return any(names_row(glob, row["id"], row["benchmark"]) for glob in self.accept)


def names_row(glob: str, row_id: str, benchmark: str) -> bool:
    """As --filter does, but an empty glob, such as an unset variable, accepts nothing."""
    # An imported row's name may hold brackets or an @, which mean nothing special there.
    if glob in (row_id, benchmark) or fnmatchcase(benchmark, glob):
        return True
    case_id = row_id.partition("@")[0]
    return (
        bool(glob) and names_case(glob, case_id, benchmark) and names_implementation(glob, row_id)
    )


def verdict_without_ratio(row: Row, outcome: Outcome, reason: str = "") -> Verdict:
    """For a row with nothing to set beside it. It is BASE's row if removed, and otherwise NEW's."""
    return Verdict(
        id=row["id"],
        benchmark=row["benchmark"],
        baseline=row["baseline"],
        verdict=outcome,
        base_seconds=row["seconds"] if outcome == "removed" else None,
        new_seconds=None if outcome == "removed" else row["seconds"],
        reason=reason,
    )


def with_regression(verdict: Verdict, phrase: str | None, policy: Policy) -> Verdict:
    """For what fails whatever the time did, such as a lost check."""
    if phrase is None:
        return verdict
    return replace(
        verdict,
        verdict="regressed",
        reason="; ".join(filter(None, [phrase, verdict.reason])),
        rules_out=None,
        suspect=False,
        accepted=any(names_row(glob, verdict.id, verdict.benchmark) for glob in policy.accept),
    )


def concluded(verdict: Verdict, former_id: str, policy: Policy) -> Verdict:
    """With BASE's id if that is another, and no more explanations than the user wants."""
    if former_id == verdict.id:
        return replace(verdict, explanations=verdict.explanations[: policy.causes])
    explanations = (*verdict.explanations[: policy.causes - 1], renaming_phrase(former_id))
    return replace(verdict, former_id=former_id, explanations=explanations)


def with_unpaired_explained(verdicts: list[Verdict]) -> list[Verdict]:
    """Where some rows went and others came, a renaming could hide any slowdown."""
    unpaired = unpaired_rows(verdicts)
    return [replace(each, reason=_UNPAIRED) if each in unpaired else each for each in verdicts]


def unpaired_rows(verdicts: Iterable[Verdict]) -> set[Verdict]:
    found = {v for v in verdicts if v.verdict in ("added", "removed") and v.baseline is None}
    return found if len({each.verdict for each in found}) == 2 else set()


def with_prefix(verdicts: list[Verdict], prefix: str) -> list[Verdict]:
    """Puts a shell's assignments before each command."""
    return [replace(v, command=prefix + v.command) if v.command else v for v in verdicts]
