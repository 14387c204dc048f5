"""Hashes each C or C++ function of a library, in a way that ignores where it was placed."""

import hashlib
import re

from orchestrator.binaries import elf, tools

_MOST_CODE_BYTES = 8 * 2**20  # objdump takes about a second for each megabyte
_FUNCTION = re.compile(r"^[0-9a-f]+ <(.+)>:\n", re.MULTILINE)
# The addresses in objdump's listing. An edit to any other function can move them.
_ADDRESSES = re.compile(
    r"^ *[0-9a-f]+:\t"  # the instruction's own
    r"|-?0x[0-9a-f]+(?=\(%rip\))|[ \t]+(?:#|//) .*"  # x86's data
    r"|(?<=adrp\t).*"  # Arm's data
    r"|\b[0-9a-f]+ (?=<)"  # a target's, beside its name
    r"|(?<=\.cold)\+0x[0-9a-f]+",
    re.MULTILINE,
)
_PADDING = re.compile(r"^(?:.*\bnop\w*\b.*|xchg +%ax,%ax|int3|Disassembly of .*|\s*)$\n?", re.M)
# After adrp has loaded a page, Arm adds the rest of the address as a number like these.
_ARM_OFFSETS = re.compile(r"(?<=, )#(?:0x[0-9a-f]{2,3}|\d{2,4})\b")
_CONSTANT_LOAD = re.compile(r"\t(?!lea)(?P<instruction>.*\(%rip\).*?) +# (?P<address>[0-9a-f]+).*")
# How many bytes an x86 instruction loads; the first match counts. Reading too few may miss an edit,
# but too many would blame a function for its neighbour's constant.
_LOAD_SIZES = (
    (r"(mov[sz]b[wlq]|cmpb|v?pinsrb|vpbroadcastb) ", 1),
    (r"(mov[sz]w[lq]|cmpw|v?pinsrw|vpbroadcastw) ", 2),
    (r"(\w+ss|v?cvts\w+|v?movd|v?pinsrd|vpbroadcastd|v?insertps|movslq|v?pmov\w+) ", 4),
    (r"(\w+(sd|q|ddup)|v?mov[hl]p[sd]|v?cvt\w+) ", 8),
    (r".*%[xyz]mm", 16),
    (r".*%r(\d+|[a-z]{2})$", 8),
    (r".*%(e[a-z]{2}|r\d+d)$", 4),
)
# nvcc puts hashes of a file's path into the names of what is local to it.
_HASHED_NAME = re.compile(r"(?:_GLOBAL__N_|_INTERNAL)_[0-9a-f]{8}_\w+")
# The compiler's copies of a function, and what nvcc and the linker add to every library.
_CLONE = re.compile(r"(\.(cold|isra|constprop|part|lto_priv|llvm|_omp_fn)(\.\d+)?)+$")
_GENERATED = re.compile(
    r"@plt|^\.|__sti__|__device_stub_|cudaRegister|cudaUnregister|libcudart_static|__nv_"
)


def are_identical(first: str, second: str) -> bool:
    """Whether two libraries have the same bytes of host code and constants. It runs no tool."""
    with elf.opened(first) as one, elf.opened(second) as other:
        return all(
            one.contents(one.section(name)) == other.contents(other.section(name))
            for name in (".text", ".rodata")
        )


def function_digests(file: str) -> dict[str, str]:
    """Gives each symbol a digest of its instructions and of the constants that they load."""
    with elf.opened(file) as library:
        if library.is_stripped:
            raise elf.Unreadable("it is stripped")
        if (code := library.section(".text")) and code.size > _MOST_CODE_BYTES:
            raise elf.Unreadable(f"it has over {_MOST_CODE_BYTES >> 20} MB of code")
        text = tools.output("objdump", "-d", "--no-show-raw-insn", "-j", ".text", file)
        text = _with_constants(_HASHED_NAME.sub(_without_hashes, text), library)
    _, *parts = _FUNCTION.split(text)
    bodies: dict[str, list[str]] = {}
    for symbol, body in zip(parts[::2], parts[1::2], strict=True):
        if not _GENERATED.search(symbol):
            body = _ARM_OFFSETS.sub("", body) if "adrp\t" in body else body
            bodies.setdefault(_CLONE.sub("", symbol), []).append(_without_addresses(body, symbol))
    return {
        symbol: hashlib.sha256("".join(sorted(each)).encode()).hexdigest()[:16]
        for symbol, each in bodies.items()
    }


def _without_hashes(name: re.Match[str]) -> str:
    return re.sub(r"(?<=_)[0-9a-f]{8}", "0" * 8, name[0])


def _with_constants(text: str, library: elf.Elf) -> str:
    """Adds to each instruction that loads a constant the value that it loads."""
    section = library.section(".rodata")
    constants, start = library.contents(section), section.address if section else 0

    def value(load: re.Match[str]) -> str:
        instruction, at = load["instruction"], int(load["address"], 16) - start
        size = next((n for pattern, n in _LOAD_SIZES if re.match(pattern, instruction)), 1)
        return f"\t{instruction} {constants[at : at + size].hex() if at >= 0 else ''}"

    return _CONSTANT_LOAD.sub(value, text)


def _without_addresses(body: str, symbol: str) -> str:
    """Removes addresses and padding. Jumps within the function go too, as padding moves them."""
    body = re.sub(rf"<{re.escape(symbol)}\+0x[0-9a-f]+>", "<>", body)
    return _PADDING.sub("", _ADDRESSES.sub("", body))
