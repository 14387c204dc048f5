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

_LONGEST_VALUE = 60  # characters of an argument's text, which is stored with the row


class Code(NamedTuple):
    """One compiled variant of a kernel."""

    key: str
    metadata: dict[str, Any]
    asm: dict[str, Any]
    constexprs: dict[str, str]
    arguments: dict[str, str]
    loaded: tuple[int, int] | None  # registers and spilled words, if a driver has loaded it


class Launch(NamedTuple):
    """One launch of a compiled kernel."""

    kernel: Any  # a CompiledKernel, or inductor's launcher
    grid: list[int] | None
    arguments: str  # as `arguments_text` gives them
    place: str  # the user's line that led to it


_described: dict[str, KernelDetail] = {}


def full_grid(grid: Iterable[Any]) -> list[int]:
    """Returns a launch's grid with all three dimensions."""
    return [*map(int, grid), 1, 1][:3]


def arguments_text(arguments: Iterable[Any]) -> str:
    """Returns arguments as text, with the dtype, shape and strides in place of a tensor."""
    return ";".join(
        f"{each.dtype}{tuple(each.shape)}{each.stride()}" if values.is_tensor(each) else _text(each)
        for each in arguments
    )


def details(launches: Iterable[Launch]) -> list[KernelDetail]:
    """Returns one description for each compiled variant among these launches."""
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
    """Returns the code of a launched kernel, or None if inductor's is not in Triton's cache."""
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
    loaded = _as_loaded(kernel)
    return Code(kernel.hash, kernel.metadata._asdict(), kernel.asm, constexprs, arguments, loaded)


def _of_inductor(launcher: Any) -> Code | None:
    """Reads the code from Triton's cache, since inductor's launcher keeps no compiled kernel."""
    folder = os.path.join(os.environ["TRITON_CACHE_DIR"], launcher.cache_hash)
    if not os.path.isdir(folder):
        return None
    asm: dict[str, Any] = {}
    for name in os.listdir(folder):
        if not name.startswith("__grp__") and (kind := name.rpartition(".")[2]) != name:
            with open(os.path.join(folder, name), "rb") as file:
                asm[kind] = file.read() if kind in ("cubin", "hsaco") else file.read().decode()
    if "json" not in asm or not asm.keys() & {"ptx", "amdgcn"}:
        return None
    constexprs = {name: _text(value) for name, value in lookup(launcher, "config.kwargs").items()}
    loaded = _as_loaded(launcher)
    return Code(launcher.cache_hash, json.loads(asm.pop("json")), asm, constexprs, {}, loaded)


def _as_loaded(kernel: Any) -> tuple[int, int] | None:
    registers = getattr(kernel, "n_regs", None)
    return None if registers is None else (registers, kernel.n_spills)


def _text(value: Any) -> str:
    if type(value).__name__ == "constexpr":
        value = getattr(value, "value", value)
    if value is None or isinstance(value, int | float | str):
        return str(value)[:_LONGEST_VALUE]
    if isinstance(value, tuple | list):
        return f"({arguments_text(value)})"
    if type(value).__name__ == "dtype":
        return str(value)
    return str(getattr(value, "__name__", type(value).__name__))
