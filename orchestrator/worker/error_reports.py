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

# These keep a report readable. The worker's log has the whole traceback.
_MAX_MESSAGE = 3000
_MAX_FRAMES = 12
_NO_GPU_NOTE = (
    "There is no GPU: torch ran on the CPU, and Triton kernels were compiled and not run."
)
_ERRORS_FROM_BAD_VALUES = (ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError)
_SIGNS_OF_A_DEVICE_FAULT = (
    *("illegal memory access", "illegal instruction", "misaligned address"),
    *("device-side assert", "unspecified launch failure", "CUBLAS_STATUS_EXECUTION_FAILED"),
)


def describe(error: BaseException, setup: Setup, only_compiled: bool) -> Broken:
    """Logs an exception, and returns the reply that reports it.

    `only_compiled` says that a Triton launch before the error was not run.
    """
    _log(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((user_code.HARNESS_FOLDER, "<frozen "))
        and not frame.filename.endswith("/importlib/__init__.py")
    ]
    if isinstance(error, BadOverride):
        return Broken(str(error), "", bad_usage=True)
    if isinstance(error, AuthoringError):
        if error.code:
            return Broken(f"{error.code.co_filename}:{error.code.co_firstlineno}: {error}", "")
        place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
        return Broken(f"{place}{error}", "")

    message = _message(error)
    lines = "".join(traceback.format_list(_frames_to_show(frames, setup)))
    if setup.device == "cpu" and setup.script:
        if only_compiled or "cuda" in message.lower():
            lines += _NO_GPU_NOTE
    elif setup.device == "cpu" and isinstance(error, _ERRORS_FROM_BAD_VALUES):
        raising_line = frames[-1].line if frames else None
        lines += _advice_with_no_gpu(message + (raising_line or ""), only_compiled)
    is_device_fault = any(sign in message for sign in _SIGNS_OF_A_DEVICE_FAULT)
    if is_device_fault:  # it may depend on where tensors lie, and not come again in a new process
        lines += "".join(f"launched: {each}\n" for each in seen_in_case.values())
    has_exited = isinstance(error, SystemExit)
    return Broken(_printable(message), _printable(lines), False, is_device_fault, has_exited)


def first_line(error: BaseException, most_characters: int) -> str:
    """Returns an exception's type and the start of its message, for a note on a row."""
    return f"{type(error).__name__}: {error}".splitlines()[0][:most_characters]


def _log(error: BaseException) -> None:
    with contextlib.suppress(OSError, ValueError):  # the benchmark may have closed these
        print(end="", flush=True, file=sys.__stdout__)
    with contextlib.suppress(OSError, ValueError):
        if not isinstance(error, SystemExit):  # whose last output is read from the log
            traceback.print_exception(error, file=sys.__stderr__)


def _message(error: BaseException) -> str:
    if isinstance(error, Refusal):
        message = str(error)
    elif isinstance(error, SystemExit):
        message = f"the benchmark called sys.exit({error.code!r:.{_MAX_MESSAGE}})"
    else:
        message = "".join(traceback.format_exception_only(error)).strip()[:_MAX_MESSAGE]
    if message == "EOFError: EOF when reading a line":
        message += " (a benchmark's standard input is empty)"
    # Otherwise the launch that raises is only the first one after the fault.
    if os.environ.get("CUDA_LAUNCH_BLOCKING") == "1" and (
        kernel := kernel_that_raised(error.__traceback__)
    ):
        message = f"in the kernel {kernel}: {message}"
    return message


def _frames_to_show(
    frames: list[traceback.FrameSummary], setup: Setup
) -> list[traceback.FrameSummary]:
    """Returns the author's own frames, or all of them if none is theirs."""
    shown = [frame for frame in frames if _is_authors(frame.filename, setup)]
    if not shown:
        return frames[-_MAX_FRAMES:]
    # The line that raised may be a library's, and is then what says most.
    last = frames[-1]
    is_librarys = user_code.is_installed(last.filename) and user_code.is_users(last.filename)
    if is_librarys and last not in shown:
        shown.append(last)
    return shown[-_MAX_FRAMES:]


def _is_authors(file: str, setup: Setup) -> bool:
    if file.startswith(setup.suite) or (setup.script and user_code.is_projects(file)):
        return True
    return file.startswith(setup.project) and not user_code.is_installed(file)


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
