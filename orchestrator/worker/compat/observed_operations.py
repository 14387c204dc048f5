"""Shows each of torch's operators and each Triton launch, with the tensors that it touches."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.worker import values
from orchestrator.worker.compat import launches
from orchestrator.worker.compat.private import lookup


@contextlib.contextmanager
def observing(observe: Callable[[list[Any], list[Any]], None]) -> Iterator[None]:
    """`observe` is given the tensors that an operation was passed, and those that it wrote."""

    def dispatch(operator: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        result = operator(*arguments, **named)
        schema = getattr(operator, "_schema", None)  # a higher-order operator has none
        if schema and not operator.is_view and not _takes_only_a_shape(schema.name):
            names = (each.name for each in schema.arguments)
            given = dict(zip(names, arguments, strict=False)) | named
            mutable = (e.name for e in schema.arguments if e.alias_info and e.alias_info.is_write)
            observe(_tensors(given), _tensors([result, *map(given.get, mutable)]))
        return result

    def launch(run: Any, kernel: Any, *arguments: Any, **named: Any) -> Any:
        """A kernel declares nothing, so a write shows only as a change."""
        given = _tensors([arguments, named])
        with lookup(sys.modules["torch"], "_C._DisableTorchDispatch")():
            before = list(map(values.digest, given))
            result = run(kernel, *arguments, **named)
            after = list(map(values.digest, given))
        observe(
            given, [t for t, *both in zip(given, before, after, strict=True) if len({*both}) > 1]
        )
        return result

    with dispatching(dispatch), contextlib.ExitStack() as stack:
        if triton := sys.modules.get("triton"):
            stack.enter_context(
                launches.wrapped(lookup(triton, "runtime.JITFunction"), "run", launch)
            )
        yield


def _takes_only_a_shape(operator: str) -> bool:
    return any(part in operator for part in ("_like", "::new_", "::empty"))


def _tensors(value: Any) -> list[Any]:
    return list(filter(values.is_tensor, values.numeric_parts(value)))


def dispatching(dispatch: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]) -> Any:
    """A context in which `dispatch` runs every operator of this thread."""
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
