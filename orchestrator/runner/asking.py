"""Puts a request to a worker on behalf of some readings, and judges what comes back."""

import contextlib
from collections.abc import Iterator
from typing import Any

from orchestrator.gates import caveats, judge
from orchestrator.process.worker import Worker, WorkerFailed
from orchestrator.protocol.replies import Evidence, Fault, RecordsLost
from orchestrator.runner.trial import CaseRun, Failed, Failure, Measurement

_TRACE_ATTEMPTS = 4


@contextlib.contextmanager
def on_behalf_of(readings: list[Measurement]) -> Iterator[None]:
    try:
        yield
    except WorkerFailed as error:
        failure = Failure(str(error), error.traceback, error.log)
        raise Failed(readings, failure, error.timed_out) from None


def ask_open_case(worker: Worker, reading: Measurement, request: str, *arguments: Any) -> Any:
    for _ in range(_TRACE_ATTEMPTS):
        with on_behalf_of([reading]):
            reply = worker.ask("on_open_case", request, reading.tag, *arguments)
        if not isinstance(reply, RecordsLost):
            return reply
        reading.notes["a trace lost records, and was taken again"] = None
    found = f"{reply.detail}, in the last of {_TRACE_ATTEMPTS} attempts"
    fault = Fault("lost records", "a complete CUPTI trace", found, 'timer="events" needs none.')
    raise Failed([reading], Failure(faults=(fault,), log=worker.launch.log))


def admit(reading: Measurement, evidence: Evidence, worker: Worker, *expects: str) -> None:
    """Applies the gates, and keeps what the evidence says of the row."""
    expected = frozenset({"changed_settings", *expects})
    hearing = judge.Hearing(reading.case.measure, reading.terms, evidence, expected)
    refuse(reading, judge.judge(hearing), worker)
    if any(check.compared for check in evidence.checks):
        reading.checked = "reference"
    reading.compile_only |= evidence.compile_only
    if "counts" in expects and evidence.counts is not None:
        reading.add_counts(evidence.counts, evidence.least_counts or {})
    reading.caveats |= dict.fromkeys(caveats.of(evidence, reading.case.measure))
    for kernel, config in (evidence.autotune or {}).items():
        if reading.autotune.setdefault(kernel, config) != config:
            reading.notes[f"the autotuner of {kernel} chose differently in another process"] = None


def refuse(reading: Measurement, faults: list[Fault], worker: Worker) -> None:
    if faults:
        raise Failed([reading], Failure(faults=tuple(faults), log=worker.launch.log))


def require_check(trial: CaseRun, reading: Measurement, worker: Worker) -> None:
    """BASE is exempt, or a change could never add the reference that it lacks."""
    if reading.checked == "none" and reading.is_live and reading.side == trial.sides[-1]:
        refuse(reading, [judge.unchecked(reading.unchecked_reason)], worker)
