"""The environment variables of a worker. Those not named here pass through."""

import os
import shutil
from pathlib import Path

from orchestrator.hardware import gpu
from orchestrator.process import private_home
from orchestrator.protocol import secrets
from orchestrator.protocol.cases import CARD_VARIABLE, Rank

_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "TORCHINDUCTOR_COMPILE_THREADS",
)

_CACHE_FOLDERS = {
    "TRITON_CACHE_DIR": "triton",
    "TRITON_HOME": "triton-home",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TMPDIR": "tmp",  # inductor keeps a precompiled header here
    "CUDA_CACHE_PATH": "cuda",
    "PYTORCH_KERNEL_CACHE_PATH": "torch-kernels",
    "TORCH_EXTENSIONS_DIR": "extensions",
    "FLASHINFER_WORKSPACE_BASE": "flashinfer",
    "TILELANG_CACHE_DIR": "tilelang",
    "TILELANG_TMP_DIR": "tmp",
    "DG_JIT_CACHE_DIR": "deep-gemm",
    "CUDA_TILE_CACHE_DIR": "cutile",
    "CUTE_DSL_CACHE_DIR": "cute-dsl",
    "FLASH_ATTENTION_CUTE_DSL_CACHE_DIR": "cute-dsl",
    "CUPY_CACHE_DIR": "cupy",
    "TVM_FFI_CACHE_DIR": "tvm-ffi",
    "HELION_CACHE_DIR": "helion",
    "VLLM_CACHE_ROOT": "vllm",
}

# Its build takes minutes on one core, so where nothing cold is timed a user may name a ready one.
_PREBUILT = "FLASHINFER_WORKSPACE_BASE"

_FIXED = {
    "OMP_DYNAMIC": "false",
    "MKL_DYNAMIC": "false",
    "TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE": "0",
    "TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE": "0",
    "TORCHINDUCTOR_BUNDLED_AUTOTUNE_REMOTE_CACHE": "0",
    "TORCH_DYNAMO_AUTOMATIC_DYNAMIC_REMOTE_PGO": "0",
    "PYTHONUNBUFFERED": "1",  # so that the log holds the last words before a crash
}

# Each would change what is measured, or reach a cache that is not the run's.
_DROPPED = (
    "TRITON_INTERPRET",
    "TRITON_ALWAYS_COMPILE",
    "TRITON_KERNEL_OVERRIDE",
    "TRITON_CACHE_MANAGER",
    "TRITON_REMOTE_CACHE_BACKEND",
    "HELION_REMOTE_CACHE_BACKEND",
    "TORCHINDUCTOR_FORCE_DISABLE_CACHES",
    "TORCH_COMPILE_FORCE_DISABLE_CACHES",
    "TORCHDYNAMO_DISABLE",
    "TORCH_COMPILE_DISABLE",
    "TORCHDYNAMO_SUPPRESS_ERRORS",
)

# glibc moves these as a process goes, which makes an allocating op vary tenfold.
_STEADY_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def dropped_variables() -> list[str]:
    """Returns the names of the user's variables that workers will not get."""
    return [name for name in _DROPPED if os.environ.get(name, "0") not in ("", "0")]


def for_worker(
    threads: int, caches: Path, gpus: list[str], is_warm: bool, device: str = "cuda"
) -> dict[str, str]:
    """Returns a worker's whole environment, and makes its cache folders.

    `gpus` are the UUIDs that the worker may see.
    """
    variables = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    variables |= secrets.from_arguments
    for name, folder in _CACHE_FOLDERS.items():
        (caches / folder).mkdir(parents=True, exist_ok=True)
        variables[name] = str(caches / folder)
    if search_path := variables.get("PYTHONPATH"):  # a worker starts in the project's root
        entries = (str(Path(entry).absolute()) for entry in search_path.split(os.pathsep))
        variables["PYTHONPATH"] = os.pathsep.join(entries)
    fixed = _FIXED | dict.fromkeys(_THREAD_COUNTS, str(threads))
    if is_warm:
        variables = _STEADY_ALLOCATOR | variables
        variables[_PREBUILT] = os.environ.get(_PREBUILT) or variables[_PREBUILT]
    return variables | fixed | gpu.visibility(device, gpus)


def for_rank(rank: Rank) -> dict[str, str]:
    """Returns the further variables of one rank, and makes its temporary folder.

    That is where torch's symmetric memory looks for its peers' sockets.
    """
    numbers = {
        "RANK": rank.number,
        "LOCAL_RANK": rank.card if rank.cards else rank.local_number,  # libraries pick a card by it
        "WORLD_SIZE": rank.world_size,
        "LOCAL_WORLD_SIZE": rank.local_size,
        CARD_VARIABLE: rank.card,
    }
    Path(rank.temporary).mkdir(parents=True, exist_ok=True)
    variables = {name: str(number) for name, number in numbers.items()} | {"TMPDIR": rank.temporary}
    # torch's record of the last 2,000 collectives would look like a leak while it fills.
    variables["TORCH_FR_BUFFER_SIZE"] = os.environ.get("TORCH_FR_BUFFER_SIZE", "0")
    if rank.address.startswith("127."):  # or gloo would look the host's name up, and listen there
        variables["GLOO_SOCKET_IFNAME"] = os.environ.get("GLOO_SOCKET_IFNAME", "lo")
    return variables


def empty_kernel_caches(caches: Path) -> None:
    """Empties the caches under a worker that stays alive.

    It spares what is part of a loaded compiler: Triton's driver, and the temporary folder.
    """
    private_home.empty(caches)
    for folder in set(_CACHE_FOLDERS.values()) - {"tmp"}:
        for entry in (caches / folder).iterdir():
            if not entry.is_dir():
                entry.unlink()
            elif not any(entry.glob("cuda_utils*")):
                shutil.rmtree(entry, ignore_errors=True)
