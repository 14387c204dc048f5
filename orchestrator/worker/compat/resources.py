"""The registers, spills and shared memory of compiled Triton kernels."""

import re
import sys
from typing import Any

_known: dict[str, tuple[int, int]] = {}


def of_kernels(kernels: list[Any]) -> dict[str, int]:
    """The hungriest kernel's registers and shared memory, and the spills of all."""
    if not kernels:
        return {}
    for kernel in kernels:
        if kernel.hash not in _known:
            _known[kernel.hash] = _registers_and_spills(kernel)
    return {
        "registers": max(_known[kernel.hash][0] for kernel in kernels),
        "spill_bytes": sum(_known[kernel.hash][1] for kernel in kernels),
        "shared_bytes": max(int(kernel.metadata.shared) for kernel in kernels),
    }


def _registers_and_spills(kernel: Any) -> tuple[int, int]:
    if kernel.n_regs is not None:  # a real driver loaded it
        return kernel.n_regs, 4 * kernel.n_spills
    if "amdgcn" in kernel.asm:
        assembly = kernel.asm["amdgcn"]
        return _figure(".vgpr_count:", assembly), _figure(".private_segment_fixed_size:", assembly)

    import subprocess
    import tempfile

    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        cuobjdump = sys.modules["triton"].knobs.nvidia.cuobjdump.path
        usage = subprocess.check_output([cuobjdump, "-res-usage", cubin.name], text=True)
    return _figure("REG:", usage), _figure("STACK:", usage)


def _figure(label: str, text: str) -> int:
    return max(map(int, re.findall(re.escape(label) + r"\s*(\d+)", text)))
