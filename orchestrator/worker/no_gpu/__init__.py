"""The card that stands in where there is no GPU. Launches are dispatched and compiled, not run.

This file is its driver for Triton, and keeps its state. Every start loads it, so it imports the
others only when they are needed.
"""

from orchestrator.light_typing import Any, Callable
from orchestrator.worker.loading import imports

# Other modules read these, and change them only through the functions below.
launches = 0  # how many were dispatched and not run
is_watching = False  # this worker has no GPU, so Triton gets the stand-in when it is imported
installed = False  # Triton has been imported, and has the stand-in
is_pretended = False  # a script is told that there is a GPU
has_faked_tensors = False  # the script has asked for a tensor on that GPU, and got one on the CPU


def watch(target: str) -> None:
    """Gives Triton a driver for `target`, such as "sm_90", as soon as it is imported."""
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
    """Stands in for `do_bench`. Each config compiles and all tie, so the first one wins."""
    call()
    return [1.0, 1.0, 1.0]


def note_launch(*_: Any) -> None:
    """Counts a launch that was not run. Triton calls it in place of a kernel's launcher."""
    global launches
    launches += 1


class _Driver:
    """Answers what Triton asks of a GPU's driver. The methods have Triton's names."""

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
        """Does nothing, since there is only one device."""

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
        """Does nothing, since there is no L2 to flush."""

    def clear_cache(self, cache: None) -> None:
        """Does nothing, since there is no L2 to flush."""

    def launcher_cls(self, *_: Any) -> Callable[..., None]:
        return note_launch

    def get_device_properties(self, device: int | None = None) -> dict[str, Any]:
        from orchestrator.worker.no_gpu import card_queries

        return card_queries.for_triton(self._name)

    def query_nvidia_smi(self, attrs: list[str]) -> list[int]:
        from orchestrator.worker.no_gpu import card_queries

        return card_queries.for_nvidia_smi(self._name, attrs)

    def load_binary(
        self, name: str, binary: bytes, *_: Any
    ) -> tuple[object, object, int | None, int | None, int]:
        """Returns a module, a function, the registers, the spills and a block's most threads."""
        from orchestrator.worker.no_gpu import loaded_binaries

        registers, spills = loaded_binaries.registers_and_spills(binary)
        return object(), object(), registers, spills, 1024

    def unload_module(self, module: object) -> None:
        """Does nothing, since nothing was loaded."""
