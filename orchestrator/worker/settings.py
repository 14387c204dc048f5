"""torch's process-wide settings, which one benchmark must not change for the next."""

import sys

from orchestrator.light_typing import Any
from orchestrator.worker.compat.backend_flags import backend_flag
from orchestrator.worker.loading import imports

_THREADS = "torch.get_num_threads()"
_FLAGS = (
    "cuda.matmul.fp32_precision",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "cuda.matmul.allow_fp16_accumulation",
    "cudnn.conv.fp32_precision",
    "cudnn.enabled",
    "cudnn.benchmark",
    "cudnn.deterministic",
    "mkldnn.matmul.fp32_precision",
)

_at_import: dict[str, str] = {}


def watch(threads: int) -> None:
    """Fixes torch's number of threads as soon as it is imported, and notes its settings then."""

    def fix_threads(torch: Any) -> None:
        torch.set_num_threads(threads)
        torch.set_num_interop_threads(threads)
        _at_import.update(current())

    imports.after("torch", fix_threads)


def current() -> dict[str, str]:
    """Returns each setting as text, by the expression that reads it. It is empty without torch."""
    if not (torch := sys.modules.get("torch")):
        return {}
    settings = {f"torch.backends.{flag}": backend_flag(torch, flag) for flag in _FLAGS} | {
        _THREADS: torch.get_num_threads(),
        "torch.get_default_dtype()": torch.get_default_dtype(),
        "torch.get_default_device()": torch.get_default_device(),
        "torch.is_grad_enabled()": torch.is_grad_enabled(),
        "torch.are_deterministic_algorithms_enabled()": (
            torch.are_deterministic_algorithms_enabled()
        ),
    }
    # Saving and restoring allow_tf32 turns "none" into "ieee", which means the same.
    return {name: "ieee" if value == "none" else str(value) for name, value in settings.items()}


def changed_since(earlier: dict[str, str]) -> dict[str, tuple[str, str]]:
    """Returns the old and new values of each setting that differs from `earlier`.

    The number of threads is compared with that at torch's import, since not even a file's top level
    may change it.
    """
    before = _at_import | {name: value for name, value in earlier.items() if name != _THREADS}
    return {name: (before[name], now) for name, now in current().items() if now != before[name]}


def precision() -> dict[str, str]:
    """Returns the settings that affect numerical precision, by the names that rows use."""
    return {
        name.removeprefix("torch.backends.").removeprefix("torch.get_").removesuffix("()"): value
        for name, value in current().items()
        if any(word in name for word in ("precision", "accumulation", "dtype"))
    }
