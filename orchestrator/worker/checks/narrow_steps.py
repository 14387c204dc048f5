"""Looks for a step in 16 bits or in tf32 within a call, which could explain a small error."""

import contextlib
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.protocol.comparisons import Check, Deviation
from orchestrator.worker import settings, user_code, values
from orchestrator.worker.compilers import kernel_facts
from orchestrator.worker.compilers.call_tracer import CallTracer
from orchestrator.worker.instance import Instance

_IN_TRITONS_IR = re.compile(r"(?<=[x<: ])(b?f16|f8E\w+)\b|(?<=inputPrecision = )tf32\b")
_TRITONS_TYPE = re.compile(r"\b(bf16|fp16|fp8\w+)\b")
_PRODUCT = re.compile(r"matmul|mm$|linear|einsum|attention")
_TYPE_NAMES = {"f16": "float16", "fp16": "float16", "bf16": "bfloat16"}


def named_in(check: Check, instance: Instance) -> Check:
    """Returns the check with the call's first narrow step named in each small deviation.

    It makes one more call, and only after a float32 result was wrong by a little.
    """
    if instance.runtime.world_size > 1:  # the other ranks would not make the call
        return check
    noted = (
        each._replace(narrow_step=_first_step(instance))
        if isinstance(each, Deviation) and each.could_be_from_a_narrow_step() and not each.agrees()
        else each
        for each in check.comparisons
    )
    return check._replace(comparisons=tuple(noted))


def _first_step(instance: Instance) -> str | None:
    """Makes a call, and returns the type and the place of its first narrow step, or None."""
    steps: list[str] = []
    tracer = CallTracer()

    def note(frame: FrameType, event: str, argument: Any) -> None:
        tracer.note(frame, event, argument)
        if event == "call" and not steps:
            steps.extend(_of_interpreter(frame))

    # The row has failed already, and nothing that this call does may hide why.
    with contextlib.suppress(Exception, Skip):
        instance.prelude()
        with _watching_torch(steps):
            sys.setprofile(note)
            try:
                instance.call()
            finally:
                sys.setprofile(None)
        steps.extend(_of_triton(tracer.launches))
    return next(iter(steps), None)


@contextlib.contextmanager
def _watching_torch(steps: list[str]) -> Iterator[None]:
    torch: Any = sys.modules.get("torch")
    if not torch:
        yield
        return
    precision = settings.current()

    class Watching(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = function(*args, **kwargs or {})
            tensors = [each for each in (result, *args) if values.is_tensor(each)]
            if kind := _narrow_type(getattr(function, "__name__", ""), tensors, precision):
                steps.append(f"{kind} at {user_code.place(sys._getframe())}")
            return result

    is_compiled = "torch._dynamo" in sys.modules  # it would compile again for this mode
    stance = torch.compiler.set_stance("force_eager") if is_compiled else contextlib.nullcontext()
    with stance, Watching():
        yield


def _narrow_type(function: str, tensors: list[Any], precision: dict[str, str]) -> str | None:
    floats = [each for each in tensors if each.is_floating_point()]
    if narrow := [each for each in floats if each.element_size() < 4]:
        return str(narrow[0].dtype).removeprefix("torch.")
    if not floats or not ("conv" in function or _PRODUCT.search(function)):
        return None
    on_gpu = "cudnn.conv" if "conv" in function else "cuda.matmul"
    flag = on_gpu if floats[0].is_cuda else "mkldnn.matmul"
    kind = precision[f"torch.backends.{flag}.fp32_precision"]
    return None if kind == "ieee" else _TYPE_NAMES.get(kind, kind)


def _of_triton(launches: list[kernel_facts.Launch]) -> Iterator[str]:
    for launch in launches:
        code = kernel_facts.code_of(launch.kernel)
        if code and (kind := _IN_TRITONS_IR.search(code.asm.get("ttir", ""))):
            yield f"{_TYPE_NAMES.get(kind[0], kind[0])} in the kernel {code.metadata['name']}"


def _of_interpreter(frame: FrameType) -> Iterator[str]:
    """Yields the narrow step if this frame is Triton's interpreter making a narrow value."""
    if frame.f_code.co_qualname == "tensor.__init__" and (
        kind := _TRITONS_TYPE.search(str(frame.f_locals.get("type")))
    ):
        yield f"{_TYPE_NAMES.get(kind[0], kind[0])} at {user_code.place(frame)}"
