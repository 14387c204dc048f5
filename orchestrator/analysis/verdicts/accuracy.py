"""Judges the error of a row's result against the base's."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.analysis.verdicts.verdict import Policy, Verdict, with_regression
from orchestrator.protocol.row import OutputError, Row

_RISE = 3.0  # times
_USUAL_FLOOR = 2e-6  # for a row that names none: a long sum in float32


def with_accuracy(verdict: Verdict, base: Row, new: Row, policy: Policy) -> Verdict:
    if "error" not in base or "error" not in new:
        return verdict
    verdict = replace(verdict, base_error=base["error"], new_error=new["error"])
    if any(base.get(name) != new.get(name) for name in ("checked", "checked_params")):
        return verdict
    return with_regression(verdict, rise(_outputs(base), _outputs(new)), policy)


def rise(base: dict[str, OutputError], new: dict[str, OutputError]) -> str | None:
    return next(_rises(base, new), None)


def _rises(base: dict[str, OutputError], new: dict[str, OutputError]) -> Iterator[str]:
    for place in (place for place in new if place in base):
        before, after = base[place]["error"], new[place]["error"]
        if after > max(_RISE * before, base[place]["floor"], new[place]["floor"]):
            what = "error" if place in ("", "result") else f"the error of {place}"
            yield f"{what} rose from {before:.2g} to {after:.2g}"


def _outputs(row: Row) -> dict[str, OutputError]:
    """With the largest under no name, which holds even if the outputs were rearranged."""
    outputs = row.get("output_errors", {})
    largest = max(outputs.values(), key=lambda each: each["error"], default=None)
    floor = largest["floor"] if largest else _USUAL_FLOOR
    return outputs | {"": OutputError(error=row["error"], floor=floor)}
