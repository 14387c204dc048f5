"""Names the CPU from /proc/cpuinfo. Rows are compared by this name, so it must not change."""

import platform
from collections.abc import Collection

# Arm's own designs (implementer 0x41), as lscpu names them. Others go by their numbers, and to add
# one here would cut its users' histories in two.
_ARM_PARTS = {
    "0xd03": "Cortex-A53",
    "0xd05": "Cortex-A55",
    "0xd07": "Cortex-A57",
    "0xd08": "Cortex-A72",
    "0xd0b": "Cortex-A76",
    "0xd0c": "Neoverse-N1",
    "0xd40": "Neoverse-V1",
    "0xd41": "Cortex-A78",
    "0xd42": "Cortex-A78AE",
    "0xd49": "Neoverse-N2",
    "0xd4f": "Neoverse-V2",
    "0xd83": "Neoverse-V3AE",
    "0xd84": "Neoverse-V3",
    "0xd85": "Cortex-X925",
    "0xd87": "Cortex-A725",
    "0xd8e": "Neoverse-N3",
}


def kinds(cpuinfo: str, cpus: Collection[int]) -> list[str]:
    """Returns the name of each kind of core among `cpus`.

    There are several on a chip with big and little cores.
    """
    blocks = [_fields(block) for block in cpuinfo.split("\n\n")]
    cores = [block for block in blocks if block.get("processor", "").isdecimal()]
    # A container may show its cores under other numbers.
    ours = [core for core in cores if int(core["processor"]) in cpus] or cores
    return sorted({name for core in ours if (name := _name(core))}) or [platform.machine()]


def _fields(block: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in block.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _name(core: dict[str, str]) -> str | None:
    model = core.get("model name", "")
    # On aarch64 the kernel gives no model name, or "ARMv8 Processor rev N" whatever the core.
    if "CPU part" not in core or (model and not model.startswith("ARMv")):
        return model or core.get("cpu") or core.get("uarch")  # x86, POWER and RISC-V
    maker, part = core.get("CPU implementer"), core["CPU part"]
    design = _ARM_PARTS.get(part) if maker == "0x41" else None
    revision = f"r{int(core.get('CPU variant', '0'), 16)}p{core.get('CPU revision', '0')}"
    return f"Arm {design or f'implementer {maker} part {part}'} {revision}"
