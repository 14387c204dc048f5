"""What a shared object's symbol tables say of its sources."""

import mmap
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_SECTION, _SYMBOL = struct.Struct("<4xI16xQQI20x"), struct.Struct("<IBxH16x")
_SYMTAB, _DYNSYM = 2, 11
_FILE, _GLOBAL_FUNCTION = 0x04, 0x12
_OF_THE_TOOLCHAIN = re.compile(r"$|crt\w*\.[cSo]$|_init$|_fini$")


class Symbols(NamedTuple):
    sources: frozenset[str]  # the names of the files that were compiled; none if it is stripped
    functions: frozenset[str]  # those that it exports, without their namespaces


def is_elf(file: Path) -> bool:
    if not file.is_file():
        return False
    try:
        with file.open("rb") as opened:
            return opened.read(len(_MAGIC)) == _MAGIC
    except PermissionError:
        return False


def symbols(file: Path) -> Symbols:
    if not is_elf(file):
        return Symbols(frozenset(), frozenset())
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as image:
        try:
            sources = frozenset(Path(name).name for name in _names(image, _SYMTAB, _FILE))
            functions = frozenset(map(_plain_name, _names(image, _DYNSYM, _GLOBAL_FUNCTION)))
        except (struct.error, IndexError):  # it loads without its section headers
            return Symbols(frozenset(), frozenset())
    return Symbols(sources, functions)


def _names(image: mmap.mmap, table: int, wanted: int) -> Iterator[str]:
    start, count = struct.unpack_from("<Q12xH", image, 0x28)
    sections = list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))
    for _, offset, size, strings in (section for section in sections if section[0] == table):
        for name_at, kind, defined_in in _SYMBOL.iter_unpack(image[offset : offset + size]):
            if kind == wanted and defined_in:
                begin = sections[strings][1] + name_at
                name = image[begin : image.find(b"\0", begin)].decode(errors="replace")
                if not _OF_THE_TOOLCHAIN.match(name):
                    yield name


def _plain_name(symbol: str) -> str:
    """A mangled C++ name is a run of names, each after its length."""
    if not (prefix := re.match(r"_Z(N?)K?", symbol)):
        return symbol
    name, rest = symbol, symbol[prefix.end() :]
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:] if prefix[1] else ""
    return name
