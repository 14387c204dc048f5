"""Finds a rise in the error of a row's result."""

from orchestrator.analysis.verdicts.finding import Move, Moves
from orchestrator.protocol.row import OutputError, Row

_RISE = 3.0  # times; this leaves room for a mere change in the order of a sum
_USUAL_FLOOR = 2e-6  # for a row that names none: a long sum in float32


def error_moves(base: Row, new: Row) -> Moves:
    """Reports a rise in the error, if both rows were checked in the same way."""
    if "error" not in base or "error" not in new:
        return Moves()
    if any(base.get(name) != new.get(name) for name in ("checked", "checked_params")):
        return Moves()
    found = rise(_outputs(base), _outputs(new))
    return Moves(rises=(found,) if found else ())


def rise(base: dict[str, OutputError], new: dict[str, OutputError]) -> Move | None:
    """Describes the first output whose error clearly rose, or returns None if none did."""
    for place in (place for place in new if place in base):
        before, after = base[place]["error"], new[place]["error"]
        if after > max(_RISE * before, base[place]["floor"], new[place]["floor"]):
            what = "error" if place in ("", "result") else f"the error of {place}"
            return Move("error", before, after, f"{what} rose from {before:.2g} to {after:.2g}")
    return None


def _outputs(row: Row) -> dict[str, OutputError]:
    """Gives each output's error by its name, and the largest of them under the name "".

    That one can be compared even if the outputs were rearranged.
    """
    outputs = row.get("output_errors", {})
    largest = max(outputs.values(), key=lambda each: each["error"], default=None)
    floor = largest["floor"] if largest else _USUAL_FLOOR
    return outputs | {"": OutputError(error=row["error"], floor=floor)}
