"""Makes the command that runs a worker under Nsight Compute, and passes on what that says.

Only the worker itself is profiled. Where ncu follows a whole tree of processes, a thread that
starts a compiler can hang it.
"""

import os
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from orchestrator.errors import UsageError
from orchestrator.protocol.cases import NCU_VARIABLE, Case
from orchestrator.protocol.catalog import REPEATED
from orchestrator.runner.side import Side

_WORTH_TELLING = ("==ERROR==", "==PROF== Report:")


def asked_for() -> list[str]:
    """Returns the user's ncu command with its program found, or nothing if there is none."""
    if not (words := shlex.split(os.environ.get(NCU_VARIABLE, ""))):
        return []
    if not (program := shutil.which(words[0])):
        raise UsageError(f"{NCU_VARIABLE} names {words[0]}, which is no program on the PATH")
    return [str(Path(program).absolute()), *words[1:]]


def can_profile(case: Case) -> bool:
    """Whether a case times a warm call, which one process can make by itself."""
    return case.measure in REPEATED and case.spec.options.ranks == 1


def command(side: Side) -> tuple[str, ...]:
    """Returns the start of a command line that profiles one of this side's workers."""
    name = side.name.partition(" ")[0] or "run"
    return (
        *asked_for(),
        *("--target-processes", "application-only", "--profile-from-start", "off"),
        *("--clock-control", "none"),  # or it would lock the clocks of a card that others may use
        *("--export", str(Path.cwd() / f"{name}-%i")),  # the first number that is free
    )


def tell_outcome(logs: Path, say: Callable[[str], None]) -> None:
    """Passes on what ncu has said in the workers' logs of its reports, and of its errors."""
    texts = (each.read_text(errors="replace") for each in sorted(logs.glob("*.log")))
    lines = (line for text in texts for line in text.splitlines())
    told = dict.fromkeys(line for line in lines if line.startswith(_WORTH_TELLING))
    for line in told or ["warning: ncu profiled no kernel"]:
        say(line)
