"""Notes which Triton kernels a call launches, so that a failure can name them."""

import contextlib
import sys
from collections.abc import Iterator
from types import FunctionType, TracebackType
from typing import Any

from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compat.wrapping import wrapped

# Everything that `recorded` has seen in this case, for a device fault that shows only later.
seen_in_case: dict[str, str] = {}


def begin_case() -> None:
    """Forgets the kernels that the previous case launched."""
    seen_in_case.clear()


@contextlib.contextmanager
def recorded() -> Iterator[dict[str, str]]:
    """Yields a dict that gains a description of each kernel launched inside, by its name."""
    found: dict[str, str] = {}

    def note(run: Any, kernel: Any, *arguments: Any, **named: Any) -> Any:
        result = run(kernel, *arguments, **named)
        config = getattr(kernel, "best_config", None)
        found[source_function(kernel).__name__] = describe(kernel, config)
        seen_in_case.update(found)
        return result

    with contextlib.ExitStack() as stack:
        for kind in _kernel_types():
            stack.enter_context(wrapped(kind, "run", note))
        yield found


def describe(kernel: Any, config: Any = None) -> str:
    """Returns the kernel's name and place in the source, with its config if one is given."""
    code = source_function(kernel).__code__
    place = f"{code.co_name} at {code.co_filename}:{code.co_firstlineno}"
    return f"{place}, with {config_name(config)}" if config else place


def config_name(config: Any) -> str:
    """Returns an autotuner's config as text, such as `BLOCK=64,num_warps=4,num_stages=3`."""
    omitted_defaults = {"num_ctas": 1}
    settings = config.all_kwargs().items()
    return ",".join(
        f"{name}={value}" for name, value in settings if omitted_defaults.get(name) != value
    )


def source_function(kernel: Any) -> FunctionType:
    """Returns the Python function under a kernel's `jit` and `autotune` decorators."""
    while type(kernel) is not FunctionType:
        kernel = lookup(kernel, "fn")
    return kernel


def kernel_that_raised(traceback: TracebackType | None) -> str | None:
    """Describes the kernel that was being launched when an error was raised, if any was."""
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
