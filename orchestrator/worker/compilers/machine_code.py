"""Reads a compiled kernel: a digest of its code, and the mix of its instructions."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from orchestrator.binaries import cubins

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
    """Returns a digest of the machine code alone, without names, paths or line numbers."""
    return cubins.digest(asm["cubin"] if "cubin" in asm else asm["hsaco"])


def instructions(asm: Mapping[str, Any]) -> dict[str, int]:
    """Counts the instructions of each kind as they stand in the code, not as often as they run.

    For NVIDIA it reads the PTX, which spares a run of the disassembler.
    """
    if "ptx" in asm:
        names, kinds, access = _PTX_INSTRUCTION.findall(asm["ptx"]), _PTX_KINDS, _ptx_access
    else:
        names = re.findall(r"^\s+([a-z]+_\w+)", asm["amdgcn"], re.MULTILINE)
        kinds, access = _AMD_KINDS, _amd_access
    mix = Counter({"all": len(names)})
    for name, count in Counter(names).items():
        found = [kind for kind, starts in kinds.items() if name.startswith(starts)]
        if re.search(r"[._]f64", name):
            found.append("float64 instructions")
        if kind_of_access := access(name):
            found.append(kind_of_access)
        mix.update(dict.fromkeys(found, count))
    return dict(sorted(mix.items()))


def _ptx_access(name: str) -> str | None:
    """Describes a global load or store, such as `ld.global.v4.b32`. Anything else gives None."""
    if not (parts := re.fullmatch(r"(ld|st)\..*?global.*?(?:\.v(\d))?\.[a-z]+(\d+)", name)):
        return None
    operation, lanes, bits = parts.groups()
    return _access(operation == "ld", int(lanes or 1) * int(bits) // 8)


def _amd_access(name: str) -> str | None:
    """Describes a global load or store, such as `global_load_dwordx4` or `global_load_b128`."""
    if not (parts := _AMD_ACCESS.match(name)):
        return None
    operation, unit, digits = parts.groups()
    number = int(digits or 1)  # of units, or of bits if the unit is `b`
    width = _AMD_WIDTHS[unit] * number if unit in _AMD_WIDTHS else number // 8
    return _access(operation == "load", width)


def _access(is_load: bool, width: int) -> str:
    return f"{'loads' if is_load else 'stores'} of {width} bytes"
