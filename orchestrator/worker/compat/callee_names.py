"""Names a function as its caller's line does, and not by the library's plumbing that it enters."""

from types import CodeType, FrameType, FunctionType
from typing import Any

_BY_START = {
    "KernelInterface.__getitem__": "a Triton launch",
    "DisableContext.": "compiled code",
    "_disable_dynamo.": "compiled code",
    "_TorchDynamoContext.": "compiled code",
}
_OPERATOR_CALLS = ("OpOverloadPacket.__call__", "OpOverload.__call__", "TorchBindOpOverload.")
_WRAPPED = ("func", "fn", "f", "function", "if_false")  # what decorators call their function


def of_code(code: CodeType) -> str:
    """Returns the name of one of the user's functions."""
    return code.co_qualname.replace(".<locals>", "")


def of_builtin(function: Any) -> str:
    """Returns the name of a function written in C, such as `torch.add`."""
    name: str = function.__qualname__
    if name.startswith(("PyCapsule.", "pybind11_")):
        return str(function.__name__)
    return name.replace("_VariableFunctionsClass.", "torch.").replace("TensorBase.", "Tensor.")


def of_frame(frame: FrameType) -> str:
    """Returns the name of the library's Python function that this frame is entering."""
    name, method = frame.f_code.co_qualname, frame.f_code.co_name
    for start, readable in _BY_START.items():
        if name.startswith(start):
            return readable
    if "<locals>" in name:
        given = frame.f_locals
        wrapped = (given[each] for each in _WRAPPED if type(given.get(each)) is FunctionType)
        return next((each.__name__ for each in wrapped), of_code(frame.f_code))
    if name == "Function.apply":
        return f"{frame.f_locals['cls'].__name__}.apply"
    if method in ("__call__", "_wrapped_call_impl", "__init__", "__enter__", "__exit__"):
        owner = frame.f_locals.get("self")
        return name if owner is None else _of_special_method(name, method, owner)
    return name


def _of_special_method(name: str, method: str, owner: Any) -> str:
    kind, attributes = type(owner), getattr(owner, "__dict__", {})
    if name.startswith(_OPERATOR_CALLS):
        return "op " + "::".join(str(owner).split(".")[:2])
    if name == "CustomOpDef.__call__" and "_qualname" in attributes:
        return f"op {attributes['_qualname']}"
    if name.startswith("_GeneratorContextManager.") and "gen" in attributes:
        return f"{getattr(attributes['gen'], '__name__', kind.__name__)}.{method}"
    if method in ("__call__", "_wrapped_call_impl"):
        return str(attributes.get("__name__", kind.__name__))
    return f"{kind.__module__}.{kind.__name__}.{method}"
