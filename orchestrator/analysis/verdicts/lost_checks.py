"""Finds a row whose result was checked and no longer is. Its time then proves nothing."""

from orchestrator.analysis.verdicts.finding import Move, Moves
from orchestrator.protocol.row import Row

# From weakest to strongest. A stand-in is a check with other parameters, such as another dtype.
_UNCHECKED, _STAND_IN, _CHECKED = range(3)


def check_moves(base: Row, new: Row) -> Moves:
    """Reports a rise named "check" if NEW's result was checked less well than BASE's."""
    before = _STAND_IN if base.get("may_be_stand_in") else _strength(base)
    after = _strength(new)
    if after >= before:
        return Moves()
    reason = new.get("unchecked_reason", "no reason was stored")
    text = f"its result was checked on BASE and is not now: {reason}"
    return Moves(rises=(Move("check", before, after, text),))


def _strength(row: Row) -> int:
    if row["checked"] not in ("none", "base"):  # BASE's output holds only within that comparison
        return _CHECKED
    return _STAND_IN if "checked_params" in row else _UNCHECKED
