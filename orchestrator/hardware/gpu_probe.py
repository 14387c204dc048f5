"""Run by path: prints the UUID of each GPU that CUDA can see, in CUDA's order, or exits with why.

NVML's order is not CUDA's, and the parent must not start CUDA itself.
"""

import ctypes
import sys
import uuid

_NO_DEVICE = 100


def main() -> None:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("no NVIDIA driver is installed")
    if status := cuda.cuInit(0):
        sys.exit("CUDA sees no GPU" if status == _NO_DEVICE else f"cuInit gave error {status}")
    count = ctypes.c_int()
    cuda.cuDeviceGetCount(ctypes.byref(count))
    for index in range(count.value):
        card, instance = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
        cuda.cuDeviceGetUuid(card, index)
        cuda.cuDeviceGetUuid_v2(instance, index)
        kind = "GPU" if card.raw == instance.raw else "MIG"
        print(f"{kind}-{uuid.UUID(bytes=instance.raw)} GPU-{uuid.UUID(bytes=card.raw)}")


if __name__ == "__main__":
    main()
