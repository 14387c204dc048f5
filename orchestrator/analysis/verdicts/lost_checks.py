"""Finds a row whose result was checked and no longer is. Its time then proves nothing."""

from orchestrator.analysis.verdicts.finding import Move, Moves
from orchestrator.protocol.row import Row

# A stand-in is a check of other parameters than the row's, such as another dtype.
_UNCHECKED, _STAND_IN, _CHECKED = range(3)


def check_moves(base: Row, new: Row) -> Moves:
    before, after = _strength(base), _strength(new)
    # The first release called a stand-in a check, so only an edit can have turned one into that.
    is_unedited = "source" in base and base["source"]["digest"] == _digest(new)
    if after >= before or (after == _STAND_IN and is_unedited and "checked_params" not in base):
        return Moves()
    reason = new.get("unchecked_reason", "no reason was stored")
    text = f"its result was checked on BASE and is not now: {reason}"
    return Moves(rises=(Move("check", before, after, text),))


def _strength(row: Row) -> int:
    if row["checked"] not in ("none", "base"):  # BASE's output holds only within that comparison
        return _CHECKED
    return _STAND_IN if "checked_params" in row else _UNCHECKED


def _digest(row: Row) -> str | None:
    return row["source"]["digest"] if "source" in row else None
