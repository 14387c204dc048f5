"""Counts Python calls, and spots kernels, autotuners and uncompiled functions among them."""

import sys
from types import FrameType
from typing import Any

from orchestrator.worker.compat import compilers
from orchestrator.worker.compat.private import lookup


class CallTracer:
    def __init__(self) -> None:
        self.calls = 0
        self.kernels: dict[str, Any] = {}
        self.autotune: dict[str, str] = {}
        self._given_up: dict[str, str] = {}
        self._enters_dynamo = False
        if triton := sys.modules.get("triton"):  # or `note` would silently miss them
            lookup(triton, "compiler.CompiledKernel.launch_metadata")
            lookup(triton, "runtime.Autotuner.run")

    def note(self, frame: FrameType, event: str, _argument: Any) -> None:
        code = frame.f_code
        if event == "call":
            self.calls += 1
            if code.co_qualname == "CompiledKernel.launch_metadata":
                kernel = frame.f_locals["self"]
                self.kernels[kernel.hash] = kernel
            elif code.co_name == "compile_wrapper":
                self._enters_dynamo = True
            elif id(code) in compilers.given_up:  # a compiled function runs as other code
                self._given_up[code.co_name] = compilers.given_up[id(code)][1]
        elif event == "return" and code.co_qualname == "Autotuner.run":
            tuner = frame.f_locals["self"]
            if config := getattr(tuner, "best_config", None):
                self.autotune[tuner.base_fn.__name__] = str(config)

    def eager_functions(self) -> dict[str, str]:
        if not self._enters_dynamo:
            return {}
        compiles = compilers.so_far()
        is_idle = not (self._given_up or compiles.graphs or compiles.loaded)
        return {"the call": "it made no graph"} if is_idle else self._given_up
