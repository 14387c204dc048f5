"""Reads from a compiled kernel what a GPU's driver reports on loading it.

Launchers size their grids by these figures. It happens while a compile is timed, so no tool is run.
"""

import struct

from orchestrator.binaries import cubins, elf

_MACHINE_OFFSET = 18  # of e_machine, in an ELF file's header
_AMD_MACHINE = 224  # EM_AMDGPU


def registers_and_spills(binary: bytes) -> tuple[int, int] | tuple[None, None]:
    """Returns the registers and the spilled 32-bit words, or Nones for an unknown layout."""
    is_amd = struct.unpack_from("<H", binary, _MACHINE_OFFSET)[0] == _AMD_MACHINE
    try:
        registers, stack_bytes = _of_amd_code_object(binary) if is_amd else _of_cubin(binary)
    except (LookupError, ValueError, elf.Unreadable):
        return None, None
    return registers, stack_bytes // 4


def _of_cubin(binary: bytes) -> tuple[int, int]:
    (kernel,) = cubins.kernels(binary)
    if kernel.registers is None:
        raise LookupError
    return kernel.registers, kernel.stack_bytes


def _of_amd_code_object(binary: bytes) -> tuple[int, int]:
    def number_after(key: bytes) -> int:
        """Reads a key's integer from the metadata, which is in MessagePack."""
        packed_key = bytes([0xA0 + len(key)]) + key  # a short string's first byte has its length
        at = binary.index(packed_key) + len(packed_key)
        if binary[at] < 0x80:  # a small integer is its own byte
            return binary[at]
        width = {0xCC: 1, 0xCD: 2, 0xCE: 4}[binary[at]]  # uint8, uint16 or uint32
        return int.from_bytes(binary[at + 1 : at + 1 + width], "big")

    return number_after(b".vgpr_count"), number_after(b".private_segment_fixed_size")
