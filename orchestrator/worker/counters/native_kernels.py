"""Adds what their machine code says to the kernels that neither Triton nor torch supplied."""

import contextlib
import glob
import os
import re
import sys
from collections.abc import Sequence

from orchestrator.binaries import cubins, names, sass, tools
from orchestrator.binaries.elf import Unreadable
from orchestrator.protocol.details import Details, KernelDetail
from orchestrator.protocol.replies import Counts, DeviceWork
from orchestrator.worker import devices
from orchestrator.worker.compilers import kernel_facts
from orchestrator.worker.counters import artifacts, calls, loaded_cubins
from orchestrator.worker.instance import Instance
from orchestrator.worker.loading import imports
from orchestrator.worker.timers import cupti

_MOST_DISASSEMBLED = 6  # of a row's slowest kernels; nvdisasm takes half a second for each
# Where no op shows whose a kernel is, as in the replay of a graph.
_OF_THE_PLATFORM = re.compile(
    r"^(void )?(Memcpy|Memset|triton_(poi|red|per|tem|for)_|nvjet_|nccl(Dev)?Kernel|fmha_cutlass"
    r"|(at|at_cuda_detail|cudnn|cublas\w*|pytorch_flash)::|cudnn_|cutlass::Kernel2?<cutlass_"
    r"|sm\d+_xmma_|(ampere|turing|volta)_\w*(gemm|cudnn)|gemv(2[NT]|NSP)_kernel)|\bcublasGem[vm]"
)

_listings: dict[tuple[str, str], str] = {}  # by a kernel's digest and symbol
_last_found: dict[str, str] = {}  # the digest that each name and shape of launch had
_not_found: set[str] = set()  # the memory is searched only once for these


def with_machine_code(
    instance: Instance, work: DeviceWork, counts: Counts, details: Details | None
) -> tuple[DeviceWork, Counts]:
    """Returns the traced work and its counts, with the facts of each native kernel added.

    It reads nothing if the call launches only the kernels of torch, its libraries and Triton.
    """
    of_torch = (details or Details()).get("kernels_of_torch", ())
    native = [each for each in work.kernels if each["name"] not in of_torch and _is_native(each)]
    if not instance.runtime.on_any_rank(bool(native)):
        return work, counts
    of_triton = _of_triton(instance)
    native = [each for each in native if all(each["name"] != e["name"] for e in of_triton)]
    target = devices.current.target() or ""
    facts = described(native, int(re.sub(r"\D", "", target) or 0), artifacts.folder_of(instance))
    kernels = tuple(each | facts.get(each["name"], KernelDetail()) for each in work.kernels)
    if spills := [each["spill_bytes"] for each in facts.values() if "spill_bytes" in each]:
        spills += [each["spill_bytes"] for each in of_triton]
        counts = counts._replace(most=counts.most | {"spill_bytes": sum(spills)})
    return work._replace(kernels=kernels), counts


def described(
    kernels: Sequence[KernelDetail], target: int, folder: str | None = None
) -> dict[str, KernelDetail]:
    """Returns what each kernel's machine code says, or why it cannot be read, by name.

    The listings of the slowest are written into `folder`.
    """
    facts: dict[str, KernelDetail] = {}
    candidates, reasons = _candidates({each["name"] for each in kernels}, target)
    for rank, seen in enumerate(sorted(kernels, key=lambda each: -(each.get("seconds") or 0))):
        detail = facts[seen["name"]] = KernelDetail()
        try:
            if not candidates.get(seen["name"]):
                raise Unreadable(reasons.get(seen["name"], "it is in no cubin that could be found"))
            code = _the_one_that_ran(seen, candidates[seen["name"]])
            detail.update(KernelDetail(digest=code.digest, spill_bytes=code.stack_bytes))
            if rank < _MOST_DISASSEMBLED:
                detail.update(sass.facts(_listing(code), imports.project_root))
            if rank < _MOST_DISASSEMBLED and folder:
                with open(f"{folder}/{names.for_a_file(seen['name'])}.sass", "w") as file:
                    file.write(sass.comparable(_listing(code)))
        except (Unreadable, OSError) as why:
            detail["unread"] = str(why)
    return facts


def _is_native(kernel: KernelDetail) -> bool:
    if _OF_THE_PLATFORM.search(kernel["name"]):
        return False
    # A graph's replay shows no launch of Triton's, but its cache has each kernel by name.
    cache, name = os.environ.get("TRITON_CACHE_DIR", ""), glob.escape(kernel["name"][:150])
    return not (cupti.tracer().saw_graph_launch and glob.glob(f"*/{name}.json", root_dir=cache))


def _of_triton(instance: Instance) -> list[KernelDetail]:
    """Makes one more call, and returns the kernels that Triton launches in it."""
    if "triton" not in sys.modules:
        return []
    instance.prelude()
    return kernel_facts.details(calls.traced(instance).launches)


def _candidates(
    wanted: set[str], target: int
) -> tuple[dict[str, list[cubins.Kernel]], dict[str, str]]:
    """Returns the loaded kernels that have each name, and why some names could not be read."""
    found, reasons = {}, {}
    for name in wanted:
        try:
            found[name] = loaded_cubins.in_libraries(name, target)
        except (Unreadable, OSError) as why:
            reasons[name] = str(why)
    if missing := {name for name in wanted - _not_found if not found.get(name)}:
        try:
            found |= loaded_cubins.in_memory(missing, target)
        except (Unreadable, OSError) as why:
            reasons = dict.fromkeys(missing, str(why)) | reasons
        _not_found.update(name for name in missing if not found.get(name))
    return found, reasons


def _the_one_that_ran(seen: KernelDetail, candidates: list[cubins.Kernel]) -> cubins.Kernel:
    """Picks the kernel that was traced from those of its name, or raises `Unreadable`.

    A compiler may give every variant one name. Then the row's is the one just loaded, or the one
    that was launched in this way before.
    """
    alike = [each for each in candidates if each.registers == seen.get("registers")]
    fitting = list({each.digest: each for each in alike or candidates}.values())
    launch = repr([seen.get(name) for name in ("name", "launches", "registers", "shared_bytes")])
    if len(fitting) > 1:
        earlier = [each for each in fitting if each.digest == _last_found.get(launch)]
        fitting = [each for each in fitting if loaded_cubins.is_new(each)] or earlier
    if 1 < len(fitting) <= _MOST_DISASSEMBLED:
        fitting = list(filter(_is_whole, fitting))
    if len(fitting) != 1:
        raise Unreadable("several kernels of this name are loaded")
    _last_found[launch] = fitting[0].digest
    return fitting[0]


def _is_whole(code: cubins.Kernel) -> bool:
    """Whether the disassembler accepts it, as it does not a freed copy that was written over."""
    with contextlib.suppress(Unreadable, OSError):
        return bool(_listing(code))
    return False


def _listing(code: cubins.Kernel) -> str:
    if (code.digest, code.symbol) not in _listings:
        _listings[code.digest, code.symbol] = sass.listing(code, tools.folder_in_triton())
    return _listings[code.digest, code.symbol]
