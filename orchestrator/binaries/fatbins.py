"""Takes the cubins out of a library that nvcc built."""

import contextlib
import functools
import os
import struct
import tempfile
from collections.abc import Iterator

from orchestrator.binaries import cubins, tools
from orchestrator.binaries.elf import Elf, Unreadable, opened

_MAGIC = struct.pack("<I", 0xBA55ED50)
_HEADER_BYTES = 16  # the magic, a version, the header's size and the size of what follows


def has_device_code(library: Elf) -> bool:
    return library.section(".nv_fatbin") is not None


@functools.cache
def is_in(file: str) -> bool:
    """Whether the library in this file has device code."""
    with contextlib.suppress(Unreadable), opened(file) as library:
        return has_device_code(library)
    return False


def places(library: Elf) -> Iterator[slice]:
    """Yields where each fat binary lies in the image. There is one for each compiled file."""
    if section := library.section(".nv_fatbin"):
        at, end = section.offset, section.offset + section.size
        while 0 <= (at := library.image.find(_MAGIC, at, end)) <= end - _HEADER_BYTES:
            header_size, size = struct.unpack_from("<HQ", library.image, at + 6)
            yield slice(at, at + header_size + size)
            at += max(header_size + size, len(_MAGIC))


def kernels(fatbin: bytes, target: int, tools_folder: str) -> list[cubins.Kernel]:
    """Lists the kernels of the cubin that the driver would choose for the target.

    A fat binary that holds only PTX has none. cuobjdump is given one fat binary at a time, since it
    writes two cubins of one name to the same file.
    """
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "code.fatbin"), "wb") as file:
            file.write(fatbin)
        tools.output("cuobjdump", "-xelf", "all", "code.fatbin", folder=tools_folder, cwd=folder)
        images = []
        for name in sorted(each for each in os.listdir(folder) if each.endswith(".cubin")):
            with open(os.path.join(folder, name), "rb") as extracted:
                images.append(extracted.read())
    fitting = [each for each in images if cubins.START.match(each) and cubins.runs_on(each, target)]
    # Of sm_90 and sm_90a, the driver takes the second, whose name comes later.
    return cubins.kernels(max(reversed(fitting), key=cubins.architecture)) if fitting else []
