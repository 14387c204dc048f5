"""The message for a benchmark that broke or failed its gates."""

import re
import textwrap

from orchestrator.runner.events import FailureSeen

KEEP_PASSING_HINT = " (--keep-passing writes the rest)"
UNTIMED_HINT = ". With no GPU, `ab` can still compare the machine code of these kernels."
_MOST_KERNELS = 12
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey them


def message(seen: FailureSeen) -> str:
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
    name = f"{seen.name} on {seen.side}" if seen.side else seen.name
    return f"FAILED {name}\n" + textwrap.indent(text, "  ")
