"""Turns a C++ symbol into the name that a profiler gives it."""

import ctypes
import functools
import hashlib
import re
from typing import Any

LONGEST = 200

_NESTED = re.compile(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}")


def demangled(symbol: str) -> str:
    if not symbol.startswith("_Z") or not (functions := _runtime()):
        return symbol
    demangle, free = functions
    if not (text := demangle(symbol.encode(), None, None, None)):
        return symbol
    name = ctypes.string_at(text).decode(errors="replace")
    free(ctypes.c_void_p(text))
    return name


def bounded(name: str) -> str:
    """A template's name may differ from another's only at its far end."""
    if len(name) <= LONGEST:
        return name
    return f"{name[: LONGEST - 12]}... {hashlib.sha256(name.encode()).hexdigest()[:8]}"


def unqualified(name: str) -> str:
    """The function's own identifier, which its symbol holds as it is."""
    bare, count = name, 1
    while count:
        bare, count = _NESTED.subn("", bare)
    head = re.split(r"[<(]|\.\.\. ", bare)[0]  # a bounded name ends within its brackets
    return str((re.findall(r"[A-Za-z_]\w*", head) or [name])[-1])


def for_a_file(name: str) -> str:
    """Different for each instance of a template."""
    suffix = f"-{hashlib.sha256(name.encode()).hexdigest()[:6]}" if "<" in name else ""
    return re.sub(r"\W", "_", unqualified(name))[:150] + suffix


@functools.cache
def _runtime() -> tuple[Any, Any] | None:
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return None
    demangle.restype = ctypes.c_void_p
    return demangle, ctypes.CDLL(None).free
