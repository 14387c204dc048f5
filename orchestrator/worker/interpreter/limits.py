"""Tells what Triton's interpreter cannot do from what is wrong with a kernel."""

import traceback

from orchestrator.worker.interpreter.patching import find

_LONGEST_DETAIL = 200  # characters, since it goes into a row's note
_KERNELS_OWN_ASSERTIONS = ("create_assert", "create_assume", "_new_static_assert")
_DESCRIPTOR_RULES = ("validate", "materialize_pointers")  # of alignment, which a GPU has too


def reason_to_skip(error: BaseException) -> str | None:
    """Says what the interpreter could not do, or returns None if the error is the benchmark's."""
    if not isinstance(error, find("InterpreterError")):
        return None
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, AssertionError):
        frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
        is_tritons = str(frame.f_globals.get("__name__")).startswith("triton.")
        if not is_tritons or frame.f_code.co_name in (*_KERNELS_OWN_ASSERTIONS, *_DESCRIPTOR_RULES):
            return None
    # The kernel has compiled, so it is the interpreter that falls short.
    detail = f"{type(error).__name__}: {error}".splitlines()[0][:_LONGEST_DETAIL]
    return f"Triton's interpreter cannot run it ({detail})"
