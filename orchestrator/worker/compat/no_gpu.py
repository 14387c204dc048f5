"""A stand-in for Triton's GPU driver. Launches are dispatched and compiled, and not run."""

from collections.abc import Callable

from orchestrator.light_typing import Any
from orchestrator.worker.loading import imports

# Bytes of shared memory that one block may have, so that a kernel too big for its target fails.
_SHARED_MEMORY = {"sm_75": 64, "sm_80": 163, "sm_86": 99, "sm_89": 99, "sm_120": 99, "gfx942": 64}
_USUAL_SHARED_MEMORY = 227

launches = 0
installed = False


def watch(target: str) -> None:
    imports.after("triton", lambda triton: _install(triton, target))


def _install(triton: Any, target: str) -> None:
    global installed
    installed = True
    triton.runtime.driver.set_active(_Driver(triton, target))
    # A property, to win over a benchmarker that the author passed: it would need a GPU.
    triton.runtime.Autotuner.do_bench = property(lambda _: _run_once, lambda *_: None)


def _run_once(call: Callable[[], None], **_: Any) -> list[float]:
    """Compiles every config and calls it a tie, which the first one wins."""
    call()
    return [1.0, 1.0, 1.0]


def _launch(*_: Any) -> None:
    global launches
    launches += 1


class _Driver:
    def __init__(self, triton: Any, target: str) -> None:
        gpu_target = triton.backends.compiler.GPUTarget
        if target.startswith("sm_"):
            self._target = gpu_target("cuda", int(target.removeprefix("sm_")), 32)
        else:
            self._target = gpu_target("hip", target, 64 if target.startswith("gfx9") else 32)
        self._shared_memory = _SHARED_MEMORY.get(target, _USUAL_SHARED_MEMORY) * 1024
        self.utils = self

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_current_target(self) -> Any:
        return self._target

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _run_once

    def launcher_cls(self, *_: Any) -> Callable[..., None]:
        return _launch

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {"max_shared_mem": self._shared_memory}

    def load_binary(self, *_: Any) -> tuple[object, object, None, None, int]:
        """Module, function, registers, spills and the most threads that a block may have."""
        return object(), object(), None, None, 1024

    def unload_module(self, module: object) -> None:
        """Nothing was loaded."""
