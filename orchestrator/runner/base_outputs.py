"""In a comparison, checks a case that has no reference against what BASE's own code gives."""

from dataclasses import replace
from pathlib import Path

from orchestrator.gates.base import Fault
from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.replies import Evidence
from orchestrator.protocol.requests import CompareOutputs, SaveOutputs
from orchestrator.runner.client import Failed, WorkerClient
from orchestrator.runner.measurement import CheckStatus

_ACCEPT = "If the result is meant to change, name the row with --accept."
_NO_REFERENCE = "it has no reference, and BASE's output could not serve as one"
_UNREADABLE = "it holds no values of its own, and declares no tensors that do"


def check(base: WorkerClient, new: WorkerClient, file: Path) -> None:
    try:
        _check(base, new, file)
    except Failed as failed:
        failed.against = base.measurement.side
        raise


def _check(base: WorkerClient, new: WorkerClient, file: Path) -> None:
    if (before := base.output_digests) is None or (after := new.output_digests) is None:
        return None
    if any(each.record.compile_only for each in (base, new)):
        return _leave_unchecked(new, "with no GPU its kernels are not run")
    unreadable = [name for name, digest in before.items() if not digest]
    new.caveat(*(f"{name} was not compared with BASE's: {_UNREADABLE}" for name in unreadable))
    before, after = (
        {n: digest for n, digest in each.items() if digest} for each in (before, after)
    )
    if not before:
        tensor = "readable tensor" if unreadable else "tensor"
        return _leave_unchecked(new, f"the call returns and writes no {tensor}")
    if not before.keys() & after.keys():
        names = ", ".join(list(before)[:3])
        if not after:
            found = "that it returns and writes no tensor"
            raise new.refusal(
                Fault("result", f"the call to give {names}, as on BASE", found, _ACCEPT)
            )
        return _leave_unchecked(new, f"NEW's call does not give {names}")
    if any(after.get(name, digest) != digest for name, digest in before.items()):
        try:
            left_out = base.ask(SaveOutputs(base.tag, str(file)))
            evidence: Evidence | Skipped = new.ask(CompareOutputs(new.tag, str(file)))
        finally:
            file.unlink(missing_ok=True)
        if isinstance(evidence, Skipped):
            return _leave_unchecked(new, next(iter(left_out.values()), evidence.reason))
        new.admit(evidence, "results")
        new.caveat(
            *(f"{name} was not compared with BASE's: {why}" for name, why in left_out.items())
        )
    new.caveat(
        *(f"{name} was not compared: only BASE gives it" for name in before if name not in after)
    )
    return new.update(check=CheckStatus("base"))


def _leave_unchecked(client: WorkerClient, reason: str) -> None:
    client.update(check=replace(client.record.check, why_not=f"{_NO_REFERENCE}: {reason}"))
