"""Turns a C++ symbol into the name that a profiler gives it."""

import ctypes
import functools
import hashlib
import re
from typing import Any

LONGEST = 200  # a template's name can run to kilobytes, and a row stores up to 64 kernels' names

_NESTED = re.compile(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}")
_QUALIFIERS = re.compile(r"\[abi:\w+\]| (?:const|volatile)\b")  # these can follow the identifier


def demangled(symbol: str) -> str:
    """Gives the C++ name of a symbol, or the symbol itself if it is not a mangled one."""
    if not symbol.startswith("_Z") or not (functions := _demangler()):
        return symbol
    demangle, free = functions
    if not (text := demangle(symbol.encode(), None, None, None)):
        return symbol
    name = ctypes.string_at(text).decode(errors="replace")
    free(ctypes.c_void_p(text))
    return name


def bounded(name: str) -> str:
    """Shortens a long name. It ends in a hash, since templates may differ only at the far end."""
    if len(name) <= LONGEST:
        return name
    return f"{name[: LONGEST - 12]}... {hashlib.sha256(name.encode()).hexdigest()[:8]}"


def unqualified(name: str) -> str:
    """Strips namespaces, types and arguments. What is left also occurs in the mangled symbol."""
    bare, count = _QUALIFIERS.sub("", name), 1
    while count:
        bare, count = _NESTED.subn("", bare)
    head = re.split(r"[<(]|\.\.\. ", bare)[0]  # a bounded name ends within its brackets
    return str((re.findall(r"[A-Za-z_]\w*", head) or [name])[-1])


def for_a_file(name: str) -> str:
    """Makes a file's name from a kernel's. Each instance of a template gets its own."""
    suffix = f"-{hashlib.sha256(name.encode()).hexdigest()[:6]}" if "<" in name else ""
    return re.sub(r"\W", "_", unqualified(name))[:150] + suffix


@functools.cache
def _demangler() -> tuple[Any, Any] | None:
    """Gives libstdc++'s function that demangles, and the one that frees its result."""
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return None
    demangle.restype = ctypes.c_void_p
    return demangle, ctypes.CDLL(None).free
