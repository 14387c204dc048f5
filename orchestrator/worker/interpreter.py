"""Checks Triton kernels with no GPU, in a process that was started with TRITON_INTERPRET=1."""

import functools
import time
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.findings import Check
from orchestrator.model import Tag
from orchestrator.worker import imports, interpreter_gaps
from orchestrator.worker.checking import Checker
from orchestrator.worker.subject import Subject

_MOST_SECONDS = 8  # for one launch
_FIRST_ESTIMATE_AFTER = 0.5


def watch() -> None:
    imports.after("triton", _patch)


def check(subject: Subject, tag: Tag) -> tuple[Check, ...]:
    """Raises Skip with the reason when the interpreter cannot judge."""
    try:
        checker = Checker(subject)
        checker.compute_reference()
        return checker.first_checks(checker.instance(tag))
    except Exception as error:
        if type(error).__name__ != "InterpreterError":
            raise
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, AssertionError):  # the kernel's own
            raise
        # The kernel has compiled, so it is the interpreter that falls short.
        detail = f"{type(cause).__name__}: {cause}".splitlines()[0][:200]
        raise Skip(f"Triton's interpreter cannot run it ({detail})") from None


def _patch(_triton: Any) -> None:
    from triton.runtime import interpreter

    interpreter_gaps.fill()
    _refuse_narrow_floats(interpreter.TensorHandle)
    _give_up_when_slow(interpreter.interpreter_builder)
    _return_handles(interpreter.InterpretedFunction)


def _refuse_narrow_floats(handle_type: Any) -> None:
    initialise = handle_type.__init__

    def checked(handle: Any, *arguments: Any, **options: Any) -> None:
        initialise(handle, *arguments, **options)
        name = str(getattr(handle.dtype, "scalar", handle.dtype))
        if name.startswith(("bf16", "fp8")):
            raise Skip(f"Triton's interpreter computes {name} wrongly")

    handle_type.__init__ = checked


def _give_up_when_slow(builder: Any) -> None:
    set_program = builder.set_grid_idx
    started = 0.0

    def watched(x: int, y: int, z: int) -> None:
        nonlocal started
        width, height, depth = builder.grid_dim
        if not (done := (x * height + y) * depth + z):
            started = time.monotonic()
        elif (elapsed := time.monotonic() - started) > _FIRST_ESTIMATE_AFTER and (
            elapsed * width * height * depth / done > _MOST_SECONDS
        ):
            raise Skip("too slow for Triton's interpreter; give smaller sizes in check_params")
        set_program(x, y, z)

    builder.set_grid_idx = watched


def _return_handles(function_type: Any) -> None:
    """A launch or a warmup gives a compiled kernel to launch again, as it does on a GPU."""

    class Handle:
        def __init__(self, function: Any) -> None:
            self._function = function

        def __getitem__(self, grid: Any) -> Any:
            return lambda *arguments, stream=None: self._function[tuple(grid)](*arguments)

        def __getattr__(self, name: str) -> Any:
            raise Skip(f"Triton's interpreter has no compiled kernel to give `{name}`")

    def run_and_return(function: Any, *arguments: Any, **options: Any) -> Handle:
        run(function, *arguments, **options)
        return Handle(function)

    def launcher(function: Any, grid: Any) -> Any:
        return functools.partial(run_and_return, function, grid=grid, warmup=False)

    def run_on_instance(function: Any, *arguments: Any, **options: Any) -> None:
        function.run(*arguments, **options)

    run = getattr(function_type, "run", run_on_instance)
    if run is run_on_instance:  # Triton 3.4, which has no warmup either
        function_type.__getitem__ = launcher
        function_type.warmup = lambda function, *_, **__: Handle(function)
    else:
        function_type.run = run_and_return
