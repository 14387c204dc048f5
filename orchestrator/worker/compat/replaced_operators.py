"""Keeps the harness on torch's own kernels while a library such as FlagGems replaces aten's.

Otherwise the code under test would do the arithmetic of its own check, and clear the L2 cache.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from orchestrator.worker import user_code
from orchestrator.worker.compat.private import lookup

_replaced: set[str] = set()


def watch(torch: Any, entry: Callable[..., Any]) -> None:
    """Wraps each kernel that a library registers for aten, so that the harness bypasses it.

    `entry` is the function through which the harness does all that it is asked to.
    """
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        caller: Any = sys._getframe(1)
        while caller.f_code.co_name == "impl":  # another wrapper of this
            caller = caller.f_back
        is_users = user_code.is_users(caller.f_code.co_filename)
        if is_users and library.ns == "aten" and key.endswith(("CPU", "CUDA")):
            name = (op_name if type(op_name) is str else op_name.name()).removeprefix("aten::")
            if own := own_kernel(torch, name, key):
                fn = _chosen_by_caller(own, fn, options.get("with_keyset", False), entry.__code__)
                options["with_keyset"] = True
                _replaced.add(name)
        return register(library, op_name, fn, dispatch_key, **options)

    torch.library.Library.impl = impl


def as_users(call: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a call as the user's, so that it gets the replaced kernels.

    A partial or a torch module has no frame of the user's that would show whose call it is.
    """
    return functools.partial(_users_call, call) if _replaced else call


def _users_call(call: Callable[..., Any], *given: Any) -> Any:
    return call(*given)


def own_kernel(torch: Any, name: str, key: str) -> Callable[..., Any] | None:
    """Returns torch's present kernel for an operator and a dispatch key, or None if it has none."""
    packet, _, overload = name.partition(".")
    get_kernel = lookup(torch, "library.get_kernel")
    try:
        operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
        kernel = get_kernel(operator, key)
    except (AttributeError, RuntimeError):  # torch has none, so the harness does not call it
        return None
    takes_tensor = [str(each.type) == "Tensor" for each in lookup(operator, "_schema").arguments]

    def call(keys: Any, *arguments: Any, **named: Any) -> Any:
        # The 1 of `x + 1` comes to Python as a number, and must go back as a tensor.
        boxed = (
            torch.tensor(each, dtype=type(each), device="cpu")
            if is_tensor and isinstance(each, int | float | complex)
            else each
            for each, is_tensor in zip(arguments, takes_tensor, strict=False)
        )
        return kernel.call_boxed(keys, *boxed, **named)

    return call


def _chosen_by_caller(
    own: Any, replacement: Any, takes_keys: bool, entry: Any
) -> Callable[..., Any]:
    """Returns a kernel that runs `own` for the harness, and `replacement` for anyone else."""

    def kernel(keys: Any, *arguments: Any, **named: Any) -> Any:
        frame = sys._getframe().f_back  # none, on a thread of autograd
        while frame and (code := frame.f_code) is not _users_call.__code__:
            if code is entry:
                return own(keys, *arguments, **named)
            if user_code.is_users(code.co_filename):
                break
            frame = frame.f_back
        if takes_keys:
            return replacement(keys, *arguments, **named)
        return replacement(*arguments, **named)

    return kernel
