"""How full a kernel can keep a multiprocessor, as NVIDIA's occupancy calculator works it out."""

import math

from orchestrator.protocol.details import KernelDetail
from orchestrator.protocol.targets import TARGETS

_WARP = 32  # threads
_REGISTER_UNIT = 256  # a warp's registers are allocated in multiples of this
_PARTITIONS = 4  # of a multiprocessor, each with a quarter of its registers
_USUAL_MOST_BLOCKS = 32  # resident on one multiprocessor
_MOST_BLOCKS = {"sm_75": 16, "sm_86": 16, "sm_87": 16, "sm_89": 24, "sm_120": 24, "sm_121": 24}


def occupancy(kernel: KernelDetail, target: str | None) -> float | None:
    """Gives the share of a multiprocessor's warps that the kernel can keep resident.

    Returns None for a memory copy, and on a card whose rules are not known here.
    """
    limits = TARGETS.get(target or "")
    block, registers = kernel.get("block"), kernel.get("registers")
    if not (limits and block and registers) or limits.is_amd:
        return None
    warps = math.ceil(math.prod(block) / _WARP)
    most_warps = limits.threads_per_multiprocessor // _WARP
    of_a_warp = math.ceil(registers * _WARP / _REGISTER_UNIT) * _REGISTER_UNIT
    by_registers = limits.registers_per_block // _PARTITIONS // of_a_warp * _PARTITIONS // warps
    reserved = limits.shared_bytes_per_multiprocessor - limits.shared_bytes_per_block
    shared = (kernel.get("shared_bytes") or 0) + reserved
    by_shared = limits.shared_bytes_per_multiprocessor // max(shared, 1)
    most_blocks = _MOST_BLOCKS.get(limits.name, _USUAL_MOST_BLOCKS)
    blocks = min(by_registers, by_shared, most_warps // warps, most_blocks)
    return round(blocks * warps / most_warps, 3)
