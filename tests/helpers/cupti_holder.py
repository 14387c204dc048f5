"""The source of a module that takes CUPTI for itself when it is imported."""

# As a profiler does, it subscribes before torch can. CUPTI admits one subscriber in a process.
ANOTHER_TOOL = """
import ctypes, torch

with open("/proc/self/maps") as maps:
    library = next(line.split()[-1] for line in maps if "libcupti" in line)
callback = ctypes.CFUNCTYPE(None)(lambda: None)
assert ctypes.CDLL(library).cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), callback, None) == 0
"""
