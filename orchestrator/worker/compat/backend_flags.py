"""Reads the flags of torch.backends by the names that they have had since torch 2.9."""

from orchestrator.light_typing import Any
from orchestrator.worker.compat.private import lookup

_ON_A_CPU = {"highest": "ieee", "high": "tf32", "medium": "bf16"}


def backend_flag(torch: Any, path: str) -> Any:
    """Returns the flag at `path` in torch.backends, or what stands for it in an older torch."""
    if not path.endswith(".fp32_precision") or hasattr(torch.backends, "fp32_precision"):
        return lookup(torch.backends, path)
    if path.startswith("mkldnn."):
        return _ON_A_CPU[torch.get_float32_matmul_precision()]
    owner = "cudnn" if path.startswith("cudnn.") else "cuda.matmul"
    return "tf32" if lookup(torch.backends, f"{owner}.allow_tf32") else "ieee"
