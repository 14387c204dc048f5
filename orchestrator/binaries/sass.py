"""Disassembles a kernel, and reads its mix of instructions and its place in the source."""

import os
import re
import tempfile
from collections import Counter

from orchestrator.binaries import tools
from orchestrator.binaries.cubins import Kernel
from orchestrator.protocol.details import KernelDetail

_INSTRUCTION = re.compile(r"^\s*/\*[0-9a-f]+\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)", re.MULTILINE)
_SOURCE = re.compile(r'//## File "([^"]+)", line (\d+)')
_KINDS = {
    "tensor core instructions": r"[HIDBQO]G?MMA|UTC\w*MMA",
    "asynchronous copies": r"LDGSTS|UTMALDG|UBLKCP",
    "barriers": r"BAR\b|SYNCS\.PHASECHK",
    "atomics": r"ATOM|REDG?\b",
    "shared memory accesses": r"(LD|ST)SM?\b",
    "local memory accesses": r"(LD|ST)L\b",
    "float64 instructions": r"D(ADD|MUL|FMA|SETP|MNMX)",
}
_GLOBAL_ACCESS = re.compile(r"(LD|ST)G?\b(?:.*?\.[US]?(8|16|64|128|256)\b)?")
# Addresses, comments and the numbers of labels, which would make every line of a diff differ.
_INCIDENTAL = re.compile(r"/\*[0-9a-f]{4,}\*/|^\s*//.*\n|(?<=\.L_x_)\d+|(?<=_GLOBAL__N_)\w+", re.M)


def disassembled(cubin: bytes, tools_folder: str, *options: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return tools.output("nvdisasm", "-c", *options, file.name, folder=tools_folder)


def listing(kernel: Kernel, tools_folder: str) -> str:
    """Disassembles one kernel, with its source lines if it was built with them."""
    return disassembled(kernel.cubin, tools_folder, "-g", "-fun", str(kernel.number))


def comparable(text: str) -> str:
    """Strips from a listing what would make every line of a diff differ."""
    return _INCIDENTAL.sub("", text)


def facts(text: str, project: str) -> KernelDetail:
    """Reads a kernel's mix of instructions from its listing, and its source line if it has one."""
    found = KernelDetail(instructions=_instructions(text))
    if source := _SOURCE.search(text):
        file = source[1].removeprefix(os.path.join(project, ""))
        found["source"] = f"{os.path.basename(file) if os.path.isabs(file) else file}:{source[2]}"
    return found


def _instructions(text: str) -> dict[str, int]:
    """Counts the instructions of each kind as they stand in the code, not as often as they run."""
    names = Counter(name for name in _INSTRUCTION.findall(text) if name != "NOP")
    mix = Counter({"all": names.total()})
    for name, count in names.items():
        for kind in (kind for kind, pattern in _KINDS.items() if re.match(pattern, name)):
            mix[kind] += count
        if access := _GLOBAL_ACCESS.match(name):
            kind = "loads" if access[1] == "LD" else "stores"
            mix[f"{kind} of {int(access[2] or 32) // 8} bytes"] += count
    return dict(sorted(mix.items()))
