"""The sizes that benchmarks share: on a GPU, on a CPU, and in Triton's interpreter."""

from typing import Any


def sizes(name: str, *, gpu: int, cpu: int, check: int) -> dict[str, Any]:
    """Returns the arguments of `@benchmark` for a benchmark with one size."""
    return {
        "params": {name: [gpu]},
        "cpu_params": {name: cpu},
        "check_params": {name: check},
        "cpu_threads": [1, "cores"],
    }


# The checked size is a multiple of no block size, so that the last block's mask matters.
VECTOR = sizes("elements", gpu=2**24, cpu=2**18, check=5003)
# Each float32 array is 256 MiB, several times the L2 cache.
LONG_VECTOR = sizes("elements", gpu=2**26, cpu=2**22, check=5003)
# For kernels that do tens of operations on each element.
SHORT_VECTOR = sizes("elements", gpu=2**22, cpu=2**14, check=1500)

MATRIX: dict[str, Any] = {
    "params": {"rows": [8192], "columns": [4096]},
    "cpu_params": {"rows": 128},
    "check_params": {"rows": 67, "columns": 300},
    "cpu_threads": [1, "cores"],
}
