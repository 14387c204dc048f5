"""The sections and symbols of a 64-bit, little-endian ELF image, such as a library or a cubin."""

import contextlib
import mmap
import struct
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF\x02\x01"
HEADER_BYTES = 64

_SECTION, _SYMBOL = struct.Struct("<IIQQQQI20x"), struct.Struct("<IBBHQQ")
_SYMTAB, _NO_CONTENTS, _DYNSYM = 2, 8, 11
_FUNCTION = 2


class Unreadable(Exception):
    """Its message says why some code cannot be read, in words that can end a cause."""


class Section(NamedTuple):
    name: str
    kind: int
    address: int
    offset: int
    size: int
    link: int


class Function(NamedTuple):
    number: int  # in its table of symbols
    name: str
    address: int
    size: int
    flags: int


class Elf:
    def __init__(self, image: bytes | mmap.mmap) -> None:
        self.image = image
        with _parsing():
            if image[: len(MAGIC)] != MAGIC:
                raise ValueError
            table, count, names = struct.unpack_from("<Q12xHH", image, 0x28)
            headers = [_SECTION.unpack_from(image, table + n * _SECTION.size) for n in range(count)]
            self.sections = [
                Section(self._text(headers[names][4] + name), kind, address, offset, size, link)
                for name, kind, _, address, offset, size, link in headers
            ]

    def section(self, name: str) -> Section | None:
        return next((each for each in self.sections if each.name == name), None)

    def contents(self, section: Section | None) -> bytes:
        if section is None or section.kind == _NO_CONTENTS:
            return b""
        return self.image[section.offset : section.offset + section.size]

    @property
    def is_stripped(self) -> bool:
        return all(each.kind != _SYMTAB for each in self.sections)

    def functions(self) -> list[Function]:
        """Those that it defines. A stripped image names only those that it exports."""
        wanted = _DYNSYM if self.is_stripped else _SYMTAB
        found = []
        with _parsing():
            for table in (each for each in self.sections if each.kind == wanted):
                names = self.sections[table.link].offset
                for number, symbol in enumerate(_SYMBOL.iter_unpack(self.contents(table))):
                    name, kind, flags, section, address, size = symbol
                    if kind & 0xF == _FUNCTION and section:
                        found.append(
                            Function(number, self._text(names + name), address, size, flags)
                        )
        return found

    def _text(self, start: int) -> str:
        return self.image[start : self.image.find(b"\0", start)].decode(errors="replace")


def length(header: bytes) -> int:
    """Of an image whose tables come after its sections, as a cubin's do."""
    programs, sections = struct.unpack_from("<QQ", header, 0x20)
    program_size, program_count, section_size, section_count = struct.unpack_from(
        "<4H", header, 0x36
    )
    return int(
        max(programs + program_size * program_count, sections + section_size * section_count)
    )


@contextlib.contextmanager
def opened(file: str) -> Iterator[Elf]:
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
