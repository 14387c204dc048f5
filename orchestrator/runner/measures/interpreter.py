"""Has a kernel that could only be compiled checked by Triton's interpreter, in another process."""

from orchestrator.gates import caveats, judge
from orchestrator.process.worker import WorkerFailed
from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.replies import Interpreted
from orchestrator.runner import asking
from orchestrator.runner.lab import Lab
from orchestrator.runner.trial import Failed, Failure, Measurement
from orchestrator.runner.workers.factory import WorkerKey


def check_if_unchecked(lab: Lab, reading: Measurement) -> None:
    if reading.checked != "none" or not reading.has_reference:
        return
    case = reading.case
    key = (
        "interpreted",
        reading.side,
        case.group,
        case.spec.name,
        str(case.point.texts),
        reading.tag,
    )
    if key not in lab.memo:  # the measures of one case share a verdict
        try:
            lab.memo[key] = _interpret(lab, reading)
        except Failed as failed:
            lab.memo[key] = failed.failure
    verdict = lab.memo[key]
    if isinstance(verdict, Failure):
        raise Failed([reading], verdict)
    if isinstance(verdict, Skipped):
        reading.unchecked_reason = verdict.reason
        return
    assert isinstance(verdict, Interpreted)
    reading.caveats |= dict.fromkeys(caveats.of(verdict.evidence, case.measure))
    reading.checked_params = verdict.replaced
    if verdict.is_stand_in:
        swaps = ", ".join(f"{name}={value}" for name, value in verdict.replaced.items())
        reading.unchecked_reason = f"Triton's interpreter passed only a stand-in, with {swaps}"
    else:
        reading.checked = "interpreter"


def _interpret(lab: Lab, reading: Measurement) -> Interpreted | Skipped:
    """Running out of time fails, or the machine's load would decide what gets checked."""
    case = reading.case
    lane = WorkerKey(reading.side, case.group, 1, "interpreter", case.spec.options.ranks)
    with asking.on_behalf_of([reading]):
        worker = lab.residents.with_file(lane, case.spec.file)
        worker.allow(lab.timeout(case))
        try:
            reply: Interpreted | Skipped = worker.ask("interpret", case, reading.tag)
        except WorkerFailed as error:
            advice = " Smaller sizes in check_params are quicker to check." * error.timed_out
            error.args = (f"in Triton's interpreter: {error}{advice}",)
            raise
    if isinstance(reply, Skipped):
        return reply
    checks = tuple(
        check._replace(moment=f"{check.moment}, in the interpreter")
        for check in reply.evidence.checks
    )
    evidence = reply.evidence._replace(checks=checks)
    hearing = judge.Hearing(case.measure, reading.terms, evidence, frozenset())
    asking.refuse(reading, judge.judge(hearing), worker)
    return reply if all(check.compared for check in checks) else Skipped("nothing was compared")
