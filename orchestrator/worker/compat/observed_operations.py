"""Shows each of torch's operators and each Triton launch, with the tensors that it touches."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.worker import values
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compat.wrapping import wrapped


@contextlib.contextmanager
def reads() -> Iterator[list[int]]:
    """Yields a list that collects the address of each tensor that is passed to an operation."""
    addresses: list[int] = []

    def dispatch(operator: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        schema = getattr(operator, "_schema", None)  # a higher-order operator has none
        if not (schema and (operator.is_view or _takes_only_a_shape(schema.name))):
            addresses.extend(map(values.address, _tensors([arguments, named])))
        return operator(*arguments, **named)

    def launch(run: Any, kernel: Any, *arguments: Any, **named: Any) -> Any:
        addresses.extend(map(values.address, _tensors([arguments, named])))
        return run(kernel, *arguments, **named)

    with dispatching(dispatch), contextlib.ExitStack() as stack:
        if triton := sys.modules.get("triton"):
            stack.enter_context(wrapped(lookup(triton, "runtime.JITFunction"), "run", launch))
        yield addresses


def _takes_only_a_shape(operator: str) -> bool:
    return any(part in operator for part in ("_like", "::new_", "::empty"))


def _tensors(value: Any) -> list[Any]:
    return list(filter(values.is_tensor, values.numeric_parts(value)))


def dispatching(dispatch: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]) -> Any:
    """Returns a context in which `dispatch` runs every operator of this thread."""
    usual = lookup(sys.modules["torch"], "utils._python_dispatch.TorchDispatchMode")

    class Mode(usual):  # type: ignore[misc, valid-type]
        supports_higher_order_operators = True

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True  # or torch.compile would run its function eagerly

        def __torch_dispatch__(
            self, operator: Any, _types: Any, arguments: Any = (), named: Any = None
        ) -> Any:
            return dispatch(operator, arguments, named or {})

    return Mode()
