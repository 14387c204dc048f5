"""Describes the kernels that Triton compiled, for a user's code or for inductor."""

import hashlib
import json
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from orchestrator.protocol.details import KernelDetail
from orchestrator.worker import compilers, values
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compilers import machine_code, resources

_LONGEST_VALUE = 60


class Code(NamedTuple):
    """One compiled variant of a kernel."""

    key: str
    metadata: dict[str, Any]
    asm: dict[str, Any]
    constexprs: dict[str, str]
    arguments: dict[str, str]
    loaded: tuple[int, int] | None  # registers and spilled words, if a driver has loaded it


class Launch(NamedTuple):
    kernel: Any  # a CompiledKernel, or inductor's launcher
    grid: list[int] | None
    arguments: str
    place: str


_described: dict[str, KernelDetail] = {}


def arguments_text(arguments: Iterable[Any]) -> str:
    return ";".join(
        f"{each.dtype}{tuple(each.shape)}{each.stride()}" if values.is_tensor(each) else _text(each)
        for each in arguments
    )


def details(launches: Iterable[Launch]) -> list[KernelDetail]:
    by_variant: dict[int, list[Launch]] = {}
    for launch in launches:
        by_variant.setdefault(id(launch.kernel), []).append(launch)
    found = []
    for first, *later in by_variant.values():
        if code := code_of(first.kernel):
            launched = repr([(each.grid, each.arguments) for each in (first, *later)])
            digest = hashlib.sha256(launched.encode()).hexdigest()[:16]
            own = KernelDetail(calls=1 + len(later), grid=first.grid, launches=digest)
            found.append(_describe(code) | own | KernelDetail(place=first.place))
    return found


def code_of(kernel: Any) -> Code | None:
    return _of_inductor(kernel) if hasattr(kernel, "cache_hash") else _of_triton(kernel)


def _describe(code: Code) -> KernelDetail:
    if code.key not in _described:
        metadata = code.metadata
        registers, spill_bytes = resources.registers_and_spills(code.loaded, code.asm)
        _described[code.key] = KernelDetail(
            name=metadata["name"],
            block=[metadata["num_warps"] * metadata.get("warp_size", 32), 1, 1],
            registers=registers,
            spill_bytes=spill_bytes,
            shared_bytes=int(metadata["shared"]),
            digest=machine_code.digest(code.asm),
            compile_seconds=round(compilers.compile_seconds.get(metadata["hash"], 0.0), 4),
            num_warps=metadata["num_warps"],
            num_stages=metadata["num_stages"],
            constexprs=code.constexprs,
            arguments=code.arguments,
            instructions=machine_code.instructions(code.asm),
        )
    return _described[code.key]


def _of_triton(kernel: Any) -> Code:
    source, constexprs, arguments = lookup(kernel, "src"), {}, {}
    for number, parameter in enumerate(getattr(getattr(source, "fn", None), "params", ())):
        name, constants = parameter.name, lookup(source, "constants")
        if parameter.is_constexpr:
            constexprs[name] = _text(constants.get((number,)))
        elif (number,) in constants:
            arguments[name] = f"the constant {_text(constants[number,])}"
        else:
            hints = dict(map(tuple, lookup(source, "attrs").get((number,), ())))
            divisible = [f"divisible by {hints[key]}" for key in hints if key == "tt.divisibility"]
            arguments[name] = ", ".join([str(lookup(source, "signature").get(name)), *divisible])
    registers = getattr(kernel, "n_regs", None)
    loaded = None if registers is None else (registers, kernel.n_spills)
    return Code(kernel.hash, kernel.metadata._asdict(), kernel.asm, constexprs, arguments, loaded)


def _of_inductor(launcher: Any) -> Code | None:
    """Its launcher keeps no compiled kernel, but Triton's cache has the files."""
    folder = os.path.join(os.environ["TRITON_CACHE_DIR"], launcher.cache_hash)
    asm: dict[str, Any] = {}
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if not name.startswith("__grp__") and (kind := name.rpartition(".")[2]) != name:
            with open(os.path.join(folder, name), "rb") as file:
                asm[kind] = file.read() if kind in ("cubin", "hsaco") else file.read().decode()
    if "json" not in asm or not asm.keys() & {"ptx", "amdgcn"}:
        return None
    constexprs = {name: _text(value) for name, value in lookup(launcher, "config.kwargs").items()}
    registers = getattr(launcher, "n_regs", None)
    loaded = None if registers is None else (registers, launcher.n_spills)
    return Code(launcher.cache_hash, json.loads(asm.pop("json")), asm, constexprs, {}, loaded)


def _text(value: Any) -> str:
    value = getattr(value, "value", value) if type(value).__name__ == "constexpr" else value
    if value is None or isinstance(value, int | float | str):
        return str(value)[:_LONGEST_VALUE]
    if isinstance(value, tuple | list):
        return f"({arguments_text(value)})"
    is_dtype = type(value).__name__ == "dtype"
    return str(value) if is_dtype else str(getattr(value, "__name__", type(value).__name__))
