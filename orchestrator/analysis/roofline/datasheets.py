"""NVIDIA's published peak rates, by the name that the driver gives a card.

Tensor-core rates are dense: half of a figure that the datasheet marks "with sparsity".
"""

from typing import NamedTuple


class _Datasheet(NamedTuple):
    gigabytes: float  # a second, of DRAM
    fp32: float  # TFLOP/s, like those below
    tf32: float
    half: float  # fp16 and bf16
    fp8: float | None


_DATASHEETS = {
    "NVIDIA A10": _Datasheet(600, 31.2, 62.5, 125, None),
    "NVIDIA A100-PCIE-40GB": _Datasheet(1555, 19.5, 156, 312, None),
    "NVIDIA A100-SXM4-40GB": _Datasheet(1555, 19.5, 156, 312, None),
    "NVIDIA A100 80GB PCIe": _Datasheet(1935, 19.5, 156, 312, None),
    "NVIDIA A100-SXM4-80GB": _Datasheet(2039, 19.5, 156, 312, None),
    "NVIDIA L4": _Datasheet(300, 30.3, 60, 121, 242.5),
    "NVIDIA L40S": _Datasheet(864, 91.6, 183, 362, 733),
    "NVIDIA H100 PCIe": _Datasheet(2000, 51, 378, 756.5, 1513),
    "NVIDIA H100 NVL": _Datasheet(3900, 60, 417.5, 835.5, 1670.5),
    "NVIDIA H100 80GB HBM3": _Datasheet(3350, 67, 494.5, 989.5, 1979),
    "NVIDIA H200 NVL": _Datasheet(4800, 60, 417.5, 835.5, 1670.5),
    "NVIDIA H200": _Datasheet(4800, 67, 494.5, 989.5, 1979),
    "NVIDIA B200": _Datasheet(7700, 75, 1100, 2250, 4500),
}


def figure(card: str, ceiling: str) -> float | None:
    """Gives a card's published peak in GB/s or GFLOP/s, or None if no datasheet here has it."""
    if not (sheet := _DATASHEETS.get(card)):
        return None
    if ceiling.startswith("dram_"):
        return float(sheet.gigabytes)
    rates = sheet._asdict() | {"fp16": sheet.half, "bf16": sheet.half}
    teraflops = rates.get(ceiling.removesuffix("_sustained"))
    return float(round(1000 * teraflops)) if teraflops else None
