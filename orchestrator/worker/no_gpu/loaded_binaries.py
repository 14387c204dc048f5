"""Reads from a compiled kernel what a GPU's driver reports on loading it.

Launchers size their grids by these figures. It happens while a compile is timed, so no tool is run.
"""

import struct

from orchestrator.binaries import cubins, elf

_AMD_MACHINE = 224


def registers_and_spills(binary: bytes) -> tuple[int, int] | tuple[None, None]:
    """Spills are in words. None stands for a layout that is not known here."""
    is_amd = struct.unpack_from("<H", binary, 18)[0] == _AMD_MACHINE
    try:
        registers, stack_bytes = _of_code_object(binary) if is_amd else _of_cubin(binary)
    except (LookupError, ValueError, elf.Unreadable):
        return None, None
    return registers, stack_bytes // 4


def _of_cubin(binary: bytes) -> tuple[int, int]:
    (kernel,) = cubins.kernels(binary)
    if kernel.registers is None:
        raise LookupError
    return kernel.registers, kernel.stack_bytes


def _of_code_object(binary: bytes) -> tuple[int, int]:
    def number_after(key: bytes) -> int:
        """The metadata is MessagePack, where a key's first byte holds its length."""
        at = binary.index(bytes([0xA0 + len(key)]) + key) + 1 + len(key)
        if binary[at] < 0x80:
            return binary[at]
        width = {0xCC: 1, 0xCD: 2, 0xCE: 4}[binary[at]]
        return int.from_bytes(binary[at + 1 : at + 1 + width], "big")

    return number_after(b".vgpr_count"), number_after(b".private_segment_fixed_size")
