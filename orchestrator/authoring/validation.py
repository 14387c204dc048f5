"""Refuses arguments that cannot be what the author meant, and says what to write instead."""

from collections.abc import Collection
from types import CodeType, FunctionType

from orchestrator.light_typing import Any

# inspect's CO_ flags. Importing inspect would slow every start.
_TAKES_ANY_NUMBER = 0x4
_GENERATOR_OR_COROUTINE = 0x20 | 0x80 | 0x200


class AuthoringError(Exception):
    """A mistake in how a benchmark is written.

    It is reported at `code` if that is given, or else at the author's last line that was running.
    """

    def __init__(self, message: str, code: CodeType | None = None) -> None:
        super().__init__(message)
        self.code = code


def listed(value: Any) -> tuple[Any, ...]:
    """Returns one value, or a list of values, as a tuple."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def choice(kind: str, value: Any, known: Collection[str]) -> str:
    """Returns the value if it is a known one, or else refuses it and suggests the nearest."""
    if isinstance(value, str) and value in known:
        return value
    import difflib

    nearest = difflib.get_close_matches(str(value), list(known), n=1)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise AuthoringError(f"unknown {kind} {value!r}.{guess} Use one of: {', '.join(known)}.")


def refuse_unknown(arguments: dict[str, Any], known: Collection[str]) -> None:
    for name in arguments:
        choice("argument", name, known)


def whole_number(name: str, value: Any, least: int) -> int | None:
    if value is None or (type(value) is int and value >= least):
        return value
    raise AuthoringError(f"{name}={value!r} is not a count. Give a whole number, {least} or more.")


def amount(name: str, value: Any) -> float | None:
    """Returns the value as a float, and refuses one that is negative or not finite."""
    if value is None:
        return None
    if hasattr(value, "__float__") and 0 <= float(value) < float("inf"):
        return float(value)
    raise AuthoringError(f"{name}={value!r} is not an amount. Give a finite number, 0 or more.")


def seconds(name: str, value: Any) -> float | None:
    if value == 0:
        raise AuthoringError(f"{name}=0 leaves no time. Give a number of seconds above 0.")
    return amount(name, value)


def needs_list(needs: Any) -> tuple[str, ...]:
    """Returns `needs=` as a tuple of "gpu" and names of modules."""
    for need in listed(needs):
        if need in ("cuda", "CUDA", "GPU"):
            raise AuthoringError(
                f'needs={need!r} would name a module. For a GPU, write needs="gpu".'
            )
    if all(isinstance(need, str) and need for need in listed(needs)):
        return listed(needs)
    raise AuthoringError(
        f'needs={needs!r} is not understood. Give "gpu", a module name, or a list.'
    )


def plain_function(decorator: str, function: Any) -> None:
    """Refuses what is not callable, and a generator or coroutine, whose call runs none of it."""
    if not callable(function):
        raise AuthoringError(f"{decorator} got {function!r}, not a function. Name its arguments.")
    code = getattr(function, "__code__", None)
    if code and code.co_flags & _GENERATOR_OR_COROUTINE:
        raise AuthoringError(
            f"{decorator} needs a plain function. Remove `yield` or `async`.", code
        )


def call_without_arguments(decorator: str, function: Any) -> None:
    """Refuses a function that cannot be called with no arguments."""
    plain_function(decorator, function)
    if type(function) is FunctionType:
        code = function.__code__
        if required := code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]:
            raise AuthoringError(
                f"{decorator} calls its function with no arguments. Remove "
                f"{', '.join(required)}, and use the variables of the body directly."
            )


def call_with_given(decorator: str, function: Any) -> None:
    """Refuses a timed function that cannot take the value of its `given=` function."""
    if not _takes_one_argument(decorator, function):
        raise AuthoringError(
            f"with given=, {decorator} calls its function with one argument: what the given "
            "function returned. Have it take exactly that one."
        )


def call_with_result(decorator: str, function: Any) -> None:
    """Refuses a check that cannot take a result as its one argument."""
    if not _takes_one_argument(decorator, function):
        raise AuthoringError(
            f"{decorator} calls its function with one argument: the result. Have it take that."
        )


def _takes_one_argument(decorator: str, function: Any) -> bool:
    plain_function(decorator, function)
    if type(function) is not FunctionType:
        return True
    code = function.__code__
    required = code.co_argcount - len(function.__defaults__ or ())
    return required <= 1 and bool(code.co_argcount or code.co_flags & _TAKES_ANY_NUMBER)


def pattern(name: str, value: Any) -> None:
    """Refuses a value that is neither None nor a regular expression."""
    if value is None:
        return
    import re

    try:
        re.search(value, "")
    except (re.error, TypeError) as error:
        raise AuthoringError(f"{name}={value!r}: {error}. Give one regular expression.") from None
