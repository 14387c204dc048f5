"""Reads the kernels of a cubin: their registers, their stacks and a digest of their code."""

import hashlib
import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.binaries.elf import Elf

START = re.compile(rb"\x7fELF\x02\x01\x01.{11}\xbe\x00", re.DOTALL)  # 0xBE is the machine, CUDA

_CODE_SECTION = re.compile(r"\.text|\.nv\.constant[1-9]|\.nv\.global")  # bank 0 holds arguments
_IS_KERNEL = 0x10  # among a symbol's flags
# In the section .nv.info: the form of an attribute that states its own size, and two such kinds.
_SIZED_ATTRIBUTE, _REGISTERS, _STACK_BYTES = 4, 0x2F, 0x12


class Kernel(NamedTuple):
    symbol: str
    number: int  # the symbol's index, by which the disassembler knows it
    registers: int | None
    stack_bytes: int  # of each thread: its spills, and arrays that do not fit in registers
    digest: str
    cubin: bytes


def kernels(cubin: bytes) -> list[Kernel]:
    elf = Elf(cubin)
    attributes = dict(_attributes(elf))
    functions = elf.functions()
    by_name = {each.name: each for each in elf.sections}
    # Any kernel may read `__constant__` data, or call a function that was not inlined.
    shared = [".nv.constant3", *(f".text.{e.name}" for e in functions if not e.flags & _IS_KERNEL)]
    found = []
    for each in (each for each in functions if each.flags & _IS_KERNEL):
        names = f".text.{each.name}", f".nv.constant2.{each.name}", *shared
        code = _digest(elf.contents(by_name.get(name)) for name in names)
        registers = attributes.get((_REGISTERS, each.number))
        stack_bytes = attributes.get((_STACK_BYTES, each.number), 0)
        found.append(Kernel(each.name, each.number, registers, stack_bytes, code, cubin))
    return found


def digest(binary: bytes) -> str:
    """Hashes all the code of a cubin or an AMD code object, without names, paths and lines."""
    elf = Elf(binary)
    return _digest(elf.contents(each) for each in elf.sections if _CODE_SECTION.match(each.name))


def architecture(cubin: bytes) -> int:
    """Gives 90 for sm_90. The field moved by a byte in version 8 of the format."""
    return cubin[0x31] if cubin[8] >= 8 else cubin[0x30]


def runs_on(cubin: bytes, target: int) -> bool:
    """Whether a card of this architecture can load it: the same major version, and no older."""
    built_for = architecture(cubin)
    return built_for // 10 == target // 10 and built_for <= target


def _attributes(elf: Elf) -> Iterator[tuple[tuple[int, int], int]]:
    """Yields `(attribute, symbol), value` for the figures that `cuobjdump -res-usage` prints."""
    info, at = elf.contents(elf.section(".nv.info")), 0
    while at + 12 <= len(info):
        form, attribute, size, symbol, value = struct.unpack_from("<BBHII", info, at)
        if form == _SIZED_ATTRIBUTE:
            yield (attribute, symbol), value
        at += 4 + size if form == _SIZED_ATTRIBUTE else 4


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
