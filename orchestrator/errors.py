"""Exit codes, and the errors that end a command with one."""

import difflib
from collections.abc import Iterable

OK = 0
REGRESSION = 1  # a row got worse, as by being slower
BAD_USAGE = 2
FAILED = 3  # a wrong result, or something broke; never a mere slowdown


class Error(Exception):
    """Ends the command with its message and no traceback."""

    exit_code = FAILED


class UsageError(Error):
    """The arguments or an input file are at fault."""

    exit_code = BAD_USAGE


class Interrupted(BaseException):
    """Raised in the main thread by a signal, so that every `finally` runs."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def suggestion(typed: str, known: Iterable[str]) -> str:
    """Returns a sentence to follow an unknown name: the nearest known one, or the choices."""
    names = sorted(set(known))
    if nearest := difflib.get_close_matches(typed, names, n=1, cutoff=0.5):
        return f"Did you mean {nearest[0]}?"
    shown = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    return f"The choices are: {shown}." if names else "There are none."
