"""Answers what libraries ask about the GPU, with the figures of the target's card."""

import functools
from types import SimpleNamespace
from typing import Any, NoReturn

from orchestrator.protocol import targets
from orchestrator.protocol.targets import SPEEDS, TARGETS, Target
from orchestrator.worker.loading import imports
from orchestrator.worker.no_gpu.pretending import always, caller_is_user_code, pretend

_SHARED_BYTES_WITHOUT_OPT_IN = 48 * 1024  # on NVIDIA's cards
_TMA_QUERIES = (
    *("has_triton_tma", "has_triton_tma_device", "has_triton_stable_tma_api"),
    "has_triton_tensor_descriptor_host_tma",
)
_CUDA_VERSION = "12.9"  # recent, since libraries enable kernels by the toolkit's version
_HIP_VERSION = "7.0.0"  # libraries tell AMD from NVIDIA by whether there is one


def card(target: str) -> Target:
    """Returns the figures of the target's card, or raises an error that lists the known targets."""
    if target not in TARGETS:
        raise RuntimeError(
            f"the code asks about the GPU, and there are no figures for --target {target}. "
            f"These targets have them: {', '.join(TARGETS)}."
        )
    return TARGETS[target]


def for_triton(target: str) -> dict[str, Any]:
    """Returns the device's properties as Triton's driver gives them."""
    if target not in TARGETS:
        # Triton asks for this before each first launch, and may know a target that the table lacks.
        most = max(each.shared_bytes_per_block for each in TARGETS.values())
        return _Properties(target, max_shared_mem=most)
    known = card(target)
    properties = _Properties(
        target,
        max_shared_mem=known.shared_bytes_per_block,
        max_num_regs=known.registers_per_block,
        multiprocessor_count=known.multiprocessors,
        warpSize=targets.warp_size(target),
    )
    if known.is_amd:
        properties.update(arch=target, max_threads_per_sm=known.threads_per_multiprocessor)
    if speeds := SPEEDS.get(target):
        properties.update(
            sm_clock_rate=speeds.sm_mhz * 1000,
            mem_clock_rate=speeds.memory_mhz * 1000,
            mem_bus_width=speeds.bus_bits,
        )
    return properties


def for_nvidia_smi(target: str, fields: list[str]) -> list[int]:
    """Returns these clocks in MHz, as `triton.testing.nvsmi` gives them."""
    known = _Properties(target)
    if speeds := SPEEDS.get(target):
        for form in ("clocks.{}", "clocks.max.{}", "clocks.current.{}"):
            known |= {form.format(name): speeds.sm_mhz for name in ("sm", "graphics")}
            known |= {form.format(name): speeds.memory_mhz for name in ("mem", "memory")}
    return [known[each] for each in fields]


class _Properties(dict[str, Any]):
    """A dict of a device's figures, whose error for a missing one says why it is missing."""

    def __init__(self, target: str, **figures: Any) -> None:
        super().__init__(figures)
        self._target = target

    def __missing__(self, key: str) -> NoReturn:
        card(self._target)  # raises if the whole target is unknown
        raise KeyError(f"with no GPU, the device's {key} is not known")


def for_torch(target: str) -> SimpleNamespace:
    """Returns the device's properties as `torch.cuda.get_device_properties` gives them."""
    known = card(target)
    most = known.shared_bytes_per_block
    return SimpleNamespace(
        name=known.card,
        major=known.capability[0],
        minor=known.capability[1],
        gcnArchName=target if known.is_amd else known.card,
        multi_processor_count=known.multiprocessors,
        total_memory=known.memory_bytes,
        L2_cache_size=known.l2_bytes,
        warp_size=targets.warp_size(target),
        max_threads_per_block=1024,
        max_threads_per_multi_processor=known.threads_per_multiprocessor,
        regs_per_multiprocessor=known.registers_per_block,
        shared_memory_per_block=most if known.is_amd else _SHARED_BYTES_WITHOUT_OPT_IN,
        shared_memory_per_block_optin=most,
        shared_memory_per_multiprocessor=known.shared_bytes_per_multiprocessor,
        is_integrated=0,
        is_multi_gpu_board=0,
        **(_speeds_for_torch(target) if target in SPEEDS else {}),
    )


def _speeds_for_torch(target: str) -> dict[str, int]:
    sm_mhz, memory_mhz, bus_bits = SPEEDS[target]
    return {
        "clock_rate": sm_mhz * 1000,
        "memory_clock_rate": memory_mhz * 1000,
        "memory_bus_width": bus_bits,
    }


@functools.cache  # once in a process
def answer_torch(target: str) -> None:
    """Makes `torch.cuda` describe the target's card to the user's code.

    `is_available()` stays False, so that a benchmark keeps its tensors on the CPU.
    """
    import torch

    answers: dict[str, Any] = {
        "get_device_properties": lambda device=None: for_torch(target),
        "get_device_name": lambda device=None: card(target).card,
        "get_device_capability": lambda device=None: card(target).capability,
        "mem_get_info": lambda device=None: (card(target).memory_bytes,) * 2,
        "is_bf16_supported": lambda including_emulation=True: (
            including_emulation or card(target).capability >= (8, 0)
        ),
        "get_arch_list": lambda: [target],
        "device_count": always(1),
        "current_device": always(0),
        "set_device": always(None),
    }
    for name, answer in answers.items():
        pretend(torch.cuda, name, answer)
    # To torch's device context, a negative index means that there is nothing to switch to.
    select = torch.cuda.device.__init__
    pretend(torch.cuda.device, "__init__", lambda context, device: select(context, -1))
    if targets.backend(target) == "hip" and torch.version.hip is None:
        _pretend_version(torch.version, "hip", _HIP_VERSION)


def answer_as_a_gpu_build(torch: Any, target: str) -> None:
    """Makes torch claim a CUDA version and Triton's features, for a script that needs a GPU.

    Libraries define their kernels only if it does.
    """
    is_nvidia = targets.backend(target) == "cuda"
    if is_nvidia and torch.version.cuda is None:
        _pretend_version(torch.version, "cuda", _CUDA_VERSION)

    def answer(module: Any) -> None:
        pretend(module, "has_triton", always(True))
        for name in (each for each in _TMA_QUERIES if hasattr(module, each)):
            pretend(module, name, lambda: is_nvidia and card(target).capability >= (9, 0))

    imports.after("torch.utils._triton", answer)
    imports.after("torch._inductor.runtime.hints", functools.partial(_answer_inductor, target))


def _answer_inductor(target: str, hints: Any) -> None:
    """Makes inductor's `DeviceProperties` describe the target. Helion sizes its tiles by it."""
    kind, is_amd = hints.DeviceProperties, targets.backend(target) == "hip"

    def create(device: Any) -> Any:
        known = vars(for_torch(target))
        known |= {"type": "hip" if is_amd else "cuda", "index": 0}
        known["cc"] = target if is_amd else 10 * known["major"] + known["minor"]
        return kind(**{name: known[name] for name in kind._fields if name in known})

    pretend(kind, "create", create)


def _pretend_version(version: Any, toolkit: str, number: str) -> None:
    """Makes `torch.version.cuda` or `.hip` read as `number` to the user's code alone."""

    def look_up(name: str) -> str | None:
        if name != toolkit:
            raise AttributeError(f"module 'torch.version' has no attribute {name!r}")
        return number if caller_is_user_code() else None

    delattr(version, toolkit)
    version.__getattr__ = look_up
