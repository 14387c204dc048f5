"""The registers and spills of compiled Triton kernels."""

import re
from typing import Any

from orchestrator.binaries import cubins


def registers_and_spills(loaded: tuple[int, int] | None, asm: dict[str, Any]) -> tuple[int, int]:
    """Returns a kernel's registers and its spilled bytes.

    `loaded` has the registers and spilled words that a driver reported, if one has loaded it.
    """
    if loaded:
        return loaded[0], 4 * loaded[1]
    if assembly := asm.get("amdgcn"):
        return _figure(".vgpr_count:", assembly), _figure(".private_segment_fixed_size:", assembly)
    (kernel,) = cubins.kernels(asm["cubin"])
    return kernel.registers or 0, kernel.stack_bytes


def _figure(label: str, text: str) -> int:
    return max(map(int, re.findall(re.escape(label) + r"\s*(\d+)", text)))
