"""A regression of a start, apart so that it imports no torch."""

from _variant import AFTER

from orchestrator import benchmark

if AFTER:
    import asyncio  # noqa: F401


@benchmark(measure="cold_start")
def heavier_import(b):
    """import of asyncio at .*starts.py:\\d+"""
    b.timed(lambda: 1)
    b.reference(lambda: 1)
