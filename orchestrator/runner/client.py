"""Puts requests to a worker for one measurement, judges the replies, and keeps what they say."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from orchestrator.gates import judge
from orchestrator.gates.base import CompileRule, Expected, Fault
from orchestrator.process.worker import Worker, WorkerFailed
from orchestrator.protocol.comparisons import Check
from orchestrator.protocol.details import merged
from orchestrator.protocol.outputs import CallOutputs
from orchestrator.protocol.replies import Counts, Evidence, RecordsLost
from orchestrator.protocol.requests import Request, TakeSamples
from orchestrator.runner.checks import result_errors
from orchestrator.runner.events import Failure
from orchestrator.runner.measurement import EMPTY, CheckStatus, Measurement
from orchestrator.runner.side import Side

Reply = TypeVar("Reply")

# CUPTI loses records only now and then, so three more tries are enough.
_TRACE_ATTEMPTS = 4


class Failed(Exception):
    """Ends a visit, and names the measurements that failed in it.

    The others are taken again, in a new worker.
    """

    def __init__(
        self,
        measurements: Sequence[Measurement],
        failure: Failure,
        breakage: WorkerFailed | None = None,
        against: Side | None = None,
    ) -> None:
        self.measurements, self.failure = measurements, failure
        self.timed_out = bool(breakage and breakage.timed_out)
        self.is_device_fault = bool(breakage and breakage.is_device_fault)
        self.broke_a_limit = bool(breakage and breakage.broke_a_limit)
        self.against = against  # the side that served as the reference, if one did

    def note_reference(self, side: Side) -> None:
        """Records that the failure was found by a comparison with this side."""
        self.against = side


@contextlib.contextmanager
def on_behalf_of(measurements: Sequence[Measurement]) -> Iterator[None]:
    """Turns a worker's failure inside into a `Failed` that blames these measurements."""
    try:
        yield
    except WorkerFailed as error:
        failure = Failure(str(error), error.traceback, error.log)
        raise Failed(measurements, failure, error) from None


class WorkerClient:
    """Talks to one worker for one measurement, during one visit.

    It owns the record of this process until `commit` hands that to the measurement.
    """

    def __init__(
        self,
        measurement: Measurement,
        worker: Worker,
        compiling: CompileRule = "nothing",
        times_the_work: bool = False,
    ) -> None:
        self.measurement, self.worker, self.tag = measurement, worker, measurement.tag
        self.is_first_process = not measurement.processes
        self.uses_torch = False
        self.outputs: CallOutputs | None = None
        self.record = measurement.latest.successor()
        self._compiling, self._times_the_work = compiling, times_the_work

    def ask(self, request: Request[Reply | RecordsLost], worker: Worker | None = None) -> Reply:
        """Returns the reply to a request, which is repeated if its trace lost records.

        `worker` is asked in place of the client's own, if it is given.
        """
        for _ in range(_TRACE_ATTEMPTS):
            with on_behalf_of([self.measurement]):
                reply = (worker or self.worker).ask(request)
            if not isinstance(reply, RecordsLost):
                return reply
            detail = reply.detail
            self.note("a trace lost records, and was taken again")
        found = f"{detail}, in the last of {_TRACE_ATTEMPTS} attempts"
        advice = 'timer="events" samples without one.' if isinstance(request, TakeSamples) else ""
        raise self.refusal(Fault("lost records", "a complete CUPTI trace", found, advice))

    def admit(self, evidence: Evidence, *required: str) -> None:
        """Applies the gates and records the evidence, or raises `Failed`.

        Each gate in `required` fails if it has no evidence.
        """
        expected = Expected(
            self.measurement.promises,
            self._compiling,
            self._times_the_work,
            is_baseline=self.tag is not None,
        )
        ruling = judge.judge(evidence, expected, required)
        causes = (evidence.details or {}).get("recompilations", [])
        self.refuse([_with_causes(fault, causes) for fault in ruling.faults])
        self.caveat(*ruling.notes)
        self.uses_torch |= evidence.uses_torch
        self.outputs = evidence.outputs or self.outputs
        record = self.record
        if record.check.by == "none":
            self.update(check=_status(evidence.of("results"), record.check))
        if counts := evidence.counts:  # the profiler's come first, and stand
            earlier = record.counts or Counts({}, {})
            least = {name: n for name, n in counts.least.items() if name not in earlier.most}
            self.update(counts=Counts(counts.most | earlier.most, least | earlier.least))
        self.update(
            compile_only=record.compile_only or evidence.compile_only,
            autotune=evidence.autotune or record.autotune,
            wall=evidence.wall or record.wall,
            details=merged(record.details, evidence.details or {}),
            result_digest=evidence.result_digest or record.result_digest,
        )

    def require_check(self) -> None:
        """Raises `Failed` if the result was not checked, as --require-check asks."""
        if (check := self.record.check).by == "none" and self.measurement.is_live:
            found = f"that it was not: {check.why_not}"
            raise self.refusal(Fault("--require-check", "a result that was checked", found))

    def refuse(self, faults: Sequence[Fault]) -> None:
        """Raises `Failed` if there are any faults."""
        if faults:
            raise self.refusal(*faults)

    def refusal(self, *faults: Fault) -> Failed:
        """Returns the exception that fails this measurement with these faults."""
        return Failed([self.measurement], Failure(faults=faults, log=self.worker.launch.log))

    def note(self, *notes: str) -> None:
        """Adds notes on how the reading was taken."""
        self.update(notes=self.record.notes + notes)

    def caveat(self, *caveats: str) -> None:
        """Adds notes that limit what the row proves."""
        self.update(caveats=self.record.caveats + caveats)

    def update(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)

    def commit(self) -> None:
        self.measurement.add(self.record)


def _status(by_rank: list[tuple[Check, ...]], earlier: CheckStatus) -> CheckStatus:
    checks = [check for checks in by_rank for check in checks]
    if compared := [check for check in checks if check.compared]:
        by = "custom" if compared[0].is_custom else "reference"
        return CheckStatus(by, errors=result_errors.by_output(by_rank))
    is_empty = any(check.is_empty for check in checks)
    return CheckStatus(why_not=EMPTY) if is_empty else earlier


def _with_causes(fault: Fault, recompilations: list[str]) -> Fault:
    """Adds the known causes of recompilation to a fault that is about compiling."""
    if fault.gate != "compiling while sampling":
        return fault
    return fault._replace(advice="\n".join([*recompilations, fault.advice]))
