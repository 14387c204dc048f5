"""Reads the sections and symbols of a 64-bit, little-endian ELF image: a library or a cubin.

This is not pyelftools, because workers read cubins too and have only the standard library. With no
GPU, a worker must tell Triton a kernel's registers in the middle of the user's own call.
"""

import contextlib
import mmap
import struct
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF\x02\x01"
HEADER_BYTES = 64

# The layouts and numbers of the ELF specification, under its names.
_SECTION_HEADER, _SYMBOL = struct.Struct("<IIQQQQI20x"), struct.Struct("<IBBHQQ")
_E_PHOFF, _E_SHOFF, _E_PHENTSIZE = 0x20, 0x28, 0x36  # offsets into the file's header
_SHT_SYMTAB, _SHT_NOBITS, _SHT_DYNSYM = 2, 8, 11
_STT_FUNC, _STT_FILE = 2, 4
_STB_GLOBAL = 1


class Unreadable(Exception):
    """Some code cannot be read. The message says why, and is shown at the end of a cause."""


class Section(NamedTuple):
    name: str
    kind: int
    address: int
    offset: int
    size: int
    link: int  # for a symbol table, the index of the section that holds its names


class Symbol(NamedTuple):
    number: int  # its index in the symbol table
    name: str
    address: int
    size: int
    flags: int
    is_global: bool  # and not local or weak


class Elf:
    """A parsed image. Parsing, and reading its symbols, raise `Unreadable` if it is damaged."""

    def __init__(self, image: bytes | mmap.mmap) -> None:
        self.image = image
        with _parsing():
            if image[: len(MAGIC)] != MAGIC:
                raise ValueError
            table, count, names = struct.unpack_from("<Q12xHH", image, _E_SHOFF)
            headers = [
                _SECTION_HEADER.unpack_from(image, table + index * _SECTION_HEADER.size)
                for index in range(count)
            ]
            self.sections = [
                Section(self._text(headers[names][4] + name), kind, address, offset, size, link)
                for name, kind, _, address, offset, size, link in headers
            ]

    def section(self, name: str) -> Section | None:
        return next((each for each in self.sections if each.name == name), None)

    def contents(self, section: Section | None) -> bytes:
        if section is None or section.kind == _SHT_NOBITS:
            return b""
        return self.image[section.offset : section.offset + section.size]

    @property
    def is_stripped(self) -> bool:
        return all(each.kind != _SHT_SYMTAB for each in self.sections)

    def functions(self) -> list[Symbol]:
        """Lists the functions that it defines. A stripped image names only those it exports."""
        return self._defined(_SHT_DYNSYM if self.is_stripped else _SHT_SYMTAB, _STT_FUNC)

    def exported_functions(self) -> list[Symbol]:
        """Leaves out weak symbols, such as the templates and inline functions of a header."""
        return [each for each in self._defined(_SHT_DYNSYM, _STT_FUNC) if each.is_global]

    def source_files(self) -> list[str]:
        """Names the files that were compiled into it. A stripped image names none."""
        return [each.name for each in self._defined(_SHT_SYMTAB, _STT_FILE)]

    def _defined(self, table_kind: int, symbol_kind: int) -> list[Symbol]:
        found = []
        with _parsing():
            for table in (each for each in self.sections if each.kind == table_kind):
                names = self.sections[table.link].offset
                for number, symbol in enumerate(_SYMBOL.iter_unpack(self.contents(table))):
                    name_at, info, flags, section, address, size = symbol
                    if info & 0xF == symbol_kind and section:
                        name, is_global = self._text(names + name_at), info >> 4 == _STB_GLOBAL
                        found.append(Symbol(number, name, address, size, flags, is_global))
        return found

    def _text(self, start: int) -> str:
        return self.image[start : self.image.find(b"\0", start)].decode(errors="replace")


def length(header: bytes) -> int:
    """Gives an image's size from its header. Its tables must come last, as a cubin's do."""
    programs, sections = struct.unpack_from("<QQ", header, _E_PHOFF)
    program_size, program_count, section_size, section_count = struct.unpack_from(
        "<4H", header, _E_PHENTSIZE
    )
    return int(
        max(programs + program_size * program_count, sections + section_size * section_count)
    )


@contextlib.contextmanager
def opened(file: str) -> Iterator[Elf]:
    """Maps the file into memory, so that only the parts that are looked at are read."""
    try:
        with open(file, "rb") as stream:
            image = mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ)
    except (OSError, ValueError):
        raise Unreadable("its file cannot be read") from None
    with image:
        yield Elf(image)


@contextlib.contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (struct.error, LookupError, ValueError, OverflowError):
        raise Unreadable("its binary is in a form that is not known here") from None
