"""Matches a case's measurements on BASE with those on NEW."""

from orchestrator.protocol.cases import Tag
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.measurement import Measurement

Pair = tuple[Measurement, Measurement]  # BASE's, then NEW's


def live_pairs(case_run: CaseRun) -> dict[Tag, Pair]:
    """Gives the implementations that have neither failed nor been skipped on either side."""
    return {tag: pair for tag, pair in _pairs(case_run).items() if all(m.is_live for m in pair)}


def measured_pairs(case_run: CaseRun) -> dict[Tag, Pair]:
    """Gives the implementations that both sides timed, or only compiled for want of a GPU."""
    return {
        tag: pair
        for tag, pair in _pairs(case_run).items()
        if all(m.is_untimed for m in pair) or all(m.is_live and m.timings for m in pair)
    }


def _pairs(case_run: CaseRun) -> dict[Tag, Pair]:
    if len(case_run.sides) < 2:
        return {}
    base, new = ({m.tag: m for m in case_run.measurements(s)} for s in case_run.sides)
    return {tag: (base[tag], new[tag]) for tag in new if tag in base}
