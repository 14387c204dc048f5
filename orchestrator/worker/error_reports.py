"""Turns an exception into a message for the benchmark's author."""

import contextlib
import os
import sys
import traceback

from orchestrator.authoring.validation import AuthoringError
from orchestrator.protocol.cases import Setup
from orchestrator.protocol.replies import Broken
from orchestrator.worker import user_code
from orchestrator.worker.compilers.launches import kernel_that_raised, seen_in_case
from orchestrator.worker.loading.params import BadOverride
from orchestrator.worker.refusal import Refusal

_HARNESS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MAX_MESSAGE = 3000
_MAX_FRAMES = 12
_STOOD_IN = "There is no GPU: torch ran on the CPU, and Triton kernels were compiled and not run."
_ERRORS_FROM_BAD_VALUES = (ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError)
_SIGNS_OF_A_DEVICE_FAULT = (
    *("illegal memory access", "illegal instruction", "misaligned address"),
    *("device-side assert", "unspecified launch failure", "CUBLAS_STATUS_EXECUTION_FAILED"),
)


def describe(error: BaseException, setup: Setup, only_compiled: bool) -> Broken:
    """`only_compiled` says that a Triton launch before the error was not run."""
    with contextlib.suppress(OSError, ValueError):  # the benchmark may have closed these
        print(end="", flush=True, file=sys.__stdout__)
    with contextlib.suppress(OSError, ValueError):
        if not isinstance(error, SystemExit):  # whose last output is read from the log
            traceback.print_exception(error, file=sys.__stderr__)  # the log has all of it
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_HARNESS, "<frozen "))
        and not frame.filename.endswith("/importlib/__init__.py")
    ]
    if isinstance(error, BadOverride):
        return Broken(str(error), "", bad_usage=True)
    if isinstance(error, AuthoringError):
        if error.code:
            return Broken(f"{error.code.co_filename}:{error.code.co_firstlineno}: {error}", "")
        place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
        return Broken(f"{place}{error}", "")

    own = [
        frame
        for frame in frames
        if frame.filename.startswith(setup.suite)
        or (
            setup.script
            and user_code.is_users(frame.filename)
            and "-packages/" not in frame.filename
        )
        or (frame.filename.startswith(setup.project) and "-packages/" not in frame.filename)
    ]
    if isinstance(error, Refusal):
        message = str(error)
    else:
        message = "".join(traceback.format_exception_only(error)).strip()[:_MAX_MESSAGE]
    if isinstance(error, SystemExit):
        message = f"the benchmark called sys.exit({error.code!r:.{_MAX_MESSAGE}})"
    elif message == "EOFError: EOF when reading a line":
        message += " (a benchmark's standard input is empty)"
    # Otherwise the launch that raises is only the first one after the fault.
    if os.environ.get("CUDA_LAUNCH_BLOCKING") == "1" and (
        kernel := kernel_that_raised(error.__traceback__)
    ):
        message = f"in the kernel {kernel}: {message}"
    # The line that raised may be a library's, and is then what says most.
    last = [
        frame
        for frame in frames[-1:]
        if own
        and frame not in own
        and "-packages/" in frame.filename
        and user_code.is_users(frame.filename)
    ]
    lines = "".join(traceback.format_list([*(own or frames), *last][-_MAX_FRAMES:]))
    if setup.device == "cpu" and setup.script:
        lines += _STOOD_IN * (only_compiled or "cuda" in message.lower())
    elif setup.device == "cpu" and isinstance(error, _ERRORS_FROM_BAD_VALUES):
        lines += _advice_with_no_gpu(
            message + "".join(f.line or "" for f in frames[-1:]), only_compiled
        )
    is_device_fault = any(sign in message for sign in _SIGNS_OF_A_DEVICE_FAULT)
    if is_device_fault:  # it may depend on where tensors lie, and not come again in a new process
        lines += "".join(f"launched: {each}\n" for each in seen_in_case.values())
    has_exited = isinstance(error, SystemExit)
    return Broken(_printable(message), _printable(lines), False, is_device_fault, has_exited)


def _advice_with_no_gpu(complaint: str, only_compiled: bool) -> str:
    if "cuda" in complaint.lower():
        return 'This ran on the CPU. Use b.device, or say needs="gpu".'
    if only_compiled:
        return (
            "With no GPU a Triton kernel is compiled and not run. "
            'Code that depends on the values it writes must say needs="gpu".'
        )
    return ""


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
