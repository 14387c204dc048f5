"""The bytecode that CPython 3.11 and 3.12 really run, which they rewrite as they go."""

import ctypes
from types import CodeType


def in_memory(code: CodeType) -> "ctypes.Array[ctypes.c_char]":
    """Returns a writable view of it. `co_code` is only a copy, with the rewriting taken out."""
    return (ctypes.c_char * len(code.co_code)).from_address(id(code) + CodeType.__basicsize__)
