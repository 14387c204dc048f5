"""Run by path: prints a JSON line for each GPU that CUDA sees, in its order, or exits with why.

NVML's order is not CUDA's, and the parent must not start CUDA itself.
"""

import ctypes
import json
import sys
import uuid

# CUDA_ERROR_NO_DEVICE, as cuInit returns it.
_NO_DEVICE = 100
_MULTIPROCESSOR_COUNT = 16  # of CUdevice_attribute
_INTEGRATED = 18  # of CUdevice_attribute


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
        print(json.dumps(_describe(cuda, index)))


def _describe(cuda: ctypes.CDLL, index: int) -> dict[str, object]:
    card, instance = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
    cuda.cuDeviceGetUuid(card, index)
    cuda.cuDeviceGetUuid_v2(instance, index)
    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    cuda.cuDeviceGetName(name, len(name), index)
    cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), index)
    sms, integrated = ctypes.c_int(), ctypes.c_int()
    cuda.cuDeviceGetAttribute(ctypes.byref(sms), _MULTIPROCESSOR_COUNT, index)
    cuda.cuDeviceGetAttribute(ctypes.byref(integrated), _INTEGRATED, index)
    kind = "GPU" if card.raw == instance.raw else "MIG"
    return {
        "uuid": f"{kind}-{uuid.UUID(bytes=instance.raw)}",
        "card_uuid": f"GPU-{uuid.UUID(bytes=card.raw)}",
        "name": name.value.decode(),
        "memory": memory.value,
        "sms": sms.value,
        "is_integrated": bool(integrated.value),
    }


if __name__ == "__main__":
    main()
