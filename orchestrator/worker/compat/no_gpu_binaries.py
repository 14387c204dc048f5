"""Reads from a compiled kernel what a GPU's driver reports on loading it.

Launchers size their grids by these figures. It happens while a compile is timed, so no tool is run.
"""

import struct

_AMD_MACHINE = 224
_CUDA_INFO_SECTION = 0x70000000
_SIZED_ATTRIBUTE = 4
_REGISTERS, _STACK_BYTES = 0x2F, 0x12


def registers_and_spills(binary: bytes) -> tuple[int, int] | tuple[None, None]:
    """Spills are in words. None stands for a layout that is not known here."""
    is_amd = struct.unpack_from("<H", binary, 18)[0] == _AMD_MACHINE
    try:
        registers, stack_bytes = _of_code_object(binary) if is_amd else _of_cubin(binary)
    except (LookupError, ValueError, struct.error):
        return None, None
    return registers, stack_bytes // 4


def _of_cubin(binary: bytes) -> tuple[int, int]:
    (table,) = struct.unpack_from("<Q", binary, 40)
    entry_size, sections = struct.unpack_from("<HH", binary, 58)
    most: dict[int, int] = {}  # of the kernel and the functions that it calls
    for entry in range(table, table + sections * entry_size, entry_size):
        kind, at, size = struct.unpack_from("<4xI16xQQ", binary, entry)
        end = at + size
        while kind == _CUDA_INFO_SECTION and at < end:
            form, attribute, length = struct.unpack_from("<BBH", binary, at)
            if form == _SIZED_ATTRIBUTE and attribute in (_REGISTERS, _STACK_BYTES):
                (value,) = struct.unpack_from("<I", binary, at + 8)  # after the function's symbol
                most[attribute] = max(most.get(attribute, 0), value)
            at += 4 + length * (form == _SIZED_ATTRIBUTE)
    return most[_REGISTERS], most[_STACK_BYTES]


def _of_code_object(binary: bytes) -> tuple[int, int]:
    def number_after(key: bytes) -> int:
        """The metadata is MessagePack, where a key's first byte holds its length."""
        at = binary.index(bytes([0xA0 + len(key)]) + key) + 1 + len(key)
        if binary[at] < 0x80:
            return binary[at]
        width = {0xCC: 1, 0xCD: 2, 0xCE: 4}[binary[at]]
        return int.from_bytes(binary[at + 1 : at + 1 + width], "big")

    return number_after(b".vgpr_count"), number_after(b".private_segment_fixed_size")
