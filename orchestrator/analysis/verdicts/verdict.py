"""What a comparison says of one row and of the whole, and the settings that it is judged by."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from types import MappingProxyType
from typing import Literal, NamedTuple

from orchestrator.analysis.verdicts.finding import Direction, Finding, Move, Side
from orchestrator.errors import FAILED, OK, REGRESSION, suggestion
from orchestrator.protocol.globs import names_case, names_implementation

Outcome = Literal["regressed", "improved", "unchanged", "inconclusive", "added", "removed"]

# Which of the policy's rules gave a verdict. These words are public: docs/verdicts.md lists them.
Code = Literal[
    "broken_on_both",
    "gate_failed",
    "broke",
    "vanished",
    "mended",
    "slower",
    "incomparable",
    "lost_check",
    "less_accurate",
    "more_memory",
    "slower_host",
    "count_rose",
    "trade",
    "trade_for_backward",
    "trade_in_sweep",
    "advisory",
    "maybe_slower",
    "faster",
    "unclear",
    "leaner",
    "unchanged",
    "same_machine_code",
    "not_timed",
    "not_measured",
    "not_compared",
    "added",
    "removed",
]

# What came of measuring a stored verdict's row again, side by side.
Confirmation = Literal["confirmed", "cleared", "stands"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """The policy's decision on one row. Its fields are the keys of a row in `--format json`."""

    id: str
    benchmark: str
    baseline: str | None = None
    verdict: Outcome
    code: Code | None = None  # None only in an outcome that an earlier release wrote
    fails: bool = False  # it makes the command exit with 1 if it regressed, and otherwise with 3
    time: Direction | None = None  # what the time alone did, if it was compared
    ratio: float | None = None  # new over base
    base_seconds: float | None = None
    new_seconds: float | None = None
    base_host_seconds: float | None = None
    new_host_seconds: float | None = None
    interval: tuple[float, float] | None = None  # of the ratio, from a live comparison
    detectable: float | None = None  # the smallest slowdown that noise would not hide; 0.05 is 5%
    rules_out: float | None = None  # an unchanged row is slower by no more than this fraction
    reason: str = ""
    rises: tuple[Move, ...] = ()  # of all but the time
    falls: tuple[Move, ...] = ()
    explanations: tuple[str, ...] = ()  # what else moved
    slower_kernel: str | None = None  # the one with most of a rise in time, as ncu names it
    checked: str | None = None  # what NEW's result was checked against
    untraced: bool = False  # CUPTI could not trace it, so it has a coarser timer and fewer counts
    accepted: bool = False  # a regression that --accept names
    suspect: bool = False  # worth measuring again through ab
    confirmation: Confirmation | None = None
    base_commit: str | None = None  # of the stored run that stands for the base
    command: str | None = None  # reproduces it
    former_id: str | None = None  # BASE's, if the parameters were renamed or reordered
    base_error: float | None = None  # of the result, in relative norm
    new_error: float | None = None

    @property
    def is_binding_regression(self) -> bool:
        """Whether it regressed in more than an advisory count, even if that is excused."""
        return self.verdict == "regressed" and self.code != "advisory"

    @property
    def exit_code(self) -> int:
        if not self.fails:
            return OK
        return REGRESSION if self.verdict == "regressed" else FAILED


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """An error or a failed gate. These fields are the keys of a failure in `--format json`."""

    id: str  # of a row, or a file or a script that broke; empty if it is of a whole stored run
    side: Side | None = None  # None where there is only one
    gate: str | None = None  # the first that refused it; None if it broke
    gates: tuple[str, ...] = ()
    summary: str  # one line
    message: str  # as the command prints it
    fails: bool = True  # False if the change is not to blame


@dataclass(frozen=True, slots=True, kw_only=True)
class Coverage:
    """What --affected left out."""

    why: str  # those rows were skipped, or none was
    skipped: tuple[str, ...] = ()  # the rows' ids
    is_all_skipped: bool = False  # so the rows were not even listed
    unstarted: tuple[str, ...] = ()  # the groups of scripts
    unreached: tuple[str, ...] = ()  # the changed functions that no row runs, as FILE::NAME


class Judgement(NamedTuple):
    """All that a command found."""

    verdicts: Sequence[Verdict]
    failures: Sequence[Failure] = ()
    skips: Mapping[str, str] = MappingProxyType({})  # why, for each row that no side could run
    stopped_by: int | None = None  # a signal, so that only the rows that were settled are here
    coverage: Coverage | None = None
    findings: Sequence[Finding] = ()  # behind a live comparison's verdicts

    @property
    def exit_code(self) -> int:
        if self.stopped_by:
            return 128 + self.stopped_by
        if any(each.fails for each in self.failures):
            return FAILED
        return max((each.exit_code for each in self.verdicts), default=OK)


@dataclass(frozen=True, slots=True)
class Policy:
    """The user's settings for judging."""

    threshold: float = 0.01  # the smallest slowdown that fails
    accept: tuple[str, ...] = ()
    causes: int = 3  # the most lines of explanation
    advisory: tuple[str, ...] = ()  # quantities whose rise does not fail, or "all"

    def accepts(self, row_id: str, benchmark: str) -> bool:
        return any(names_row(glob, row_id, benchmark) for glob in self.accept)


def names_row(glob: str, row_id: str, benchmark: str) -> bool:
    """Whether a glob selects a row, as --filter does.

    An empty glob, such as an unset variable gives, selects nothing.
    """
    # An imported row's name may hold brackets or an @, which mean nothing special there.
    if glob in (row_id, benchmark) or fnmatchcase(benchmark, glob):
        return True
    case_id = row_id.partition("@")[0]
    return (
        bool(glob) and names_case(glob, case_id, benchmark) and names_implementation(glob, row_id)
    )


def unmatched_globs(globs: Iterable[str], judgement: Judgement) -> Iterator[tuple[str, str]]:
    """Yields each glob that names no judged row, with a suggestion of what was meant.

    Where rows were left out, by --affected or by a signal, any glob may name one of those.
    """
    if judgement.stopped_by or judgement.coverage:
        return
    verdicts = judgement.verdicts
    for glob in globs:
        if not any(names_row(glob, each.id, each.benchmark) for each in verdicts):
            names = (name for each in verdicts for name in (each.id, each.benchmark))
            yield glob, suggestion(glob, names)


def unpaired_rows(verdicts: Iterable[Verdict]) -> set[Verdict]:
    """Gives the added and removed rows if there are both, as a renaming could hide a slowdown."""
    found = {v for v in verdicts if v.code in ("added", "removed") and v.baseline is None}
    return found if len({each.code for each in found}) == 2 else set()


def with_prefix(verdicts: Iterable[Verdict], prefix: str) -> list[Verdict]:
    """Puts a prefix, such as a shell's assignments of variables, before each verdict's command."""
    return [replace(v, command=prefix + v.command) if v.command else v for v in verdicts]
