"""Notes which Triton kernels a call launches, so that a failure can name them."""

import contextlib
import sys
from collections.abc import Iterator
from types import FunctionType, TracebackType
from typing import Any

from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compat.wrapping import wrapped

of_this_case: dict[str, str] = {}  # all that `recorded` has seen, for a fault that shows only later


@contextlib.contextmanager
def recorded() -> Iterator[dict[str, str]]:
    """Gives a dict that gets a description of each kernel, by its name."""
    found: dict[str, str] = {}

    def note(run: Any, kernel: Any, *arguments: Any, **named: Any) -> Any:
        result = run(kernel, *arguments, **named)
        config = getattr(kernel, "best_config", None)
        found[source_function(kernel).__name__] = describe(kernel, config)
        of_this_case.update(found)
        return result

    with contextlib.ExitStack() as stack:
        for kind in _kernel_types():
            stack.enter_context(wrapped(kind, "run", note))
        yield found


def describe(kernel: Any, config: Any = None) -> str:
    code = source_function(kernel).__code__
    place = f"{code.co_name} at {code.co_filename}:{code.co_firstlineno}"
    return f"{place}, with {config_name(config)}" if config else place


def config_name(config: Any) -> str:
    usual = {"num_ctas": 1}
    settings = config.all_kwargs().items()
    return ",".join(f"{name}={value}" for name, value in settings if usual.get(name) != value)


def source_function(kernel: Any) -> FunctionType:
    while type(kernel) is not FunctionType:
        kernel = lookup(kernel, "fn")
    return kernel


def launching(traceback: TracebackType | None) -> str | None:
    """The kernel that was being launched when this was raised."""
    kinds, found = tuple(_kernel_types()), None
    while traceback:
        variables = traceback.tb_frame.f_locals
        if issubclass(type(variables.get("self")), kinds) and (not found or "config" in variables):
            found = describe(variables["self"], variables.get("config"))
        traceback = traceback.tb_next
    return found


def _kernel_types() -> Iterator[type]:
    if triton := sys.modules.get("triton"):
        yield lookup(triton, "runtime.JITFunction")
        yield lookup(triton, "runtime.Autotuner")
    interpreter = sys.modules.get("triton.runtime.interpreter")
    if interpreter and hasattr(interpreter.InterpretedFunction, "run"):
        yield interpreter.InterpretedFunction
