"""Checks Triton kernels with no GPU, in a process that was started with TRITON_INTERPRET=1."""

import functools
import math
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.replies import Evidence, Finding
from orchestrator.worker.checks import stored_answers
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.compat import interpreter_gaps
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.body import Body

# Work is counted and not timed, so that what gets checked does not depend on the machine's load.
# The unit is about a second on an idle core.
_WORK_A_VALUE, _WORK_AN_ELEMENT = 2e-5, 2e-9
_MOST_WORK_A_LAUNCH, _MOST_WORK_A_CHECK = 10, 60
_FIRST_ESTIMATE_AFTER = 0.5
_TOO_SLOW = "too slow for Triton's interpreter; give smaller sizes in check_params"

_work = {"launch": 0.0, "check": 0.0}


def watch() -> None:
    imports.after("triton", _patch)


def check(body: Body, tag: Tag) -> Evidence:
    """Raises Skip with the reason when the interpreter cannot judge."""
    _work["check"] = 0.0
    try:
        checker = Checker(body)
        checker.compute_reference()
        checks = checker.first_checks(instance := checker.instance(tag))
        evidence = Evidence((Finding("results", checks),))
        if instance.runtime.on_any_rank(not all(each.agrees() for each in checks)):
            return evidence
        _work["check"] = -math.inf  # these launches are known to be small enough
        redrawing = stored_answers.probe(checker, instance, with_trials=False)
        return evidence.plus(Finding("stored_answers", redrawing))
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
    _watch_values(interpreter.TensorHandle)
    _give_up_when_slow(interpreter.interpreter_builder)
    _return_handles(interpreter.InterpretedFunction)


def _watch_values(handle_type: Any) -> None:
    initialise = handle_type.__init__

    def checked(handle: Any, *arguments: Any, **options: Any) -> None:
        initialise(handle, *arguments, **options)
        name = str(getattr(handle.dtype, "scalar", handle.dtype))
        if name.startswith(("bf16", "fp8")):
            raise Skip(f"Triton's interpreter computes {name} wrongly")
        work = _WORK_A_VALUE + _WORK_AN_ELEMENT * handle.data.size
        _work["launch"] += work
        _work["check"] += work
        if _work["launch"] > _MOST_WORK_A_LAUNCH or _work["check"] > _MOST_WORK_A_CHECK:
            _work["launch"] = 0.0
            raise Skip(_TOO_SLOW)

    handle_type.__init__ = checked


def _give_up_when_slow(builder: Any) -> None:
    set_program = builder.set_grid_idx

    def watched(x: int, y: int, z: int) -> None:
        width, height, depth = builder.grid_dim
        if not (done := (x * height + y) * depth + z):
            _work["launch"] = 0.0
        elif _work["launch"] > _FIRST_ESTIMATE_AFTER and (
            _work["launch"] * width * height * depth / done > _MOST_WORK_A_LAUNCH
        ):
            raise Skip(_TOO_SLOW)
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
