"""Keeps torch.compile from taking the harness's hooks for the program's own code."""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from orchestrator.worker.compat.private import lookup
from orchestrator.worker.loading import imports

Function = TypeVar("Function", bound=Callable[..., Any])


def hook(function: Function) -> Function:
    """Keeps torch.compile from compiling this function and anything that it calls."""
    imports.after("torch", lambda _: _skip(function.__code__, with_callees=True))
    return function


def wrapper(function: Function) -> Function:
    """Keeps torch.compile from compiling this function, but not the code that it calls."""
    imports.after("torch", lambda _: _skip(function.__code__, with_callees=False))
    return function


def _skip(code: CodeType, with_callees: bool) -> None:
    frames = lookup(sys.modules["torch"], "_C._dynamo.eval_frame")
    action = lookup(frames, "_FrameAction")
    strategy = lookup(frames, "_FrameExecStrategy")(
        action.SKIP, action.SKIP if with_callees else action.DEFAULT
    )
    lookup(frames, "set_code_exec_strategy")(code, strategy)
