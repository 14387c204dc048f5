"""Reads a compiled kernel: a digest of its code, and the mix of its instructions."""

import hashlib
import re
import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

_CODE_SECTION = re.compile(rb"\.text|\.nv\.constant[1-9]|\.nv\.global")  # bank 0 holds arguments
_PTX_INSTRUCTION = re.compile(r"^\s*(?:@!?%?\w+\s+)?([a-z][\w.:]*)[ \t][^\n]*;", re.MULTILINE)
_PTX_KINDS = {
    "tensor core instructions": ("mma.", "wgmma.mma_async", "tcgen05.mma", "wmma.mma"),
    "asynchronous copies": ("cp.async.c", "cp.async.bulk.tensor", "cp.async.bulk.shared"),
    "barriers": ("bar.sync", "barrier.", "bar.warp", "mbarrier.try_wait"),
    "atomics": ("atom.", "red."),
    "shared memory accesses": ("ld.shared", "st.shared", "ldmatrix", "stmatrix"),
    "divisions": ("div.", "rem."),
}
_AMD_KINDS = {
    "tensor core instructions": ("v_mfma", "v_wmma", "v_smfmac"),
    "barriers": ("s_barrier",),
    "atomics": ("global_atomic", "buffer_atomic", "flat_atomic"),
    "shared memory accesses": ("ds_read", "ds_write", "ds_load", "ds_store"),
}
_AMD_ACCESS = re.compile(r"(?:global|buffer|flat)_(load|store)_(?:lds_)?[us]?([a-z]+)(\d*)")
_AMD_WIDTHS = {"byte": 1, "short": 2, "dword": 4, "dwordx": 4}


def digest(asm: Mapping[str, Any]) -> str:
    """Names, paths and line numbers are in other sections of the binary."""
    hasher = hashlib.sha256()
    for name, contents in _sections(asm["cubin"] if "cubin" in asm else asm["hsaco"]):
        if _CODE_SECTION.match(name):
            hasher.update(contents)
    return hasher.hexdigest()[:16]


def instructions(asm: Mapping[str, Any]) -> dict[str, int]:
    """As they stand in the code, not as often as they run. PTX spares a run of the disassembler."""
    if "ptx" in asm:
        names, kinds, access = _PTX_INSTRUCTION.findall(asm["ptx"]), _PTX_KINDS, _ptx_access
    else:
        names = re.findall(r"^\s+([a-z]+_\w+)", asm["amdgcn"], re.MULTILINE)
        kinds, access = _AMD_KINDS, _amd_access
    mix = Counter({"all": len(names)})
    for name, count in Counter(names).items():
        found = [kind for kind, starts in kinds.items() if name.startswith(starts)]
        found += ["float64 instructions"] * bool(re.search(r"[._]f64", name))
        mix.update(dict.fromkeys(filter(None, [access(name), *found]), count))
    return dict(sorted(mix.items()))


def _ptx_access(name: str) -> str | None:
    parts = re.fullmatch(r"(ld|st)\..*?global.*?(?:\.v(\d))?\.[a-z]+(\d+)", name)
    return parts and _access(parts[1] == "ld", int(parts[2] or 1) * int(parts[3]) // 8)


def _amd_access(name: str) -> str | None:
    if not (parts := _AMD_ACCESS.match(name)):
        return None
    count = int(parts[3] or 1)
    width = _AMD_WIDTHS[parts[2]] * count if parts[2] in _AMD_WIDTHS else count // 8  # b128
    return _access(parts[1] == "load", width)


def _access(is_load: bool, width: int) -> str:
    return f"{'loads' if is_load else 'stores'} of {width} bytes"


def _sections(elf: bytes) -> Iterator[tuple[bytes, bytes]]:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [struct.unpack_from("<IIQQQQ", elf, table + n * entry_size) for n in range(count)]
    names = headers[names_index][4]
    for name, kind, _, _, start, size in headers:
        has_contents = kind != 8  # SHT_NOBITS
        label = elf[names + name : elf.index(b"\0", names + name)]
        yield label, elf[start : start + size] if has_contents else b""
