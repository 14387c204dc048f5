"""The card that each `--target` stands for when there is no GPU.

The limits of a multiprocessor belong to the architecture. NVIDIA's are those of `arch_traits.h` in
its CUDA C++ Core Libraries, and AMD's are from ROCm's "GPU hardware specifications". The number of
multiprocessors and the sizes of L2 and memory belong to the card that is named, and are nominal.
"""

from orchestrator.light_typing import NamedTuple

_KIB, _MIB, _GIB = 2**10, 2**20, 2**30


class Target(NamedTuple):
    name: str
    card: str
    multiprocessors: int
    l2_bytes: int
    memory_bytes: int
    shared_bytes_per_block: int  # the most that a kernel can ask for
    shared_bytes_per_multiprocessor: int
    threads_per_multiprocessor: int
    registers_per_block: int = 65536

    @property
    def is_amd(self) -> bool:
        return backend(self.name) == "hip"

    @property
    def capability(self) -> tuple[int, int]:
        """The compute capability as torch gives it, which is (9, 0) for sm_90 and gfx90a."""
        if self.is_amd:
            return int(self.name[3:-2]), int(self.name[-2], 16)
        return divmod(int(self.name.removeprefix("sm_")), 10)


def backend(name: str) -> str:
    return "cuda" if name.startswith("sm_") else "hip"


def warp_size(name: str) -> int:
    return 64 if name.startswith("gfx9") else 32


def _nvidia(
    capability: int, card: str, count: int, l2: int, memory: int, shared: int, threads: int
) -> Target:
    reserved = 1 if capability >= 80 else 0  # KiB of each block's, for the driver
    sizes = l2 * _MIB, memory * _GIB, (shared - reserved) * _KIB, shared * _KIB
    return Target(f"sm_{capability}", card, count, *sizes, threads)


def _amd(name: str, card: str, count: int, l2: int, memory: int, shared: int) -> Target:
    return Target(name, card, count, l2 * _MIB, memory * _GIB, shared * _KIB, shared * _KIB, 2048)


TARGETS = {
    target.name: target
    for target in (
        # multiprocessors, L2 in MiB, memory in GiB, shared memory in KiB, resident threads
        _nvidia(70, "Tesla V100-SXM2-32GB", 80, 6, 32, 96, 2048),
        _nvidia(75, "Tesla T4", 40, 4, 16, 64, 1024),
        _nvidia(80, "NVIDIA A100-SXM4-80GB", 108, 40, 80, 164, 2048),
        _nvidia(86, "NVIDIA GeForce RTX 3090", 82, 6, 24, 100, 1536),
        _nvidia(87, "Orin", 16, 4, 64, 164, 1536),
        _nvidia(89, "NVIDIA GeForce RTX 4090", 128, 72, 24, 100, 1536),
        _nvidia(90, "NVIDIA H100 80GB HBM3", 132, 50, 80, 228, 2048),
        _nvidia(100, "NVIDIA B200", 148, 126, 180, 228, 2048),
        _nvidia(103, "NVIDIA B300", 148, 126, 270, 228, 2048),
        _nvidia(110, "NVIDIA Thor", 20, 32, 128, 228, 1536),
        _nvidia(120, "NVIDIA GeForce RTX 5090", 170, 96, 32, 100, 1536),
        _nvidia(121, "NVIDIA GB10", 48, 24, 128, 100, 1536),
        _amd("gfx908", "AMD Instinct MI100", 120, 8, 32, 64)._replace(
            threads_per_multiprocessor=2560
        ),
        _amd("gfx90a", "AMD Instinct MI210", 104, 8, 64, 64),
        # HIP gives the L2 of one of the eight dies.
        _amd("gfx942", "AMD Instinct MI300X", 304, 4, 192, 64),
        _amd("gfx950", "AMD Instinct MI355X", 256, 4, 288, 160),
        # HIP counts pairs of compute units here, and a block may have half of a pair's 128 KiB.
        _amd("gfx1100", "AMD Radeon RX 7900 XTX", 48, 6, 24, 64),
        _amd("gfx1101", "AMD Radeon RX 7800 XT", 30, 4, 16, 64),
    )
}


class Speeds(NamedTuple):
    """A card's nominal speeds, only for the models by which libraries prune their configs."""

    sm_mhz: int
    memory_mhz: int  # as CUDA gives it, with two transfers a cycle
    bus_bits: int


SPEEDS = {
    "sm_70": Speeds(1530, 877, 4096),
    "sm_75": Speeds(1590, 5001, 256),
    "sm_80": Speeds(1410, 1593, 5120),
    "sm_86": Speeds(1695, 9751, 384),
    "sm_87": Speeds(1300, 3200, 256),
    "sm_89": Speeds(2520, 10501, 384),
    "sm_90": Speeds(1980, 2619, 5120),
    "sm_100": Speeds(1965, 3996, 7680),
    "sm_103": Speeds(2032, 3996, 7680),
    "sm_110": Speeds(1575, 4266, 256),
    "sm_120": Speeds(2407, 14001, 512),
    "sm_121": Speeds(2418, 4266, 256),
}
