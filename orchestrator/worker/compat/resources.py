"""The registers and spills of compiled Triton kernels."""

import re
import sys
from typing import Any


def registers_and_spills(loaded: tuple[int, int] | None, asm: dict[str, Any]) -> tuple[int, int]:
    """With the spills in bytes. `loaded` is what a real driver said, if one has loaded it."""
    if loaded:
        return loaded[0], 4 * loaded[1]
    if assembly := asm.get("amdgcn"):
        return _figure(".vgpr_count:", assembly), _figure(".private_segment_fixed_size:", assembly)

    import subprocess
    import tempfile

    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(asm["cubin"])
        cubin.flush()
        cuobjdump = sys.modules["triton"].knobs.nvidia.cuobjdump.path
        usage = subprocess.check_output([cuobjdump, "-res-usage", cubin.name], text=True)
    return _figure("REG:", usage), _figure("STACK:", usage)


def _figure(label: str, text: str) -> int:
    return max(map(int, re.findall(re.escape(label) + r"\s*(\d+)", text)))
