"""Finds a row whose result was checked and no longer is. Its time then proves nothing."""

from orchestrator.protocol.row import Row

UNCHECKED, STAND_IN, CHECKED = range(3)


def strength(checked: str, has_checked_params: bool) -> int:
    """A stand-in is a check of other parameters than the row's, such as another dtype."""
    # One against BASE's output holds only within that comparison.
    return (
        CHECKED
        if checked not in ("none", "base")
        else STAND_IN
        if has_checked_params
        else UNCHECKED
    )


def lost_check_phrase(unchecked_reason: str) -> str:
    return f"its result was checked on BASE and is not now: {unchecked_reason}"


def lost_check(base: Row, new: Row) -> str | None:
    before, after = (strength(row["checked"], "checked_params" in row) for row in (base, new))
    # The first release called a stand-in a check, so only an edit can have turned one into that.
    is_unedited = "source" in base and base["source"]["digest"] == _digest(new)
    if after >= before or (after == STAND_IN and is_unedited and "checked_params" not in base):
        return None
    return lost_check_phrase(new.get("unchecked_reason", "no reason was stored"))


def _digest(row: Row) -> str | None:
    return row["source"]["digest"] if "source" in row else None
