"""Sees the functions that never run as Python: Triton's kernels, and what torch.compile traces."""

import functools
from collections.abc import Callable
from types import CodeType
from typing import Any

from orchestrator.worker.compat.private import lookup
from orchestrator.worker.loading import imports


class Kernels:
    """Records which Triton kernels are launched, of those in the files that `is_wanted` accepts.

    Each kernel has a hook that its next launch takes off, so later launches pay nothing.
    """

    def __init__(self, is_wanted: Callable[[str], bool]) -> None:
        self._is_wanted = is_wanted
        self._launched: list[Any] = []
        self._interpreted: set[CodeType] = set()

    def watch(self, triton: Any) -> None:
        kind = lookup(triton, "runtime.JITFunction")
        initialise = kind.__init__

        @functools.wraps(initialise)
        def initialise_and_hook(kernel: Any, *arguments: Any, **named: Any) -> None:
            initialise(kernel, *arguments, **named)
            if self._is_wanted(lookup(kernel, "fn.__code__").co_filename):
                self._hook(kernel)

        kind.__init__ = initialise_and_hook
        imports.after("triton.runtime.interpreter", self._watch_interpreter)

    def take_launched(self) -> list[CodeType]:
        """Returns the code of the kernels launched since the last call, and hooks them again."""
        launched, self._launched = self._launched, []
        interpreted, self._interpreted = self._interpreted, set()
        for kernel in launched:
            self._hook(kernel)
        return [*(each.fn.__code__ for each in launched), *interpreted]

    def _hook(self, kernel: Any) -> None:
        def note(*_: Any, **__: Any) -> None:
            # A new list, since Triton is going through the old one.
            kernel.pre_run_hooks = [each for each in kernel.pre_run_hooks if each is not note]
            self._launched.append(kernel)

        kernel.pre_run_hooks = [*lookup(kernel, "pre_run_hooks"), note]

    def _watch_interpreter(self, interpreter: Any) -> None:
        rewrite = lookup(interpreter, "InterpretedFunction.rewrite")

        def noted_rewrite(kernel: Any) -> Any:
            if self._is_wanted((code := kernel.fn.__code__).co_filename):
                self._interpreted.add(code)
            return rewrite(kernel)

        interpreter.InterpretedFunction.rewrite = noted_rewrite


def watch_dynamo(note: Callable[[CodeType], None]) -> None:
    """Calls `note` with the code of each function that dynamo traces, inlined or not."""

    def watch(converter: Any) -> None:
        kind = lookup(converter, "InstructionTranslatorBase")
        initialise = kind.__init__

        @functools.wraps(initialise)
        def initialise_and_note(translator: Any, *arguments: Any, **named: Any) -> None:
            initialise(translator, *arguments, **named)
            note(lookup(translator, "f_code"))

        kind.__init__ = initialise_and_note

    imports.after("torch._dynamo.symbolic_convert", watch)
