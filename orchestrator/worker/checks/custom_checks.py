"""Runs the functions under @b.check."""

import traceback
from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.protocol.comparisons import Mismatch


def first_objection(checks: Sequence[Callable[[Any], Any]], result: Any) -> Mismatch | None:
    """Returns the complaint of the first check that raises or returns False, or None."""
    for check in checks:
        code = getattr(check, "__code__", None)
        file, line = (code.co_filename, code.co_firstlineno) if code else ("the benchmark", 0)
        try:
            if _is_refusal(check(result)):
                return Mismatch(f"{file}:{line}", "custom", "that it returned False", "")
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
            line, source = (frames[-1].lineno or line, frames[-1].line) if frames else (line, "")
            said = " ".join(str(error).split())[:400] or source
            return Mismatch(f"{file}:{line}", "custom", f"{type(error).__name__}: {said}", "")
    return None


def _is_refusal(answer: Any) -> bool:
    """Whether a check returned False, or a mask with a False in it.

    `lambda y: y.min() >= 0` raises nothing, and would otherwise be a check that cannot fail.
    """
    is_mask = "bool" in str(getattr(answer, "dtype", ""))
    return not answer.all() if is_mask else answer is False
