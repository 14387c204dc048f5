"""The message for a benchmark that broke or failed its gates."""

import re
import textwrap

from orchestrator.analysis.verdicts.finding import Side
from orchestrator.analysis.verdicts.verdict import Failure
from orchestrator.runner.events import FailureSeen

_MOST_KERNELS = 12  # a model's call launches hundreds, which would bury the advice
_LONGEST_SUMMARY = 300  # characters, since it is one line of a table or a comment
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey them


def record(seen: FailureSeen, side: Side | None = None, fails: bool = True) -> Failure:
    """Turns a failure's event into the record that a judgement and the JSON output hold."""
    gates = tuple(fault.gate for fault in seen.failure.faults)
    return Failure(
        id=seen.name,
        side=side,
        gate=gates[0] if gates else None,
        gates=gates,
        summary=textwrap.shorten(_summary(seen), _LONGEST_SUMMARY, placeholder=" ..."),
        message=message(seen),
        fails=fails,
    )


def _summary(seen: FailureSeen) -> str:
    """Puts a failure on one line: its first gate, or its error's first and last lines.

    A compiler's error starts with its kind, quotes the source, and ends with the cause.
    """
    if seen.failure.faults:
        fault = seen.failure.faults[0]
        return f"{fault.gate}: expected {fault.expected}; found {fault.found}"
    lines = seen.failure.cause.strip().splitlines()
    return " ... ".join(dict.fromkeys(each.strip() for each in lines[:1] + lines[-1:]))


def repetition(seen: FailureSeen, first: FailureSeen) -> str:
    """Gives the short message for a failure that is just like an earlier one."""
    return f"FAILED {_name(seen)}\n  as {_name(first)} did, above"


def _name(seen: FailureSeen) -> str:
    return f"{seen.name} on {seen.side}" if seen.side else seen.name


def message(seen: FailureSeen) -> str:
    """Gives a failure's full text, with control characters spelled out."""
    cause, traceback, log, faults = seen.failure
    lines = [cause, traceback.rstrip()]
    for fault in faults:
        lines += [f"gate:     {fault.gate}", f"expected: {fault.expected}"]
        lines += [f"found:    {fault.found}"]
        lines += [f"kernel:   {kernel}" for kernel in fault.kernels[:_MOST_KERNELS]]
        lines += [fault.advice]
    if log and (cause or (log.exists() and log.stat().st_size)):  # it may be on another machine
        lines.append(f"full log: {log}")
    text = "\n".join(filter(None, [*lines, *seen.hints]))
    text = _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)
    return f"FAILED {_name(seen)}\n" + textwrap.indent(text, "  ")
