"""Decides when BASE's outputs are the reference for NEW's, and holds them through a visit."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.analysis.verdicts.verdict import names_row
from orchestrator.process.worker import stop_together
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.ids import folder_name
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks import base_outputs
from orchestrator.runner.checks.base_answers import BaseAnswers
from orchestrator.runner.checks.trials import VisitAgain
from orchestrator.runner.client import Failed, WorkerClient

_KEPT_ELEMENTS = 2**27  # bounded, since checking holds up to five copies of an output
_KEPT_ELEMENTS_APART = 2**22  # lower, since sides that run apart keep every row's on disk


def kept_elements(case_run: CaseRun, client: WorkerClient, accepted: Sequence[str]) -> int:
    """Returns how many elements of each output a worker keeps, or 0 if BASE is not the reference.

    It is the reference in the first process of a row that has none of its own, unless one of the
    `accepted` globs names the row.
    """
    measurement = client.measurement
    spec = measurement.case.spec
    pair = [each for side in case_run.sides if (each := case_run.measurement(side, client.tag))]
    if len(pair) != 2 or not client.is_first_process or spec.options.ranks > 1:
        return 0
    if any(each.failure or each.declarations.is_checkable for each in pair):
        return 0
    if any(names_row(glob, measurement.id, spec.name) for glob in accepted):
        return 0
    return _KEPT_ELEMENTS_APART if case_run.scarce_memory else _KEPT_ELEMENTS


def check_before_sampling(case_run: CaseRun, clients: list[WorkerClient], scratch: Path) -> None:
    """Raises `Failed` if the outputs of one implementation differ between the sides.

    Sides that do not fit in memory together come one at a time, BASE first. It raises
    `VisitAgain` if a trial of the call takes new processes.
    """
    by_side = {each.measurement.side: each for each in clients if each.measurement.is_live}
    base, new = map(by_side.get, case_run.sides)
    try:
        _check(case_run, clients[0].tag, base, new, scratch)
    except VisitAgain:
        if not case_run.scarce_memory:  # or the survivor would start from other state
            stop_together([each.worker for each in clients])
        raise


def _check(
    case_run: CaseRun, tag: Tag, base: WorkerClient | None, new: WorkerClient | None, scratch: Path
) -> None:
    if base:
        file = scratch / f"outputs-{folder_name(base.measurement.case.id, tag)}"
        answers = BaseAnswers(base, file, case_run.trials[tag])
        case_run.keep_base_outputs(tag, answers)
        if case_run.scarce_memory:
            answers.prepare_to_leave()
    reference = case_run.base_outputs.get(tag)
    if not (new and reference and reference.measurement.is_live):
        return
    try:
        mismatch = base_outputs.check(reference, new)
    except Failed:
        if not reference.has_guessed:
            raise
    if reference.has_guessed:
        raise VisitAgain
    if mismatch:
        case_run.add_input_mismatch(tag, mismatch)


def check_after_sampling(case_run: CaseRun, new: WorkerClient) -> None:
    """Raises `Failed` if NEW's outputs have drifted over its samples, where BASE's have not."""
    reference = case_run.take_base_outputs(new.tag)
    if reference and new.measurement.is_live and new.record.check.by == "base":
        base_outputs.check_repeats(reference, new, "many calls")
