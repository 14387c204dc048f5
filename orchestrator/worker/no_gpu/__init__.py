"""The card that stands in where there is no GPU. Launches are dispatched and compiled, and not run.

This file is its driver for Triton, and keeps its state. Every start loads it, so it imports the
others only when they are needed.
"""

from orchestrator.light_typing import Any, Callable
from orchestrator.worker.loading import imports

launches = 0
is_watching = False  # so there is no GPU
installed = False
is_pretended = False  # a script is told that there is a GPU
has_faked_tensors = (
    False  # the script has asked for a tensor on that GPU, which its rows should say
)


def watch(target: str) -> None:
    global is_watching
    is_watching = True
    imports.after("triton", lambda triton: _install(triton, target))
    imports.after("torch", lambda _: imports.after("triton", lambda _: _answer_torch(target)))


def pretend_gpu() -> None:
    global is_pretended
    is_pretended = True


def note_tensor_for_gpu() -> None:
    global has_faked_tensors
    has_faked_tensors = True


def _answer_torch(target: str) -> None:
    from orchestrator.worker.no_gpu import card_queries

    card_queries.answer_torch(target)


def _install(triton: Any, target: str) -> None:
    global installed
    installed = True
    triton.runtime.driver.set_active(driver := _Driver(triton, target))
    triton.testing.nvsmi = driver.query_nvidia_smi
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
        self._name = target
        self.utils = self

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        """There is only one."""

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        from orchestrator.worker.no_gpu import card_queries

        return card_queries.card(self._name).capability

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_current_target(self) -> Any:
        return self._target

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda:0" if is_pretended else "cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _run_once

    def get_empty_cache_for_benchmark(self) -> None:
        """There is no L2 to flush."""

    def clear_cache(self, cache: None) -> None:
        """There is no L2 to flush."""

    def launcher_cls(self, *_: Any) -> Callable[..., None]:
        return _launch

    def get_device_properties(self, device: int | None = None) -> dict[str, Any]:
        from orchestrator.worker.no_gpu import card_queries

        return card_queries.for_triton(self._name)

    def query_nvidia_smi(self, attrs: list[str]) -> list[int]:
        from orchestrator.worker.no_gpu import card_queries

        return card_queries.for_nvidia_smi(self._name, attrs)

    def load_binary(
        self, name: str, binary: bytes, *_: Any
    ) -> tuple[object, object, int | None, int | None, int]:
        """Module, function, registers, spills and the most threads that a block may have."""
        from orchestrator.worker.no_gpu import loaded_binaries

        registers, spills = loaded_binaries.registers_and_spills(binary)
        return object(), object(), registers, spills, 1024

    def unload_module(self, module: object) -> None:
        """Nothing was loaded."""
