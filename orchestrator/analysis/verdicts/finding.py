"""What was found out about one row. A finding decides nothing: policy.py does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from orchestrator.analysis.verdicts.kernel_variants import KernelVariants, kernel_variants
from orchestrator.protocol.row import Row

Direction = Literal["slower", "faster", "same", "unclear"]
Gain = Literal["clear", "possible", "none"]
Side = Literal["base", "new"]
Sweep = tuple[str, str, str]  # a group, a benchmark, and a measure with its baseline

SMALLEST_GAIN = 0.01  # the default threshold: a share of the time that is worth paying for

# Why a row's two times were not compared.
Gap = Literal[
    "changed_conditions",  # by the change itself, as when the work left the GPU
    "other_conditions",  # by something else, such as the machine
    "same_machine_code",  # there is no GPU to time it
    "other_machine_code",  # likewise
    "no_history",
    "budget",
    "skipped",  # on BASE, or on NEW by an edit of the benchmark
    "vanished",  # NEW lacks or skips it, though the benchmark's own source is the same
    "removed",
    "added",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Time:
    """How a row's time moved, measured against the threshold."""

    direction: Direction
    # Whether it fell. A high threshold excuses small slowdowns, and must not hide small gains.
    gain: Gain = "none"
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    detectable: float | None = None
    rules_out: float | None = None
    looks_slower: bool = False  # it is unclear, but stored runs hint at a rise
    text: str = ""


@dataclass(frozen=True, slots=True)
class Move:
    """A change in something other than the row's time."""

    quantity: str  # a judged count, or "host", "error" or "check"
    before: float
    after: float
    text: str
    is_exact: bool = True  # measuring again could not overturn it
    is_across_sweep: bool = False  # the figures are of all the sweep's rows together


class Moves(NamedTuple):
    """All that moved in a row besides its time."""

    rises: tuple[Move, ...] = ()
    doubts: tuple[Move, ...] = ()  # rises that noise might explain
    falls: tuple[Move, ...] = ()

    def only(self, is_kept: Callable[[Move], bool]) -> "Moves":
        return Moves(*(tuple(filter(is_kept, kind)) for kind in self))


def joined(*parts: Moves) -> Moves:
    return Moves(
        rises=tuple(move for part in parts for move in part.rises),
        doubts=tuple(move for part in parts for move in part.doubts),
        falls=tuple(move for part in parts for move in part.falls),
    )


class Breakage(NamedTuple):
    """An error or a failed gate, on one side."""

    signature: str  # equal for two that are alike
    is_gate: bool = False
    is_declared: bool = False  # the benchmark asked for that gate, as with a reference


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """The evidence about one row, for the policy to judge.

    It has a `time` if the sides were compared, and otherwise a `gap` or a breakage.
    """

    id: str
    benchmark: str
    baseline: str | None = None
    former_id: str | None = None
    is_of_script: bool = False
    time: Time | None = None
    gap: Gap | None = None
    base_breakage: Breakage | None = None
    new_breakage: Breakage | None = None
    moves: Moves = field(default_factory=Moves)
    variants: tuple[KernelVariants, ...] = ()  # which are judged over its whole sweep
    base_seconds: float | None = None
    new_seconds: float | None = None
    base_host_seconds: float | None = None
    new_host_seconds: float | None = None
    base_error: float | None = None
    new_error: float | None = None
    checked: str | None = None  # as NEW's row spells it
    lacks_host_time: bool = False  # which it should have, as when the budget ended first
    is_untraced: bool = False  # CUPTI could not trace NEW, so it has a coarser timer
    remarks: tuple[str, ...] = ()  # for the verdict's reason
    explanations: tuple[str, ...] = ()
    slower_kernel: str | None = None
    is_stored: bool = False  # the sides were not measured side by side
    base_commit: str | None = None

    @property
    def group(self) -> str:
        return self.id.partition("/")[0]

    @property
    def sweep(self) -> Sweep:
        return sweep_of(self.id, self.benchmark)

    @property
    def gain(self) -> Gain:
        return self.time.gain if self.time else "none"


def sweep_of(row_id: str, benchmark: str) -> Sweep:
    """Gives a key that is equal for the rows that differ only in their parameters."""
    return row_id.partition("/")[0], benchmark, row_id.rpartition("/")[2]


def of_lone_row(row: Row, gap: Gap, remark: str = "") -> Finding:
    """Makes the finding for a row with nothing to compare it with.

    `row` is BASE's if it is gone, and otherwise NEW's.
    """
    is_gone = gap in ("removed", "vanished")
    return Finding(
        id=row["id"],
        benchmark=row["benchmark"],
        baseline=row["baseline"],
        gap=gap,
        base_seconds=row["seconds"] if is_gone else None,
        new_seconds=None if is_gone else row["seconds"],
        checked=None if is_gone else row["checked"],
        remarks=(remark,) if remark else (),
        base_commit=row["commit"] if gap == "vanished" else None,
    )


def of_two_rows(base: Row, new: Row) -> Finding:
    """Starts a finding with what the rows themselves say. The caller adds their comparison."""
    has_errors = "error" in base and "error" in new
    return Finding(
        id=new["id"],
        benchmark=new["benchmark"],
        baseline=new["baseline"],
        former_id=None if base["id"] == new["id"] else base["id"],
        is_of_script="script" in new,
        variants=kernel_variants(base, new),
        base_host_seconds=base.get("host_seconds"),
        new_host_seconds=new.get("host_seconds"),
        base_error=base["error"] if has_errors else None,
        new_error=new["error"] if has_errors else None,
        checked=new["checked"],
        is_untraced=new.get("untraced", False),
    )
