"""Notices AMD's GPUs, which cannot be measured on, so that a run does not pass them over."""

import importlib.util
import os
from pathlib import Path

_NODES = Path("/sys/class/kfd/kfd/topology/nodes")  # the CPUs and GPUs that ROCm's driver knows
_DRIVER = Path("/dev/kfd")
_VISIBILITY_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def target() -> str | None:
    """Returns the architecture of the first usable AMD GPU, such as gfx942, if there is one."""
    is_hidden = any(os.environ.get(name) in ("", "-1") for name in _VISIBILITY_VARIABLES)
    if is_hidden or not _DRIVER.exists():  # a container sees the host's nodes even with no card
        return None
    for file in sorted(_NODES.glob("*/properties")):
        try:
            properties = dict(line.partition(" ")[::2] for line in file.read_text().splitlines())
        except OSError:  # a card that is another job's
            continue
        if version := int(properties.get("gfx_target_version", 0)):  # 0 for a CPU
            return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    return None


def torch_is_built_for_it() -> bool:
    spec = importlib.util.find_spec("torch")
    if not (spec and spec.origin):
        return False
    return (Path(spec.origin).parent / "lib/libtorch_hip.so").exists()
