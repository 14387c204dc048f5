"""A `compile` row for a script's call: what Triton spent on the kernels that it launches."""

from dataclasses import replace

from orchestrator.protocol.replies import Method
from orchestrator.runner.measurement import Measurement, Timing

_NOTE = "the time that Triton reported for compiling its kernels, in the script's one process"


def of(steady: Measurement) -> Measurement | None:
    """Returns the `compile` measurement of a call, or None if not all its kernels were compiled."""
    record = steady.latest
    seconds = [each.get("compile_seconds", 0.0) for each in record.details.get("compiled", [])]
    if steady.failure or not seconds or not all(seconds):  # a cache may have served some
        return None
    case_id = f"{steady.case.id.rpartition('/')[0]}/compile"
    compiled = Measurement(
        steady.side, steady.case._replace(id=case_id, measure="compile"), steady.tag
    )
    method = Method("compile-only" if record.compile_only else "wall", "cold", False)
    timing = Timing(method, [sum(seconds)], phases={})
    compiled.add(
        replace(record, timing=timing, wall=None, notes=(*record.notes, _NOTE), caveats=())
    )
    compiled.describe_script(steady.notes, frozenset())
    fields = {name: value for name, value in steady.script_fields.items() if name != "reported"}
    compiled.add_script_fields(**fields)
    return compiled
